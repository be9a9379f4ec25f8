//! Finds a number or code at the end of a stream's text that more text could lengthen.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::pattern::pattern;

/// The longest identifier, and the group after it that could make it part of a row.
const NUMBER_REACH_BYTES: usize = 96;

/// The start of a number or code, and what could be its further groups.
static OPEN_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"(?:[A-Z]{2} )?[(+]*[A-Za-z]*\d";
    let more = r"(?:[\w().+/:*%-]| (?:\(|[A-Fa-f]*\d|[A-Z](?:[\d._-]| \d)))*";
    let end = r"(?: [A-Z] ?| [A-Fa-f]*|,(?:\n\s*)?)?";
    let iban = r"(?i:[a-z]{2}\d\d(?:[ -][a-z\d]{4})*[ -][a-z\d]{0,4}[._-]?)";
    pattern(&format!(r"(?:{start}{more}{end}|{iban}|[A-Z]{{2}} [A-Z]{{0,2}}|[(+]{{1,2}})$"))
});

pub(super) fn open_number(text: &str) -> Option<usize> {
    let near = text.len().saturating_sub(NUMBER_REACH_BYTES);
    OPEN_NUMBER.find(&text.as_bytes()[near..]).map(|number| near + number.start())
}
