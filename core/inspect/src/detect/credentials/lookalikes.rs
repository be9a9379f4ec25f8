//! Recognises what else may follow a secret's label: code, templates, names, digests and public keys.

use super::contains;
use super::format::{Alphabet, BASE64, HEX_GROUPS, alphanumeric_and};
use super::randomness::{digit_switches, is_random, reads_as_words};
use super::words::{WordList, words};

const IDENTIFIER: &Alphabet = &alphanumeric_and("_");

static SECRET_WORDS: WordList =
    WordList::new("password passwd pass pwd secret secrets key token auth credentials");

pub(super) fn is_other_kind_of_value(value: &[u8]) -> bool {
    is_location(value)
        || is_digest(value)
        || is_public(value)
        || is_version(value)
        || is_algorithm(value)
}

fn is_version(value: &[u8]) -> bool {
    let numbers = value.strip_prefix(b"v").or(value.strip_prefix(b"^")).unwrap_or(value);
    let mut parts = numbers.split(|byte| *byte == b'.');
    let is_number = |part: &[u8]| matches!(part, [b'0'..=b'9'] | [b'0'..=b'9', b'0'..=b'9']);
    parts.next().is_some_and(is_number) && parts.next().is_some_and(is_number)
}

/// Whether the value is like `PBKDF2WithHmacSHA256`, whose letters are as odd as a key's.
pub(super) fn is_algorithm(value: &[u8]) -> bool {
    static ALGORITHMS: WordList =
        WordList::new("aes rsa sha hmac pbkdf pkcs ecdsa ecdh ecdhe oaep scram chacha");
    value.len() <= 64 && digit_switches(value) <= 4 && words(value).any(|word| ALGORITHMS.has(word))
}

/// Whether the value says where a secret is kept: in a file, at a URL or in a cloud's vault.
fn is_location(value: &[u8]) -> bool {
    let starts = "./ ../ ~/ arn: urn: file: env: vault: projects/";
    let is_path = value.contains(&b'/')
        && (BASE64.run_length(value) < value.len() || !has_both_cases(value))
        && !is_random(value);
    starts_with_any(value, starts)
        || contains(value, "://")
        || is_path
        || (value.starts_with(b"/") && !is_random(value))
}

/// Whether the value is a password's hash or a digest that names its algorithm.
pub(super) fn is_digest(value: &[u8]) -> bool {
    let starts = "$1$ $2 $5$ $6$ $y$ $apr1$ $argon2 $pbkdf2 $scrypt pbkdf2 {S sha1: sha256: \
        sha256- sha384- sha512-";
    starts_with_any(value, starts)
}

/// Whether the value is a public key, a key that is meant for web pages, or a blockchain address.
pub(super) fn is_public(value: &[u8]) -> bool {
    let starts = "AAAAB3Nza AAAAC3Nza AAAAE2Vj MIIBIjAN MFkwEwYH MIGfMA0G MCowBQYD \
        pk_live_ pk_test_ pk. phc_ pubkey-";
    let is_address = value.starts_with(b"0x") && value.len() <= 42 && is_hex(value);
    is_address || starts_with_any(value, starts)
}

/// Whether something else is to be put in the value's place, as for `${TOKEN}` or `%(password)s`.
pub(super) fn is_template(value: &[u8]) -> bool {
    let is_variable = |name: &[u8]| {
        name.first().is_some_and(u8::is_ascii_alphanumeric)
            && !(has_both_cases(name) && is_random(name))
    };
    let has_variable_inside = memchr::memchr_iter(b'$', value).any(|sign| {
        let name = &value[sign + 1..][..IDENTIFIER.run_length(&value[sign + 1..])];
        name.len() >= 4 && reads_as_words(name) && !name.iter().any(u8::is_ascii_digit)
    });
    match value {
        [b'$' | b'%' | b'@' | b':' | b'&' | b'*' | b'!' | b'#', name @ ..] if is_variable(name) => {
            true
        }
        [b'<' | b'{' | b'[' | b'(' | b'-', ..] => true,
        _ => {
            let openings = ["${", "$(", "{{", "#{", "%(", "%{", "%s", "{}", "<%", "ENC[", "ENC("];
            has_variable_inside || openings.iter().any(|opening| contains(value, opening))
        }
    }
}

