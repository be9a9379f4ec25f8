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
    pub fn at(method: Method, path: &str) -> Option<Self> {
        // An escape could hide a slash, and so another route.
        let parts: Vec<_> = path.strip_prefix("/v1/")?.split('/').collect();
        let is_plain =
            |part: &&str| !matches!(*part, "" | "." | "..") && !part.to_lowercase().contains("%2f");
        Some(match (method, parts.iter().all(is_plain).then_some(&parts[..])?) {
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SelfCall {
    pub generation: Digest,
    pub delegation: Delegation,
    pub route: Option<AgentRoute>,
    pub caller: Option<Caller>,
    pub denial: Option<Denial>,
}
