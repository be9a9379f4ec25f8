//! Adapters. Each translates a protocol to and from the runtime, and holds no rule.

pub mod openshell;
pub mod proxy;
pub mod rest;
