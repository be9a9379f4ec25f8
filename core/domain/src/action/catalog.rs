//! What an agent may ask for, and the rules on who must agree.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::choices::choices;
use crate::encoding::is_default;
use crate::flow::Exposure;
use crate::ids::{ActionName, Digest, Group, Label, RuleId, SecretName, ToolName};
use crate::policy::Glob;

/// An agent's catalog has at most so many actions.
pub const ACTIONS_MAX: usize = 1024;

/// One entry of an agent's catalog.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// The operator's description. Changing it leaves approvals valid.
    pub description: String,
    /// The accepted description from the action's MCP server. It is passed on, and grants nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source_description: String,
    pub definition: Definition,
    #[serde(default, skip_serializing_if = "is_default")]
    pub repeats: Repeats,
    /// No definition names this action. It is here because its source's `tools` match it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_wildcard: bool,
    /// The last schema of a tool that its server no longer offers. It holds the accepted wording, in
    /// case the tool comes back.
    #[serde(default, skip_serializing_if = "is_default")]
    pub withdrawn_schema: String,
}

/// The part of an action that an approval is bound to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Definition {
    /// A closed JSON Schema, as JSON with sorted keys. An MCP tool's is empty until its server has
    /// given it.
    pub schema: String,
    /// The top-level properties that a reviewer is not shown.
    pub non_material: Vec<String>,
    pub target: Target,
}

/// Who carries an action out, and where.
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
    /// A sandbox calls the tool on the MCP server at `url`, once its runtime has Talon's consent.
    Delegated {
        url: String,
        answer_within: Duration,
    },
    /// The agent carries out a call in its model's reply, once Talon has released that.
    Agent,
}

/// A request that Talon sends, with the arguments as its body.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HttpTarget {
    pub method: String,
    /// The URL without its query, which may hold a token and is kept with the sealed settings.
    pub url: String,
    pub query_digest: Option<Digest>,
    /// The only statuses that prove success.
    pub success: Vec<u16>,
    pub auth: Option<Auth>,
    pub timeout: Duration,
}

/// A tool that Talon calls on an MCP server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpTarget {
    /// The URL without its query, which may hold a token and is kept with the sealed settings. For a
    /// server that Talon runs itself, it is `stdio:` and the name of the source.
    pub url: String,
    pub query_digest: Option<Digest>,
    pub tool: ToolName,
    /// The operator's word that a call has no effect.
    pub read_only: bool,
    pub auth: Option<Auth>,
    pub timeout: Duration,
    /// The operator's word that a call which the tool answers with an error has had no effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub errors_mean_no_effect: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub oauth: Option<OAuthClient>,
    /// The name under which the sealed settings keep the source's command or its query. Only a source
    /// with a command or with wildcard tools has one here.
    #[serde(default, skip_serializing_if = "is_default")]
    pub source: Option<Label>,
    /// A keyed digest of the server's command and variables, which themselves stay out of the log.
    #[serde(default, skip_serializing_if = "is_default")]
    pub command_digest: Option<Digest>,
}

/// How Talon gets a token for an MCP server, with OAuth's client credentials grant.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OAuthClient {
    pub token_url: String,
    pub client_id: String,
    pub secret: SecretName,
    /// The id and the secret go in the request's form, and not in its `Authorization`.
    pub sends_secret_in_body: bool,
    /// The other fields of the form, such as `scope` and `resource`.
    pub parameters: BTreeMap<String, String>,
}

impl Action {
    /// An action with no description, whose every call is an operation of its own.
    pub fn new(definition: Definition) -> Self {
        Self {
            description: String::new(),
            source_description: String::new(),
            definition,
            repeats: Repeats::Separate,
            is_wildcard: false,
            withdrawn_schema: String::new(),
        }
    }

    /// The tool that the action calls, if Talon calls one for it.
    pub fn mcp_target(&self) -> Option<&McpTarget> {
        match &self.definition.target {
            Target::Mcp(target) => Some(target),
            _ => None,
        }
    }

    /// The server's own name for the tool, by which a rule may name it too. That holds for a source with a
    /// command or with `tools`, so that giving a tool a definition never frees it from a rule.
    pub(crate) fn ruled_tool_name(&self) -> Option<&ToolName> {
        self.mcp_target().filter(|target| target.source.is_some()).map(|target| &target.tool)
    }

