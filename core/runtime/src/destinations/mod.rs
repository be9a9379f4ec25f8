//! Connections to the servers at which actions take effect, and the credentials for them.

pub(crate) mod mcp;
mod oauth;
pub(crate) mod service;
