//! Adapters. Each translates a protocol to and from the runtime, and holds no rule.

mod net;
pub mod openshell;
pub mod proxy;
pub mod rest;

pub use net::Listener;
