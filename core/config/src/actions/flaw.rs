//! What is wrong with one key of an action or a source, before its place in the file is known.

use crate::Problem;
use crate::yaml::Document;

pub(super) struct Flaw {
    /// The key, below the action's or the source's own.
    key: &'static str,
    message: String,
}

impl Flaw {
    pub(super) fn new(key: &'static str, message: impl ToString) -> Self {
        Self { key, message: message.to_string() }
    }

    pub(super) fn below(self, parent: &str, document: &Document) -> Problem {
        document.problem(&format!("{parent}.{}", self.key), self.message)
    }
}

pub(super) fn flaw<T>(key: &'static str, message: &str) -> Result<T, Flaw> {
    Err(Flaw::new(key, message))
}
