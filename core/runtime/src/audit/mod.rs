//! Living with an open log: proving it, watching it, copying it, erasing from it, adding to it, and changing
//! its keys.

pub(crate) mod backup;
pub(crate) mod erasable;
pub(crate) mod erasure;
pub(crate) mod import;
pub(crate) mod rotation;
pub(crate) mod service;
pub(crate) mod status;
pub(crate) mod verification;
