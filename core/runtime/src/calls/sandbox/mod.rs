//! Calls that a sandbox's runtime asks Talon to judge, and sends itself.
//!
//! `request` decides what may leave. `response` finds out whose a response is and how to read it, and
//! `whole_reply`, `watched_stream` and `held_stream` are the three ways to read one. `mcp` has both
//! directions for an MCP server.

pub(crate) mod awaited;
pub(crate) mod exchange;
mod held_stream;
mod mcp;
mod recipient;
pub(crate) mod request;
mod response;
mod watched_stream;
mod whole_reply;
