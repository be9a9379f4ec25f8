//! Exact actions: a catalog, operations bound to their arguments, approvals and attempts.
//!
//! An [`Action`] is something that an agent's catalog lets it ask for. An [`Operation`] is one such
//! request, bound to its [`Arguments`] for good. Policy gives it a [`Ruling`], which may ask for an
//! [`Approval`], and each try at carrying it out is an [`Attempt`]. A [`Step`] asks to move an
//! operation on, and a [`Change`] records that it moved.

mod arguments;
mod attempt;
mod catalog;
mod change;
mod condition;
mod decimal;
mod establish;
mod fold;
mod governed;
mod intent;
mod operation;
mod recorder;
mod refusal;
mod repeats;
mod request;
mod review;
mod reviewer;
mod round;
mod ruling;
mod status;
mod steps;
#[cfg(test)]
mod tests;
mod unmatched;
mod wildcard;

pub use arguments::{Arguments, ArgumentsFault};
pub use catalog::{
    ACTIONS_MAX, Action, ActionRule, Approvals, ArgumentKind, Auth, Condition, Definition, Effect,
    ExecutionProfile, HttpTarget, McpTarget, OAuthClient, Operator, Quorum, Repeats, Target,
};
pub use change::{Change, JoiningCall, Judged, OperationEvent, Outcome, Provenance};
pub use condition::{ConditionResult, ConditionResults};
pub use decimal::Decimal;
pub(crate) use establish::establish;
pub(crate) use fold::apply_to_operation;
pub use fold::{Due, InFlight};
pub use governed::{Governed, PLAN_ACTION};
pub use intent::Intent;
pub use operation::{Approval, Attempt, Decision, Operation};
pub use refusal::OperationRefusal;
pub use repeats::{ArgumentFacts, JoinedId};
pub(crate) use request::ACTION_RULES_VERSION;
pub use request::{Checked, Establish, Step};
pub use reviewer::Reviewer;
pub use round::ApprovalRound;
pub use ruling::{ActionVerdict, Requirement, RuleRef, RuleSource, Ruling, Terms};
pub use status::{ApprovalStatus, AttemptStatus, OperationStatus};
pub(crate) use steps::step_operation;
pub use unmatched::UnmatchedPattern;
pub use wildcard::WildcardSource;
pub(crate) use wildcard::in_action_spelling;
