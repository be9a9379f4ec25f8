//! Finds a number or code at the end of a stream's text that more text could lengthen.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern::pattern;
use super::phone::EXTENSION_WORDS;
use super::{iban, identifiers};
use crate::blocks;

/// The longest identifier, and the group after it that could make it part of a row.
const NUMBER_REACH_BYTES: usize = 96;

/// Where a word of letters can begin.
const WORD_START: &str = r"(?:\b|_|\\[nrt])";
/// What can part a prefix of up to three letters from its number, as in `DE 136 695 976`.
const MARKS: &str = r"(?:[ .:-]|[:-] | - ?)";

/// What may come before a value's first digit, when none has come yet.
fn beginning() -> String {
    let first_word =
        format!("{}|(?i:{})", identifiers::prefix_pattern(), iban::countries_pattern());
    let second_word = format!("[A-Z][A-Za-z]{{0,2}}{MARKS}?|[a-z]{{1,2}}");
    let prefix = format!("{WORD_START}(?:{first_word}){MARKS}(?:{second_word})?");
    let mapped_address = r"\B:(?::[fF]{0,4}:?)?";
    format!(r"{prefix}|[(+]{{1,2}}|{mapped_address}")
}

static OPEN_BEGINNING: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!("(?:{})$", beginning())));

/// The start of a number or code, and what could be its further groups.
static OPEN_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let extension = EXTENSION_WORDS.join("|");
    let begun_extensions =
        EXTENSION_WORDS.iter().flat_map(|word| (1..=word.len()).map(|end| &word[..end]));
    let begun_extension = begun_extensions.collect::<Vec<_>>().join("|");

    let prefix = format!("(?:{WORD_START}[A-Za-z]{{1,3}}{MARKS}){{1,2}}|::(?i:ffff):");
    let start = format!(r"(?:{prefix})?[(+]*[A-Za-z]*\d");
    let letters = r"[A-Fa-f]*\d|[A-Za-z]{1,2}\d|[A-Za-z][._-]|[A-Za-z] \d|[A-Z]{2} \d";
    let group = format!(r"\(|{letters}|[ /-] ?\d|(?i:{extension})\.? ?\d");
    let more = format!(r"(?:[\w().+/:*%@-]| (?:{group}))*");
    let begun_group =
        format!(r"[A-Za-z] ?|[A-Z]{{2}} ?|[A-Fa-f]*|[ /-] ?|(?i:{begun_extension})\.? ?");
    let end = format!(r"(?: (?:{begun_group})|,(?:\n\s*)?)?");
    pattern(&format!("(?:{start}{more}{end}|{}|{})$", iban::unfinished_pattern(), beginning()))
});

pub(super) fn open_number(text: &str) -> Option<usize> {
    let near = text.len().saturating_sub(NUMBER_REACH_BYTES);
    let bytes = text.as_bytes();
    // Most prose has no digit near its end, and the smaller pattern is quicker.
    let has_digit = blocks::position(bytes, near, |byte| byte.is_ascii_digit()).is_some();
    let open = if has_digit { &OPEN_NUMBER } else { &OPEN_BEGINNING };
    open.find(&bytes[near..]).map(|number| near + number.start())
}
