//! A list that stops growing at a limit, and says how much it leaves out.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The most rows of a table, unless it has a limit of its own.
pub(super) const ROWS_MAX: usize = 100;

/// The first items of a list.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Capped_{T}")]
pub struct Capped<T> {
    pub items: Vec<T>,
    /// The most items that the list shows.
    pub limit: usize,
    /// How many further items there are.
    pub more: u64,
}

impl<T> Capped<T> {
    pub(super) fn new(limit: usize) -> Self {
        Self { items: Vec::new(), limit, more: 0 }
    }

    pub(super) fn of(limit: usize, items: impl IntoIterator<Item = T>) -> Self {
        let mut list = Self::new(limit);
        for item in items {
            list.push(item);
        }
        list
    }

    pub(super) fn push(&mut self, item: T) {
        if self.items.len() < self.limit {
            self.items.push(item);
        } else {
            self.more += 1;
        }
    }

    /// How many items there are, with those that are left out.
    pub(super) fn total(&self) -> u64 {
        self.items.len() as u64 + self.more
    }
}

impl<T> Default for Capped<T> {
    fn default() -> Self {
        Self::new(ROWS_MAX)
    }
}
