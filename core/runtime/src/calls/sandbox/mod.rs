//! Calls that a sandbox's runtime asks Talon to judge, and sends itself.

pub(crate) mod exchange;
pub(crate) mod request;
mod response;
