//! Passwords in quotes that hold spaces or backslashes.
//!
//! Nearly every such string after a password's label is a prompt, an error or a translation. So a
//! phrase counts only if it has no mark of a message, and some mark of a password.

use super::contains;
use super::lookalikes::{is_other_kind_of_value, is_template};
use super::randomness::{digit_switches, is_random};
use super::samples::is_sample;
use super::syntax::is_in_value;
use super::values::{CHOSEN_BYTES_MAX, Literal, is_password};
use super::words::{WordList, words};

const PHRASE_BYTES_MIN: usize = 8;

/// Words that prompts and errors are made of, and the lengths that they ask a password to have.
static MESSAGE_WORDS: WordList = WordList::new(
    "the this that these your you please enter type provide choose confirm must should cannot can \
     does not no is are be has have was for with from and or of to in if use used set leave \
     required optional invalid incorrect wrong missing empty blank match matches least minimum min \
     max too characters chars letters digits field value string user login account 6 8 10 12",
);

/// How the word for a password, or for a secret, begins in the languages of the Latin script.
const PASSWORD_STEMS: &str = "pass pwd secret kennwort wachtwoord contrase clave senha palavra \
    parol salasan adgangskod losenord haslo heslo geslo lozink jelsz sifre sandi";

/// What follows an opening quote.
pub(super) enum Quoted<'t> {
    Closed(&'t [u8]),
    /// The text ends where the string could still close.
    Open,
    /// The string is too long for a password, or has a character that none has.
    Other,
}

impl<'t> Quoted<'t> {
    /// `separator` is what stands between the label and `rest`. Gives `None` if it opens no string.
    pub(super) fn read(separator: &[u8], rest: &'t [u8]) -> Option<Self> {
        let [earlier @ .., quote @ (b'"' | b'\'')] = separator else { return None };
        // In a string inside another string, both quotes have the same backslashes before them.
        let escape_bytes = earlier.iter().rev().take_while(|byte| **byte == b'\\').count();
        let mut is_escaped = false;
        for (at, &byte) in rest.iter().enumerate() {
            if byte == *quote && (escape_bytes > 0 || !is_escaped) {
                let escape = &earlier[earlier.len() - escape_bytes..];
                return Some(rest[..at].strip_suffix(escape).map_or(Self::Other, Self::Closed));
            }
            let ends_outer_string = byte == b'"' && !is_escaped;
            if at >= CHOSEN_BYTES_MAX + escape_bytes || !is_in_phrase(byte) || ends_outer_string {
                return Some(Self::Other);
            }
            is_escaped = byte == b'\\' && !is_escaped;
        }
        Some(Self::Open)
    }
}

/// Whether a string with spaces or backslashes, after a label for a password, is that password.
pub(super) fn is_password_phrase(value: &[u8], literal: Literal) -> bool {
    if !has_shape_of_phrase(value) {
        return false;
    }
    if !value.contains(&b' ') {
        return is_password_with_backslash(value);
    }
    if is_message(value) {
        return false;
    }
    let parts = || value.split(|byte| *byte == b' ');
    let has_made_up_word = parts().any(|part| part.len() >= 5 && digit_switches(part) >= 2);
    let is_in_small_letters =
        value.iter().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b' '));
    if literal == Literal::Surely {
        return is_in_small_letters || value.iter().any(u8::is_ascii_digit);
    }
    // The short words of any language are its grammar, which words picked from a list lack.
    let is_list_of_words = parts().count() >= 4 && words(value).all(|word| word.len() >= 3);
    has_made_up_word || (is_in_small_letters && is_list_of_words)
}

/// Whether a string with spaces, in a place that holds only secrets, is one.
pub(super) fn is_declared_phrase(value: &[u8]) -> bool {
    has_shape_of_phrase(value) && !is_sample(value)
}

/// What lies between two strings, as in `"password=" + input + "&"`, begins or ends otherwise.
fn has_shape_of_phrase(value: &[u8]) -> bool {
    (PHRASE_BYTES_MIN..=CHOSEN_BYTES_MAX).contains(&value.len())
        && value[0].is_ascii_alphanumeric()
        && !value.ends_with(b" ")
        && value.iter().copied().all(is_in_phrase)
        && value.iter().any(u8::is_ascii_alphabetic)
        && !is_template(value)
        && !is_other_kind_of_value(value)
}

fn is_in_phrase(byte: u8) -> bool {
    byte == b' ' || is_in_value(byte)
}

/// A backslash is more often part of a path, a class's name or an escape.
fn is_password_with_backslash(value: &[u8]) -> bool {
    let has_escape = ["\\x", "\\u", "\\0"].iter().any(|escape| contains(value, escape));
    let ends_line = value.ends_with(b"\\n");
    let is_path = value[1..].starts_with(b":\\");
    let has_symbol = value.iter().any(|byte| b"!@#%^&*".contains(byte));
    value.contains(&b'\\')
        && !(has_escape || ends_line || is_path)
        && (has_symbol || digit_switches(value) >= 2 || is_random(value))
        && is_password(value, Literal::Quoted)
}

fn is_message(value: &[u8]) -> bool {
    let small = value.to_ascii_lowercase();
    let mut parts = small.split(|byte| *byte == b' ');
    let has_message_word = parts.any(|part| MESSAGE_WORDS.has(part));
    let names_a_password = PASSWORD_STEMS.split(' ').any(|stem| contains(&small, stem));
    let has_punctuation =
        value.iter().any(|byte| b",:;=|/<>()".contains(byte)) || matches!(value, [.., b'.' | b'?']);
    has_message_word || names_a_password || has_punctuation || is_sample(value)
}
