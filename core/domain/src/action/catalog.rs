//! What an agent may ask for, and the rules on who must agree.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::policy::choices;
use crate::{Digest, Glob, Group, RuleId, SecretName};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// No part of what an approval is bound to.
    pub description: String,
    pub definition: Definition,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// A closed JSON Schema, as JSON with sorted keys.
    pub schema: String,
    /// The top-level properties that a reviewer is not shown.
    pub non_material: Vec<String>,
    pub target: Target,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Http(HttpTarget),
    /// The caller executes the action, and reports what came of it.
    External {
        report_within: Duration,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HttpTarget {
    pub method: String,
    /// Without its query, which may hold a token and is kept with the sealed settings.
    pub url: String,
    pub query_digest: Option<Digest>,
    /// The only statuses that prove success.
    pub success: Vec<u16>,
    pub auth: Option<Auth>,
    pub timeout: Duration,
}

/// A header whose value comes from the vault.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Auth {
    pub secret: SecretName,
    pub header: String,
    /// Empty for none.
    pub scheme: String,
}

impl Target {
    pub fn id(&self) -> String {
        match self {
            Self::Http(HttpTarget { method, url, .. }) => format!("http:{method} {url}"),
            Self::External { .. } => "external".into(),
        }
    }

    pub fn profile(&self) -> ExecutionProfile {
        match self {
            Self::Http(_) => ExecutionProfile::TalonForwarded,
            Self::External { .. } => ExecutionProfile::ExternallyExecuted,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Approvals {
    pub rules: BTreeMap<RuleId, ActionRule>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActionRule {
    pub actions: Vec<Glob>,
    /// Without one, the rule applies to every operation of its actions.
    pub condition: Option<Condition>,
    pub effect: Effect,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Approval(Quorum),
    Deny,
}

/// So many distinct approvers, each from one of these groups.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quorum {
    pub groups: Vec<Group>,
    pub approvers: u8,
}

impl Quorum {
    pub fn admits(&self, groups: &[Group]) -> bool {
        self.groups.iter().any(|group| groups.contains(group))
    }
}

/// A comparison of one top-level argument.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Condition {
    pub argument: String,
    pub kind: ArgumentKind,
    pub operator: Operator,
    pub value: String,
}

choices! {
    ExecutionProfile {
        #[default]
        TalonForwarded = "talon_forwarded",
        ExternallyExecuted = "externally_executed",
    }
    ArgumentKind {
        #[default]
        Integer = "integer",
        /// A number, or a string that holds one.
        Decimal = "decimal",
        String = "string",
        Boolean = "boolean",
    }
    Operator {
        #[default]
        Equal = "eq",
        NotEqual = "ne",
        Greater = "gt",
        AtLeast = "gte",
        Less = "lt",
        AtMost = "lte",
    }
}
