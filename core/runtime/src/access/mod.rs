//! Who a caller is, by its key, its console cookie, its sandbox's assertion or its supervisor's token.

pub(crate) mod agent_keys;
pub(crate) mod assertion;
mod confirmations;
pub(crate) mod people;
pub(crate) mod service;
pub(crate) mod sign_in;
pub(crate) mod single_sign_on;
mod supervisors;
pub(crate) mod tickets;
