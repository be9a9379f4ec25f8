//! Living with an open log: proving it, copying it, erasing from it, adding to it, and changing its keys.

pub(crate) mod backup;
pub(crate) mod erase;
pub(crate) mod import;
pub(crate) mod rotation;
pub(crate) mod service;
