//! Evidence: what a record of the log says, under the field names that auditors' tools know.
//!
//! An evidence record follows from one log record alone, so only an [`Index`] is stored.
//! [`Evidence::of`] derives it. A signed export is verified by deriving it again, so a later Talon
//! may add a field, and must never change what an existing field says of an existing record.

mod access;
mod action;
mod administration;
mod call;
mod describe;
mod detectors;
mod external;
mod flow;
mod index;
mod interception;
mod kind;
mod mcp;
mod record;
mod reply;
mod run;
mod summary;

pub use access::KeyRef;
pub use flow::FlowView;
pub use index::{Filter, Index};
pub(crate) use kind::action_id;
pub use kind::id_of;
pub use record::{
    ActionLifecycle, AuditTrail, BudgetDenial, Change, ChargeView, Classification, Compliance,
    EgressDecision, Enforcement, Evidence, Execution, Explanation, Failover, FindingView, LogPlace,
    Orchestration, PolicyDecision, PolicyDigests, Receipt, RequestFacts, ResponseFacts,
    ResponseScan, RunLifecycle, Runtime, SessionPlace, Tokens, ToolGovernance, WorkloadIdentity,
};
