//! Tells a secret from the code, template or sample that usually stands in its place.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::format::{Alphabet, BASE64, HEX_GROUPS, alphanumeric_and};
use super::randomness::{digit_switches, is_patterned, is_random, reads_as_words};
use super::words::{WordList, words};
use super::{SECRET_BYTES_MIN, contains};

/// A longer password is a generated one.
const CHOSEN_BYTES_MAX: usize = 64;

const GENERATED: &Alphabet = &alphanumeric_and("+/=-_.~:%!|");
const IDENTIFIER: &Alphabet = &alphanumeric_and("_");

/// A value made only of these is a sample, a default, or the name of a secret.
static STOCK_WORDS: WordList = WordList::new(
    "a the my our some any new old other another current same different good bad wrong right \
     correct valid invalid strong weak long short plain very not no is to of in for me it here \
     top foo bar baz qux abc abcd abcdef abcdefg abcdefgh def xyz asdf qwerty test testing demo \
     dev local localhost default temp tmp admin root user username guest login name db database \
     postgres postgresql mysql mariadb redis mongo rabbitmq minio proxy app api client server \
     access auth private public password passwd passphrase pass pwd pw word secret secure key \
     token value string text data input param arg hello world true false null none nil undefined \
     empty required optional enabled disabled hidden masked unknown prompt random generated \
     utf sha md base hash",
);
/// A value that holds one of these asks to be replaced.
const BLANKS: &str = "your example sample change replace placeholder redacted dummy fake mock \
    insert todo xxx *** ...";

/// How surely a place holds a literal value, and so how little it takes for that to be a password.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Literal {
    /// The value has no quotes, so it may be a variable or a type.
    Maybe,
    /// The value has quotes. It may still be a message, a rule or the name of a field.
    Quoted,
    /// An environment variable, a URL or a command line holds it, so even a plain word counts.
    Surely,
}

/// Whether a machine seems to have made the value, or a part of it of at least `bytes_min`.
pub(super) fn is_generated(value: &[u8], bytes_min: usize) -> bool {
    if value.len() < bytes_min || GENERATED.run_length(value) < value.len() {
        return false;
    }
    if is_crossed_out(value) || is_location(value) || is_digest(value) || is_public(value) {
        return false;
    }
    let parts = || value.split(|byte| !byte.is_ascii_alphanumeric());
    // Names such as `X509_V_ERR_CRL` have odd pairs too, but only in short parts of one case.
    let has_long_part = parts().any(|part| part.len() >= 12);
    let is_mixed = |part: &[u8]| has_both_cases(part.get(1..).unwrap_or_default());
    let is_no_constant = has_long_part || parts().any(is_mixed) || digit_switches(value) >= 6;
    let is_whole_random = (is_no_constant || is_hex(value))
        && is_random(value)
        && (value.len() >= 20 || value.iter().any(u8::is_ascii_digit));
    is_whole_random || parts().any(|part| part.len() >= bytes_min.max(16) && is_random(part))
}

/// Whether the value could be a password that someone chose, or that a password manager made.
pub(super) fn is_password(value: &[u8], literal: Literal) -> bool {
    if !(SECRET_BYTES_MIN..=CHOSEN_BYTES_MAX).contains(&value.len())
        || is_template(value)
        || is_location(value)
        || is_digest(value)
        || is_public(value)
        || is_sample(value)
    {
        return false;
    }
    let has_letter = value.iter().any(u8::is_ascii_alphabetic);
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let has_symbol = value[1..].iter().any(|byte| b"!@#$%^&*".contains(byte));
    let is_mixed = has_letter && (has_digit || has_symbol);
    if literal == Literal::Surely {
        return is_mixed || (value.len() >= 8 && !is_name_of_secret(value));
    }
    if value.len() < 8 || is_notation(value) || is_name_of_secret(value) || is_fixture(value) {
        return false;
    }
    if literal == Literal::Quoted {
        is_mixed || (has_both_cases(&value[1..]) && is_random(value))
    } else {
        has_letter && has_digit && !is_code(value)
    }
}

/// Whether the secret is only a blank, like `sk-xxxxxxxxxxxxxxxxxxxx` in a README.
pub(super) fn is_crossed_out(secret: &[u8]) -> bool {
    secret.last_chunk::<8>().is_some_and(|tail| tail.eq_ignore_ascii_case(b"xxxxxxxx"))
}

pub(super) fn is_hex(value: &[u8]) -> bool {
    let digits = value.strip_prefix(b"0x").unwrap_or(value);
    HEX_GROUPS.run_length(digits) == digits.len()
}

