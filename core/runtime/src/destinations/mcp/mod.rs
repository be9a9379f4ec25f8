//! Sessions with the MCP servers that are sources of actions.
//!
//! An `upstream` says which server is meant, and for which agent. `pool` keeps a `session` with it for each
//! of the callers' sessions. A session speaks through `http` or `program`, and its `handler` answers what
//! the server asks in turn.

mod handler;
mod http;
pub(crate) mod listing;
pub(crate) mod pool;
mod program;
pub(crate) mod session;
pub(crate) mod unavailable;
pub(crate) mod upstream;

/// One message from a server has at most so many bytes.
pub(crate) const MESSAGE_BYTES_MAX: usize = 16 * 1024 * 1024;
