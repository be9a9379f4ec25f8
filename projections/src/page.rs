//! Paging by position in the log, which stays valid however the log grows.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::ids::Seq;

/// The records that are left to look at, both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Cursor {
    pub(crate) first: Seq,
    pub(crate) last: Seq,
}

impl Cursor {
    /// Everything after a record.
    pub fn after(seq: Seq) -> Self {
        Self { first: seq.saturating_add(1), ..Self::default() }
    }

    /// Everything up to and including a record.
    pub fn through(last: Seq) -> Self {
        Self { last, ..Self::default() }
    }

    /// The first record that is left.
    pub fn first(self) -> Seq {
        self.first
    }

    /// The same start, with every later record, also those that are yet to be written.
    pub fn with_no_end(self) -> Self {
        Self { last: Seq::MAX, ..self }
    }

    /// The records that a listing in this order has passed before it came here, if there can be any.
    pub fn passed(self, order: Order) -> Option<Self> {
        match order {
            Order::Newest => (self.last < Seq::MAX).then(|| Self::after(self.last)),
            Order::Oldest => (self.first > 1).then(|| Self::through(self.first - 1)),
        }
    }

    /// What is left when a listing has come as far as `next`.
    pub(crate) fn continued_at(self, next: Seq, order: Order) -> Self {
        match order {
            Order::Newest => Self { last: next, ..self },
            Order::Oldest => Self { first: next, ..self },
        }
    }
}

/// Which end of a list comes first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Newest,
    Oldest,
}

impl Order {
    pub(crate) fn apply<T>(
        self,
        mut oldest_first: impl DoubleEndedIterator<Item = T>,
    ) -> impl Iterator<Item = T> {
        std::iter::from_fn(move || {
            if self == Self::Newest { oldest_first.next_back() } else { oldest_first.next() }
        })
    }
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
        if let Some((first, last)) = text.split_once('-')
            && let Ok(first @ 1..) = first.parse::<Seq>()
            && let Ok(last) = last.parse()
        {
            return Ok(Self { first, last });
        }
        Err("take the cursor from a Link header")
    }
}

/// One part of a list.
#[derive(Debug, Clone, PartialEq)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// A page can be short, or empty, and still have a next one.
    pub next: Option<Cursor>,
}

impl<T> Default for Page<T> {
    fn default() -> Self {
        Self { items: Vec::new(), next: None }
    }
}

impl<T> Page<T> {
    /// Converts each item and drops those that give `None`. The next page stays the same.
    pub fn filter_map<U>(self, view: impl FnMut(T) -> Option<U>) -> Page<U> {
        Page { items: self.items.into_iter().filter_map(view).collect(), next: self.next }
    }
}