/// Whether the value is the base64 of `user:password`, with a password that is no sample.
pub(super) fn is_encoded_login(value: &[u8]) -> bool {
    let Some(login) = decode_base64(value) else { return false };
    let Some(colon) = memchr::memchr(b':', &login) else { return false };
    let password = &login[colon + 1..];
    is_printable(&login) && (is_password(password, Literal::Surely) || is_generated(&login, 16))
}

pub(super) fn decode_base64(value: &[u8]) -> Option<Vec<u8>> {
    let padding = value.iter().rev().take_while(|byte| **byte == b'=').count();
    STANDARD_NO_PAD.decode(&value[..value.len() - padding]).ok()
}

pub(super) fn is_printable(bytes: &[u8]) -> bool {
    bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

fn has_both_cases(value: &[u8]) -> bool {
    value.iter().any(u8::is_ascii_lowercase) && value.iter().any(u8::is_ascii_uppercase)
}

fn is_sample(value: &[u8]) -> bool {
    let small = value.to_ascii_lowercase();
    let has_only_stock_words = words(value).all(|word| word.len() == 1 || STOCK_WORDS.spells(word));
    // `admin123` is a sample, where `admin8472` is somebody's choice.
    let mut numbers = value.split(|byte| !byte.is_ascii_digit());
    let has_only_stock_numbers = numbers.all(|number| number.len() < 3 || is_patterned(number));
    let has_word = words(value).any(|word| word.len() > 1);
    (has_word && has_only_stock_words && has_only_stock_numbers)
        || is_patterned(value)
        || BLANKS.split(' ').any(|blank| contains(&small, blank))
}

/// Whether the value is like the passwords that tests are full of: `owner123`, `alice-456`.
fn is_fixture(value: &[u8]) -> bool {
    let digits = value.iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    let (stem, number) = value.split_at(value.len() - digits);
    let is_in_stem = |byte: &u8| byte.is_ascii_lowercase() || b"-_".contains(byte);
    stem.iter().skip(1).all(is_in_stem) && is_patterned(number) && reads_as_words(stem)
}

/// Whether something else is to be put in the value's place, as for `${TOKEN}` or `%(password)s`.
fn is_template(value: &[u8]) -> bool {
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
fn is_digest(value: &[u8]) -> bool {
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

/// Spaces separate the starts.
fn starts_with_any(value: &[u8], starts: &str) -> bool {
    starts.split(' ').any(|start| value.starts_with(start.as_bytes()))
}

/// Whether the value is a name such as `DB_PASSWORD` or `oauth2.client-secret`.
fn is_name_of_secret(value: &[u8]) -> bool {
    static SECRET_WORDS: WordList =
        WordList::new("password passwd pass pwd secret secrets key token auth credentials");
    let is_name = value.iter().all(|byte| IDENTIFIER.has(*byte) || b".-:".contains(byte));
    let is_constant = value.contains(&b'_') && !value.iter().any(u8::is_ascii_lowercase);
    let has_parts = value.iter().any(|byte| b"_.-:".contains(byte));

    let names_a_secret = || words(value).any(|word| SECRET_WORDS.has(word));
    is_name && (is_constant || (has_parts && names_a_secret()))
}

/// Whether the value is a pattern, a list of rules or a version, like `required|min:8` or `^1.2.3`.
fn is_notation(value: &[u8]) -> bool {
    let has_syntax = value.iter().any(|byte| b"|[]{}()<>,;:=/".contains(byte));
    let is_version =
        matches!(value, [b'^' | b'~' | b'v', b'0'..=b'9', ..] | [b'0'..=b'9', b'.', ..]);
    let is_generated = value.len() >= 12 && has_both_cases(value) && is_random(value);
    (has_syntax || is_version) && !is_generated
}

/// Whether a value without quotes reads as a variable, a type or an expression.
fn is_code(value: &[u8]) -> bool {
    /// Types and algorithms have these in their names: `Uint8Array`, `sha256Sum`.
    static SIZES: WordList = WordList::new("8 16 32 64 128 192 256 384 448 509 512 25519");
    let mut numbers = value.split(|byte| !byte.is_ascii_digit()).filter(|run| !run.is_empty());
    let has_parts = value.iter().any(|byte| b"._".contains(byte));
    let has_symbol = value.iter().any(|byte| b"!@#".contains(byte));
    (has_parts && !has_symbol)
        || numbers.all(|number| SIZES.has(number))
        || matches!(value, [b'0', b'x' | b'b', ..])
}
