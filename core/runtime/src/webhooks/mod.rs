//! Tells other systems of approvals, outcomes, budgets and checkpoints.

mod message;
pub(crate) mod service;