/// Whether the value is like `self.api_key`.
pub(super) fn is_plain_name(value: &[u8]) -> bool {
    value.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'_' | b'.'))
}

/// Whether a value without quotes reads as a variable, a type or an expression.
pub(super) fn is_code(value: &[u8]) -> bool {
    /// Types and algorithms have these in their names: `Uint8Array`, `sha256Sum`.
    static SIZES: WordList = WordList::new("8 16 32 64 128 192 256 384 448 509 512 25519");
    let mut numbers = value.split(|byte| !byte.is_ascii_digit()).filter(|run| !run.is_empty());
    let has_parts = value.iter().any(|byte| b"._".contains(byte)) && !has_scattered_digits(value);
    let has_symbol = value.iter().any(|byte| b"!@#".contains(byte));
    let is_numbered_variable = value[0].is_ascii_lowercase()
        && !has_symbol
        && digit_switches(value) == 1
        && words(value).any(|word| SECRET_WORDS.has(word));
    (has_parts && !has_symbol)
        || is_numbered_variable
        || (!has_symbol && numbers.all(|number| SIZES.has(number)))
        || matches!(value, [b'0', b'x' | b'b', ..])
}

/// Whether the value is a pattern or a list of rules, like `required|min:8`.
pub(super) fn is_notation(value: &[u8]) -> bool {
    let has_syntax = value.iter().any(|byte| b"|[]{}()<>,;:=/".contains(byte));
    let is_generated = value.len() >= 12
        && (has_both_cases(value) || digit_switches(value) >= 4)
        && is_random(value);
    has_syntax && !is_generated
}

/// Whether the value is a name such as `DB_PASSWORD` or `oauth2.client-secret`.
pub(super) fn is_name_of_secret(value: &[u8]) -> bool {
    let is_name = value.iter().all(|byte| IDENTIFIER.has(*byte) || b".-:".contains(byte));
    let is_constant = value.contains(&b'_') && !has_lowercase(value);
    let has_parts = value.iter().any(|byte| b"_.-:".contains(byte));
    let names_a_secret = || words(value).any(|word| SECRET_WORDS.has(word));
    is_name && (is_constant || (has_parts && !has_scattered_digits(value) && names_a_secret()))
}

/// Whether the value is like `etcd-client-v2`.
pub(super) fn is_resource_name(value: &[u8]) -> bool {
    let is_in_name = |byte: &u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.');
    value.contains(&b'-') && value.iter().all(is_in_name) && !is_random(value)
}

/// Whether the value is like `user:1f3a…`, `uploads/1f3a….png`, or the fingerprint of a PGP key.
pub(super) fn is_lookup_key(value: &[u8]) -> bool {
    let is_file = value.contains(&b'/') && value.contains(&b'.');
    let is_fingerprint = value.len() == 40 && is_hex(value) && !has_lowercase(value);
    let namespace = memchr::memchr(b':', value).map(|colon| &value[..colon]);
    namespace.is_some_and(|namespace| !is_random(namespace)) || is_file || is_fingerprint
}

/// Whether each part of the value is hex or a word, as in `order-1f3a…`.
pub(super) fn is_random_only_in_hex(value: &[u8]) -> bool {
    let mut parts = value.split(|byte| !byte.is_ascii_alphanumeric());
    parts.all(|part| is_hex(part) || !is_random(part))
}

pub(super) fn is_hex(value: &[u8]) -> bool {
    let digits = value.strip_prefix(b"0x").unwrap_or(value);
    HEX_GROUPS.run_length(digits) == digits.len()
}

pub(super) fn has_both_cases(value: &[u8]) -> bool {
    has_lowercase(value) && value.iter().any(u8::is_ascii_uppercase)
}

/// A name may have a number in it, but not digits here and there as `s3cret_pass_99x` has.
fn has_scattered_digits(value: &[u8]) -> bool {
    digit_switches(value) >= 3
}

fn has_lowercase(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_lowercase)
}

/// Spaces separate the starts.
fn starts_with_any(value: &[u8], starts: &str) -> bool {
    starts.split(' ').any(|start| value.starts_with(start.as_bytes()))
}
