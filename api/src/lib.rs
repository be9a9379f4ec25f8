//! Talon's adapters. Each translates a protocol to and from the runtime, and holds no rule.
//!
//! The adapters are [`openshell`], [`proxy`], [`rest`], [`console`] and `mcp`. None imports another.
//! What they share lies below them: `queries` and `decisions`, then `http`, `app`, `error` and `net`.
//! Above them, `router` joins REST, MCP and the console. [`witness`] is a server of its own, with no runtime.

mod app;
pub mod console;
mod decisions;
mod error;
mod http;
mod lock;
mod mcp;
mod net;
pub mod openshell;
pub mod proxy;
mod queries;
pub mod rest;
mod router;
pub mod witness;

pub use http::routing::RouteEntry;
pub use net::Listener;
