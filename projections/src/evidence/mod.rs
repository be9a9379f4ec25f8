//! Evidence: what a record of the log says, under the field names that auditors' tools know.
//!
//! An evidence record follows from one log record alone, so only an [`Index`] is stored.
//! [`Evidence::of`] derives it. A signed export is verified by deriving it again, so a later Talon
//! may add a field, and must never change what an existing field says of an existing record.

mod access;
mod action;
mod administration;
mod call;
pub(crate) mod causes;
mod custody;
mod describe;
mod detectors;
mod external;
mod filter;
mod flow;
mod handling;
mod index;
mod interception;
mod kind;
mod known;
mod mcp;
mod postings;
mod record;
mod reply;
mod run;
mod summary;
mod terms;
mod whole_call;

pub use access::KeyRef;
pub use filter::Filter;
pub use flow::FlowView;
pub use handling::{FoundIn, HandledData, Handling};
pub use index::Index;
pub(crate) use kind::action_id;
pub use kind::id_of;
pub use known::KnownValues;
pub use record::{
    ActionLifecycle, AuditTrail, BudgetDenial, Change, ChargeView, Classification, Compliance,
    EgressDecision, Enforcement, Evidence, Execution, Explanation, Failover, FindingView, LogPlace,
    Orchestration, PolicyDecision, PolicyDigests, Receipt, RequestFacts, ResponseFacts,
    ResponseScan, RunLifecycle, Runtime, SessionPlace, Tokens, ToolGovernance, WorkloadIdentity,
};
pub use whole_call::{CallOutcome, WholeCall};