    /// Whether a rule's pattern matches the action, which has this name in its catalog.
    pub(crate) fn is_named_by(&self, name: &ActionName, pattern: &Glob) -> bool {
        pattern.matches_in_any_case(name.as_str())
            || self.ruled_tool_name().is_some_and(|tool| tool.is_named_by(pattern))
    }

    /// The description that a model is given: the operator's, or else the MCP server's.
    pub fn described(&self) -> &str {
        if self.description.is_empty() { &self.source_description } else { &self.description }
    }

    /// Whether Talon can carry out a model's call of it.
    pub(crate) fn is_a_tool(&self) -> bool {
        self.definition.target.profile() == ExecutionProfile::TalonForwarded
            && !self.definition.schema.is_empty()
    }
}

/// A header whose value comes from the vault.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Auth {
    pub secret: SecretName,
    pub header: String,
    /// The word before the secret, such as `Bearer`. It may be empty.
    pub scheme: String,
}

impl Target {
    /// Names the destination in events and views. It holds no query and no secret.
    pub fn id(&self) -> String {
        match self {
            Self::Http(HttpTarget { method, url, .. }) => format!("http:{method} {url}"),
            Self::Mcp(McpTarget { url, tool, .. }) => format!("mcp:{tool} {url}"),
            Self::Plan => "plan".into(),
            Self::External { .. } => "external".into(),
            Self::Delegated { url, .. } => format!("sandbox-mcp:{url}"),
            Self::Agent => "agent".into(),
        }
    }

    /// Who carries out an attempt at this target.
    pub fn profile(&self) -> ExecutionProfile {
        match self {
            Self::Http(_) | Self::Mcp(_) => ExecutionProfile::TalonForwarded,
            Self::Plan => ExecutionProfile::NotExecuted,
            Self::External { .. } => ExecutionProfile::ExternallyExecuted,
            Self::Delegated { .. } => ExecutionProfile::RuntimeDelegated,
            Self::Agent => ExecutionProfile::HeldInReply,
        }
    }

    /// The header with which Talon authenticates itself to the target, if it sends one.
    pub fn auth(&self) -> Option<&Auth> {
        match self {
            Self::Http(HttpTarget { auth, .. }) | Self::Mcp(McpTarget { auth, .. }) => {
                auth.as_ref()
            }
            Self::Plan | Self::External { .. } | Self::Delegated { .. } | Self::Agent => None,
        }
    }
}

/// One layer's rules on actions, by their ids.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Approvals {
    pub rules: BTreeMap<RuleId, ActionRule>,
}

/// A rule that denies some actions, or asks for their approval.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ActionRule {
    pub actions: Vec<Glob>,
    /// Without a condition, the rule applies to every operation of its actions.
    pub condition: Option<Condition>,
    pub effect: Effect,
    /// Unless this is empty, the rule applies only once the session has read one of these kinds of text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after_reading: Exposure,
}

/// What a rule does to an operation that it applies to.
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
    /// The holder of the key that asked may be one of them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub allow_self_approval: bool,
}

impl Quorum {
    /// Whether an approver in these groups counts towards the quorum.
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
    /// Who carries an action out.
    ExecutionProfile {
        #[default]
        TalonForwarded = "talon_forwarded",
        ExternallyExecuted = "externally_executed",
        /// A plan.
        NotExecuted = "not_executed",
        /// A sandbox makes the call, and its runtime lets that through only with Talon's consent.
        RuntimeDelegated = "runtime_delegated",
        /// The call is in a model's reply, which Talon holds back. Talon never learns its outcome.
        HeldInReply = "held_in_reply",
    }
    /// What becomes of a call while an identical one of the same agent and session is open.
    Repeats {
        /// It is an operation of its own, and reviewers are told of the other.
        #[default]
        Separate = "separate",
        /// It joins the open operation.
        Join = "join",
    }
    /// The type that a condition expects its argument to have.
    ArgumentKind {
        #[default]
        Integer = "integer",
        /// A number, or a string that holds one.
        Decimal = "decimal",
        String = "string",
        Boolean = "boolean",
    }
    /// How a condition compares its argument with its value.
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
