//! Exact actions: a catalog, operations bound to their arguments, approvals and attempts.
//!
//! An [`Action`] is something that an agent's catalog lets it ask for. An [`Operation`] is one such
//! request, bound to its [`Arguments`] for good. Policy gives it a [`Ruling`], which may ask for an
//! [`Approval`], and each try at carrying it out is an [`Attempt`]. A [`Step`] asks to move an
//! operation on, and a [`Change`] records that it moved.

mod arguments;
mod catalog;
mod change;
mod decimal;
mod operation;
mod refusal;
mod ruling;
mod steps;
#[cfg(test)]
mod tests;

pub use arguments::{Arguments, ArgumentsFault};
pub use catalog::{
    Action, ActionRule, Approvals, ArgumentKind, Auth, Condition, Definition, Effect,
    ExecutionProfile, HttpTarget, McpTarget, Operator, Quorum, Target,
};
pub use change::{Change, Intent, Judged, OperationEvent, Outcome, Provenance, Reviewer};
pub use decimal::Decimal;
pub(crate) use operation::apply_to_operation;
pub use operation::{
    Approval, ApprovalStatus, Attempt, AttemptStatus, Decision, Due, InFlight, Operation,
    OperationStatus,
};
pub use refusal::OperationRefusal;
pub use ruling::{
    ActionVerdict, ConditionResult, ConditionResults, Governed, PLAN_ACTION, Requirement, RuleRef,
    RuleSource, Ruling, Terms,
};
pub(crate) use steps::{ACTION_RULES_VERSION, establish, step_operation};
pub use steps::{Checked, Establish, Step};
