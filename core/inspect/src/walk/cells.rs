//! Splits delimited text, such as CSV, into its cells. Unlike a CSV library, it says where each lies.

use std::iter;
use std::ops::Range;

pub(super) struct Cell {
    /// Where its text lies, inside its quotes if it has any.
    pub(super) span: Range<usize>,
    /// The first column is 0.
    pub(super) column: usize,
}

/// Every cell of every row that is not empty, in the order of the text.
pub(super) fn cells(text: &str, delimiter: u8) -> impl Iterator<Item = Cell> {
    let bytes = text.as_bytes();
    let mut start = 0;
    let mut column = 0;
    iter::from_fn(move || {
        if column == 0 {
            start += bytes.get(start..)?.iter().position(|byte| !matches!(byte, b'\r' | b'\n'))?;
        }
        let rest = &bytes[start..];
        let quoted = quoted_length(rest, delimiter);
        let length = quoted.unwrap_or_else(|| {
            memchr::memchr3(delimiter, b'\r', b'\n', rest).unwrap_or(rest.len())
        });
        let quotes = usize::from(quoted.is_some());
        let cell = Cell { span: start + quotes..start + length - quotes, column };
        column = if rest.get(length) == Some(&delimiter) { column + 1 } else { 0 };
        start += length + 1;
        Some(cell)
    })
}

/// The length, with its quotes, of a quoted cell that begins `rest`. A quote inside it is doubled.
fn quoted_length(rest: &[u8], delimiter: u8) -> Option<usize> {
    if rest.first() != Some(&b'"') {
        return None;
    }
    let mut end = 1;
    loop {
        end += memchr::memchr(b'"', &rest[end..])? + 1;
        match rest.get(end) {
            Some(b'"') => end += 1,
            None | Some(b'\r' | b'\n') => return Some(end),
            Some(next) => return (*next == delimiter).then_some(end),
        }
    }
}
