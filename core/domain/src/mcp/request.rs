//! A sandbox's request to an MCP server, as the log records it.

use serde::{Deserialize, Serialize};

use super::{ApprovalRound, AwaitedOutcome, McpFault};
use crate::action::ConditionResults;
use crate::call::{Body, Caller, Delegation, Method, Rewrite};
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::ids::{ActionName, Digest, ToolName};
use crate::limits::Pace;
use crate::policy::PiiAction;

/// What Talon observed of one HTTP request. No argument is held here.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpRequest {
    pub delegation: Delegation,
    /// The server's name in the configuration.
    pub server: ActionName,
    pub method: Method,
    pub body_bytes: u64,
    /// A request that opens a stream or ends a session is read as having no content.
    pub body: Body,
    /// Why the body, which is JSON, is not taken for MCP.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fault: Option<McpFault>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub calls: Vec<McpToolCall>,
    /// The body is one tool call, with no parameter that a reviewer would not be shown.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_one_plain_call: bool,
    /// A header in which MCP repeats an argument holds personal data.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_data_in_headers: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewrite: Option<Rewrite>,
    /// This names the operation of a call that needs approval.
    #[serde(default, skip_serializing_if = "is_default")]
    pub held: Option<ApprovalRound>,
}

impl McpRequest {
    /// The most tool calls that one batch may have.
    pub const CALLS_MAX: usize = 32;
}

/// One `tools/call` in a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpToolCall {
    pub tool: ToolName,
    /// What the rules' conditions say of the arguments that would be sent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub results: ConditionResults,
}

/// The decision on one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpDecided {
    /// The version of the rules in the code that decided.
    pub rules: u16,
    pub generation: Digest,
    pub request: McpRequest,
    /// This is `None` if the sandbox is bound to no agent.
    pub caller: Option<Caller>,
    pub verdict: McpVerdict,
}

/// What policy says of a request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct McpVerdict {
    /// It is empty if the request is allowed. The sandbox is given the first one's code.
    #[serde(skip_serializing_if = "is_default")]
    pub denials: Vec<Denial>,
    /// What is done about each finding, in their order.
    #[serde(skip_serializing_if = "is_default")]
    pub actions: Vec<PiiAction>,
    /// The rate limits that an allowed tool call draws on.
    #[serde(skip_serializing_if = "is_default")]
    pub pace: Pace,
    /// The request passes as this attempt of its approved operation.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: Option<AwaitedOutcome>,
    /// The request is allowed, and calls a tool whose results are untrusted.
    #[serde(skip_serializing_if = "is_default")]
    pub reads_untrusted: bool,
}

impl McpDecided {
    /// The denial, if it is one of those that a looping agent gets only so many records of.
    pub(crate) fn countable_denial(&self) -> Option<&Denial> {
        let is_countable = |denial: &&Denial| {
            matches!(denial, Denial::AgentDisabled { .. } | Denial::RateLimited { .. })
        };
        self.verdict.denials.first().filter(is_countable)
    }
}
