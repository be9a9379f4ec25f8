//! Judges whether a value looks like a secret.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::SECRET_BYTES_MIN;
use super::format::{Alphabet, alphanumeric_and};
use super::lookalikes::{
    has_both_cases, is_code, is_hex, is_name_of_secret, is_notation, is_other_kind_of_value,
    is_template,
};
use super::randomness::{digit_switches, is_random};
use super::samples::{is_crossed_out, is_fixture, is_sample};
use super::words::words;

/// A longer password is a generated one.
pub(super) const CHOSEN_BYTES_MAX: usize = 64;

const GENERATED: &Alphabet = &alphanumeric_and("+/=-_.~:%!|");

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

    let parts = || value.split(|byte| !byte.is_ascii_alphanumeric());
    // Names such as `X509_V_ERR_CRL` have odd pairs too, but only in short parts of one case.
    let has_long_part = parts().any(|part| part.len() >= 12);
    let is_mixed = |part: &[u8]| has_both_cases(part.get(1..).unwrap_or_default());
    let may_be_constant = !has_long_part && !parts().any(is_mixed) && digit_switches(value) < 6;
    let is_whole_random = (!may_be_constant || is_hex(value))
        && is_random(value)
        && (value.len() >= 20 || value.iter().any(u8::is_ascii_digit));
    let looks_random =
        is_whole_random || parts().any(|part| part.len() >= bytes_min.max(16) && is_random(part));
    looks_random && !is_crossed_out(value) && !is_other_kind_of_value(value)
}

/// Whether the value could be a password that someone chose, or that a password manager made.
pub(super) fn is_password(value: &[u8], literal: Literal) -> bool {
    // The shape is the quickest test, and rules out most of what code has.
    (SECRET_BYTES_MIN..=CHOSEN_BYTES_MAX).contains(&value.len())
        && has_shape_of_password(value, literal)
        && !is_template(value)
        && !is_other_kind_of_value(value)
        && !is_sample(value)
}

fn has_shape_of_password(value: &[u8], literal: Literal) -> bool {
    let has_letter = value.iter().any(u8::is_ascii_alphabetic);
    let has_digit = value.iter().any(u8::is_ascii_digit);
    let has_symbol = value[1..].iter().any(|byte| b"!@#$%^&*".contains(byte));
    let is_mixed = has_letter && (has_digit || has_symbol);
    if literal == Literal::Surely {
        // A variable has `_` or `.`, and a word with a capital is the translation of a form's label.
        let is_plain = value.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-');
        let is_call = value.iter().any(|byte| b"([{".contains(byte)) && is_notation(value);
        let is_caption = value[0].is_ascii_uppercase() && words(value).count() == 1;
        return (is_mixed && !is_call)
            || (value.len() >= 8 && is_plain && !is_caption && !is_name_of_secret(value));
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
