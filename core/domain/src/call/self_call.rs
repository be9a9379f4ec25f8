//! A sandbox's call to Talon's own routes, which the middleware admits in place of a key.

use serde::{Deserialize, Serialize};

use super::{Caller, Delegation, Method};
use crate::choices::choices;
use crate::denial::Denial;
use crate::ids::Digest;

choices! {
    /// The routes that an agent's key opens. A reviewer's routes are never among them.
    AgentRoute {
        #[default]
        Establish = "establish_operation",
        ReadOperation = "read_operation",
        Claim = "claim_attempt",
        Report = "report_outcome",
        Cancel = "cancel_operation",
        ReadApproval = "read_approval",
        ListActions = "list_actions",
        ReadSession = "read_session",
        CompleteSession = "complete_session",
    }
}

impl AgentRoute {
    /// The route at a method and path, or `None` if an agent's key does not open it.
    pub fn at(method: Method, path: &str) -> Option<Self> {
        let segments: Vec<_> = path.strip_prefix("/v1/")?.split('/').collect();
        if !segments.iter().all(|segment| is_plain(segment)) {
            return None;
        }
        Some(match (method, segments.as_slice()) {
            (Method::Post, ["action-operations"]) => Self::Establish,
            (Method::Get, ["action-operations", _]) => Self::ReadOperation,
            (Method::Post, ["action-operations", _, "attempts"]) => Self::Claim,
            (Method::Post, ["action-operations", _, "attempts", _, "outcome"]) => Self::Report,
            (Method::Post, ["action-operations", _, "cancel"]) => Self::Cancel,
            (Method::Get, ["approvals", _]) => Self::ReadApproval,
            (Method::Get, ["actions"]) => Self::ListActions,
            (Method::Get, ["sessions", _]) => Self::ReadSession,
            (Method::Post, ["sessions", _, "complete"]) => Self::CompleteSession,
            _ => return None,
        })
    }
}

/// A dot segment or an escaped slash could lead to another route than the one that was judged.
fn is_plain(segment: &str) -> bool {
    !matches!(segment, "" | "." | "..") && !segment.to_lowercase().contains("%2f")
}

/// The decision on a sandbox's call to Talon's own routes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SelfCall {
    pub generation: Digest,
    pub delegation: Delegation,
    /// This is `None` for a path that an agent's key does not open.
    pub route: Option<AgentRoute>,
    /// This is `None` if the sandbox is bound to no agent.
    pub caller: Option<Caller>,
    /// This is `None` if the call is admitted.
    pub denial: Option<Denial>,
}

impl SelfCall {
    /// The caller, unless the call was denied.
    pub(crate) fn admitted_caller(&self) -> Option<&Caller> {
        if self.denial.is_some() { None } else { self.caller.as_ref() }
    }
}
