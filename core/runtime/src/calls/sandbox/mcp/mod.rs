//! A sandbox's traffic to an MCP server, which comes through the same hooks as its model calls.
//!
//! `inspection` gathers a request's facts, `request` has the writer rule on them and makes an operation of
//! a call that needs approval, and `response` reads what comes back.

mod inspection;
mod request;
pub(super) mod response;
