//! Paging by position in the log, which stays valid however the log grows.

use std::fmt;

use serde::Deserialize;
use talon_domain::Seq;

/// The records that are left to look at, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Cursor {
    pub(crate) first: Seq,
    pub(crate) last: Seq,
}

impl Default for Cursor {
    fn default() -> Self {
        Self { first: 1, last: Seq::MAX }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.first, self.last)
    }
}

impl TryFrom<String> for Cursor {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let ends = text
            .split_once('-')
            .and_then(|(first, last)| first.parse().ok().zip(last.parse().ok()));
        let ends = ends.filter(|(first, _)| *first > 0).ok_or("take the cursor from a Link header");
        ends.map(|(first, last)| Self { first, last })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// A page can be short, or empty, and still have a next one.
    pub next: Option<Cursor>,
}
