//! The policy in force, and the ways in which it changes: a reload of the files, a command about an
//! agent, a new schema from an MCP server, and a generation that another node has logged.
//!
//! From the bottom up: `active` is one generation, `publisher` logs one and puts it in force, `rollout`
//! decides when the files' should be, `live` is what the other services hold, and `service` is what
//! adapters call.

pub(crate) mod active;
mod detectors;
pub(crate) mod live;
pub(crate) mod pins;
pub(crate) mod publisher;
pub(crate) mod rollout;
pub(crate) mod service;
pub(crate) mod shared_rollout;
pub(crate) mod sole_rollout;
