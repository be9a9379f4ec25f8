//! Passwords that a generator made, which may hold any symbol.
//!
//! Their symbols say nothing about where they end, or whether they are code. So the whole run up to
//! white space is weighed, pair by pair, as random text against source code.

use super::evidence::evidence;
use super::format::{ANY_BASE64, Alphabet, BASE62, alphanumeric_and};
use super::lookalikes::{has_both_cases, is_algorithm, is_digest, is_public};
use super::randomness::is_patterned;
use super::samples::is_crossed_out;
use super::syntax::NAME;
use super::{after, contains};

/// What generators put in a password: all of printable ASCII but quotes and the backslash.
const IN_PASSWORD: &Alphabet = &alphanumeric_and("!#$%&()*+,-./:;<=>?@[]^_{|}~");

/// A shorter password has too few pairs to tell it from code.
pub(super) const BYTES_MIN: usize = 12;
/// Password managers offer no more.
pub(super) const BYTES_MAX: usize = 128;
/// The least [`evidence`] that a value must have.
const EVIDENCE_MIN: i32 = 6;
/// A name has no more than this.
const NAME_EVIDENCE_MAX: i32 = -6;

/// What a value without quotes stands in, which says what else can end it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Surroundings {
    /// A line of its own, or a command.
    Line,
    /// The parameters of a query string or a connection string, which this byte separates.
    Parameters { delimiter: u8 },
    /// Arguments or members between brackets.
    List,
}

/// Whether a generated password can hold the byte.
pub(super) fn is_in_password(byte: u8) -> bool {
    IN_PASSWORD.has(byte)
}

/// The bytes from `start` on that a generated password can hold, up to `bytes_max` of them.
pub(super) fn run_at(text: &[u8], start: usize, bytes_max: usize) -> &[u8] {
    let rest = after(text, start, bytes_max);
    &rest[..IN_PASSWORD.run_length(rest)]
}

/// The part of a run without quotes that precedes the syntax around it.
pub(super) fn without_syntax(run: &[u8], surroundings: Surroundings) -> &[u8] {
    let ends_at = |at: usize| match run[at..] {
        [byte, ..] if surroundings == Surroundings::Parameters { delimiter: byte } => true,
        [b'<', b'/', b'a'..=b'z' | b'A'..=b'Z', .., b'>'] | [b'<', b'b', b'r', ..] => true,
        [b';' | b'&' | b',', ..] => is_next_name(&run[at + 1..]),
        _ => false,
    };
    let value = &run[..(0..run.len()).find(|at| ends_at(*at)).unwrap_or(run.len())];

    // A token that has gone on without a symbol has ended at the first, unless more noise follows.
    let (token, rest) = value.split_at(ANY_BASE64.run_length(value));
    let ends_sentence = matches!(rest, [b'.' | b',' | b';' | b')']);
    if ends_sentence || (token.len() >= 20 && evidence(rest) < EVIDENCE_MIN) {
        return token;
    }
    if surroundings != Surroundings::List {
        return value;
    }
    let closers = value.iter().rev().take_while(|byte| b",;)]}".contains(byte)).count();
    &value[..value.len() - closers]
}

/// Whether the text begins like `Encrypt=true` or `port:5432`, or is the `User` of `User Id=sa`.
fn is_next_name(text: &[u8]) -> bool {
    let (name, rest) = text.split_at(NAME.run_length(text));
    match rest {
        [b'=', ..] => name == b"id" || evidence(name) <= NAME_EVIDENCE_MAX,
        [] | [b':' | b';', ..] => evidence(name) <= NAME_EVIDENCE_MAX,
        _ => false,
    }
}

pub(super) fn is_scrambled(value: &[u8]) -> bool {
    if !(BYTES_MIN..=BYTES_MAX).contains(&value.len()) || evidence(value) < EVIDENCE_MIN {
        return false;
    }
    // Ids, digests and format strings are written in one case.
    let has_symbol = value.iter().any(|byte| b"!@#$^&*".contains(byte));
    let is_mixed = has_both_cases(value) || (has_symbol && value.iter().any(u8::is_ascii_digit));
    is_mixed && value.iter().copied().all(is_in_password) && !is_lookalike(value)
}

/// Whether the value is something else whose characters are as odd as a password's.
fn is_lookalike(value: &[u8]) -> bool {
    /// A random password that has `SHA` or `Aes` in it has more than this.
    const ALGORITHM_EVIDENCE_MAX: i32 = 20;

    let is_pattern = ["a-z", "A-Z", "0-9", "(?:"].iter().any(|part| contains(value, part));
    let is_sample = is_patterned(value)
        || is_crossed_out(value)
        || contains(value, "EXAMPLE")
        || contains(value, "...");
    is_pattern
        || is_sample
        || value.starts_with(b"0x")
        || contains(value, "://")
        || has_placeholder(value)
        || is_sealed(value)
        || is_public(value)
        || (is_algorithm(value) && evidence(value) <= ALGORITHM_EVIDENCE_MAX)
}

/// Whether part of the text has been redacted already. What is left of it is not judged again.
pub(super) fn has_placeholder(text: &[u8]) -> bool {
    memchr::memchr_iter(b'[', text).any(|bracket| {
        let (name, rest) = text[bracket + 1..].split_at(NAME.run_length(&text[bracket + 1..]));
        // A pseudonym has small letters after its entity.
        let entity = name.split(|byte| *byte == b'_').next().unwrap_or_default();
        name.len() >= 3 && !entity.iter().any(u8::is_ascii_lowercase) && rest.starts_with(b"]")
    })
}

/// Whether the value is hashed or encrypted, like `$P$…`, `md5$…`, `{cipher}…` or `ENC[…]`.
fn is_sealed(value: &[u8]) -> bool {
    /// The shortest hash, which is MD5's in base64, with the shortest name of a scheme.
    const SEALED_BYTES_MIN: usize = 25;

    let name = value.strip_prefix(b"$").or(value.strip_prefix(b"{")).unwrap_or(value);
    let (name, rest) = name.split_at(BASE62.run_length(name));
    let names_a_scheme = match rest {
        [b'$' | b'}', ..] => {
            matches!(name, b"P" | b"md5" | b"MD5" | b"sha1" | b"SHA")
                || evidence(name) <= NAME_EVIDENCE_MAX
        }
        _ => name == b"ENC",
    };
    value.len() >= SEALED_BYTES_MIN && (names_a_scheme || is_digest(value))
}
