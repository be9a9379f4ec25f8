//! Operations and approvals. The rows are those that decisions read, so only lists are kept here.

mod fold;
mod query;
mod view;

pub use fold::Operations;
pub use view::{
    ApprovalView, AttemptView, DecisionView, Exact, LatestRecord, OperationView, PayloadState,
};
