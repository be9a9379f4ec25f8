//! Who a caller is, by its key, its console cookie, its sandbox's assertion or its supervisor's token.

pub(crate) mod assertion;
pub(crate) mod service;
pub(crate) mod sign_in;
mod supervisors;
pub(crate) mod agent_keys;
mod confirmations;
pub(crate) mod people;
pub(crate) mod single_sign_on;
pub(crate) mod tickets;
