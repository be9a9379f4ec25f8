//! The callers that are turned away before any decision on what they ask, and the record of them.

pub(crate) mod service;
pub(crate) mod undecided;
