//! Model calls. A sandbox's and the proxy's share one inspection, one decision and one settlement.
//!
//! `inspection` gathers a request's facts, `decider` has the writer rule on them, `replies` reads what
//! comes back, `flow` judges where its tool calls came from, and `settlement` charges for it. `proxy` and
//! `sandbox` put those steps in their order.

pub(crate) mod decider;
mod flow;
mod held_calls;
mod inspection;
mod labels;
mod listing;
pub(crate) mod proxy;
mod replies;
pub(crate) mod sandbox;
pub(crate) mod service;
pub(crate) mod settlement;
#[cfg(test)]
mod tests;
