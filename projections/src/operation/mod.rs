//! Operations and approvals. The rows are those that decisions read, so only lists are kept here.

mod approval;
mod fold;
mod query;
mod view;
mod waiting;

pub use approval::{ApprovalView, DecisionView, RuleProgress};
pub use fold::Operations;
pub use view::{AttemptView, Exact, LatestRecord, OperationView, PayloadState};
pub use waiting::{Waiting, WaitsFor};
