//! Policy's verdict on one operation, as the log records it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{OperationRefusal, OperationStatus, Quorum};
use crate::choices::choices;
use crate::ids::Digest;

choices! {
    /// What policy says of an action, from the mildest to the strictest.
    ActionVerdict {
        #[default]
        Allow = "ALLOW",
        RequireApproval = "REQUIRE_APPROVAL",
        Deny = "DENY",
    }
    /// Whose rule it is: the organization's, or the agent's own.
    RuleSource {
        #[default]
        Company = "company",
        UseCase = "use_case",
    }
}

/// Names one rule on actions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RuleRef {
    pub source: RuleSource,
    #[schemars(with = "String")]
    pub id: SmolStr,
}

impl fmt::Display for RuleRef {
    /// An agent's own rule goes by its bare id.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.source, self.id.as_str()) {
            (RuleSource::Company, _) | (_, "forbidden_tools") => {
                write!(f, "{}:{}", self.source, self.id)
            }
            (RuleSource::UseCase, id) => f.write_str(id),
        }
    }
}

/// The approvers that one rule asks for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub rule: RuleRef,
    pub quorum: Quorum,
}

/// Policy's verdict on one operation, with the rules that gave it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Allow,
    /// Every one of the requirements must be met.
    Approval(Vec<Requirement>),
    Deny(RuleRef),
}

impl Ruling {
    /// The ruling without the rules that gave it.
    pub fn verdict(&self) -> ActionVerdict {
        match self {
            Self::Allow => ActionVerdict::Allow,
            Self::Approval(_) => ActionVerdict::RequireApproval,
            Self::Deny(_) => ActionVerdict::Deny,
        }
    }

    /// The rule that denies, or the first that asks for an approval.
    pub fn rule(&self) -> Option<&RuleRef> {
        match self {
            Self::Allow => None,
            Self::Approval(requirements) => {
                requirements.first().map(|requirement| &requirement.rule)
            }
            Self::Deny(rule) => Some(rule),
        }
    }

    /// What an approval must meet. The list is empty unless the ruling asks for one.
    pub fn requirements(&self) -> &[Requirement] {
        match self {
            Self::Approval(requirements) => requirements,
            Self::Allow | Self::Deny(_) => &[],
        }
    }

    /// What the caller of an operation is told if this ruling denies it.
    pub(super) fn refusal(&self) -> OperationRefusal {
        match self.rule().and_then(RuleRef::flow_id) {
            Some(_) => OperationRefusal::FlowViolation,
            None => OperationRefusal::PolicyDenied,
        }
    }

    /// The ruling of two sets of rules that both apply.
    pub(super) fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Deny(rule), _) | (_, Self::Deny(rule)) => Self::Deny(rule),
            (Self::Allow, ruling) | (ruling, Self::Allow) => ruling,
            (Self::Approval(first), Self::Approval(second)) => {
                Self::Approval([first, second].concat())
            }
        }
    }

    /// The status in which an operation with this ruling begins.
    pub(super) fn first_status(&self) -> OperationStatus {
        match self {
            Self::Allow => OperationStatus::Authorized,
            Self::Approval(_) => OperationStatus::AwaitingApproval,
            Self::Deny(_) => OperationStatus::Denied,
        }
    }
}

/// Digests of what an operation was judged by. An approval holds only while both stay the same.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// The digest of the action's name and definition.
    pub definition: Digest,
    /// The digest of the rules that bear on the action.
    pub policy: Digest,
}
