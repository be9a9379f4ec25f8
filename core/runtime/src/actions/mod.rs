//! Exact actions: establishing an operation, reviewing it and attempting it.
//!
//! `establish`, `review`, `attempt` and `tools` add those steps to the service. `dispatch` is all that
//! touches a destination, through `http` and `mcp`, and it starts only from a durable claim.

mod arguments;
pub(crate) mod attempt;
pub(crate) mod dispatch;
pub(crate) mod establish;
mod finished_sessions;
mod http;
mod joined_replies;
mod mcp;
mod mcp_outcome;
mod media;
pub(crate) mod reply;
pub(crate) mod review;
pub(crate) mod service;
pub(crate) mod tool_result;
pub(crate) mod tools;
