//! What an agent may ask for, and the rules on who must agree.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{Digest, Group, RuleId, SecretName, ToolName};
use crate::policy::{Glob, Policy};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// No part of what an approval is bound to.
    pub description: String,
    /// What the action's MCP server says of it. It is passed on, and grants nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_description: String,
    pub definition: Definition,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// A closed JSON Schema, as JSON with sorted keys. Empty until an MCP server has given it.
    pub schema: String,
    /// The top-level properties that a reviewer is not shown.
    pub non_material: Vec<String>,
    pub target: Target,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Http(HttpTarget),
    Mcp(McpTarget),
    /// A plan is approved, and never attempted.
    Plan,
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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpTarget {
    /// Without its query, like an HTTP target's.
    pub url: String,
    pub query_digest: Option<Digest>,
    pub tool: ToolName,
    /// The operator's word that a call has no effect.
    pub read_only: bool,
    pub auth: Option<Auth>,
    pub timeout: Duration,
}

impl Action {
    /// As a model is told of it.
    pub fn described(&self) -> &str {
        if self.description.is_empty() { &self.source_description } else { &self.description }
    }

    /// Whether Talon can carry out a model's call of it.
    pub(crate) fn is_a_tool(&self) -> bool {
        self.definition.target.profile() == ExecutionProfile::TalonForwarded
            && !self.definition.schema.is_empty()
    }
}

impl Policy {
    /// The files do not hold an MCP tool's schema, so it carries over while the tool is the same.
    pub fn keep_pins(&mut self, earlier: &Self) {
        for (agent, it) in &mut self.agents {
            for (name, action) in
                it.actions.iter_mut().filter(|it| it.1.definition.schema.is_empty())
            {
                let same = earlier.agents.get(agent).and_then(|it| it.actions.get(name));
                if let Some(same) =
                    same.filter(|it| it.definition.target.id() == action.definition.target.id())
                {
                    action.definition.schema.clone_from(&same.definition.schema);
                    action.source_description.clone_from(&same.source_description);
                }
            }
        }
    }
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
            Self::Mcp(McpTarget { url, tool, .. }) => format!("mcp:{tool} {url}"),
            Self::Plan => "plan".into(),
            Self::External { .. } => "external".into(),
        }
    }

    pub fn profile(&self) -> ExecutionProfile {
        match self {
            Self::Http(_) | Self::Mcp(_) => ExecutionProfile::TalonForwarded,
            Self::Plan => ExecutionProfile::NotExecuted,
            Self::External { .. } => ExecutionProfile::ExternallyExecuted,
        }
    }

    pub fn auth(&self) -> Option<&Auth> {
        match self {
            Self::Http(HttpTarget { auth, .. }) | Self::Mcp(McpTarget { auth, .. }) => {
                auth.as_ref()
            }
            Self::Plan | Self::External { .. } => None,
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
        /// A plan.
        NotExecuted = "not_executed",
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
