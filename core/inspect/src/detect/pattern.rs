//! Compiles the patterns of the built-in rules.

use regex::bytes::{Regex, RegexBuilder};

/// In these patterns `\d`, `\b` and `(?i)` are ASCII, which is much faster.
pub(super) fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).build().expect("a built-in pattern compiles")
}
