//! The reasons for a denial that only a message to an MCP server can have.

use serde::{Deserialize, Serialize};

use crate::action::{OperationRefusal, RuleRef, RuleSource};
use crate::choices::choices;
use crate::denial::{CONSTRAINTS, Explanation, built_in, keyed};
use crate::ids::ToolName;
use crate::policy::{Layer, List};

/// One reason to deny a request to an MCP server.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum McpDenial {
    Invalid(McpFault),
    ToolForbidden {
        layer: Layer,
        list: List,
        tool: ToolName,
    },
    /// A rule on actions denies the call, or cannot read the argument that it is about.
    RuleDenies(RuleRef),
    /// Policy asks for redaction of what a header repeats.
    PiiInHeaders,
    /// The call needs approval, and its operation allows no attempt now.
    Held(OperationRefusal),
}

choices! {
    /// Why Talon cannot be sure of what a server would make of a request.
    McpFault {
        #[default]
        NotJsonRpc = "not_json_rpc",
        /// A server that ignores letter case would read it differently.
        Ambiguous = "ambiguous",
        ToolName = "tool_name",
        NameTooLong = "name_too_long",
        Arguments = "arguments",
        TooManyCalls = "too_many_calls",
        NotAlone = "not_alone",
        /// A server that follows the request's `Content-Type` would decode other text.
        Charset = "charset",
    }
}

impl McpDenial {
    pub(crate) fn code(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "mcp_message_invalid",
            Self::ToolForbidden { .. } => "tool_policy_violation",
            Self::RuleDenies(_) => OperationRefusal::PolicyDenied.code(),
            Self::PiiInHeaders => "pii_policy_violation",
            Self::Held(refusal) => refusal.code(),
        }
    }

    pub(crate) fn explain(&self) -> Explanation {
        match self {
            Self::Invalid(fault) => fault.explain(),
            Self::ToolForbidden { layer, list, tool } => {
                let block = match layer {
                    Layer::Agent => "capabilities",
                    Layer::Organization | Layer::Provider => CONSTRAINTS,
                };
                let (key, fix) = match list {
                    List::Allowed => ("allowed_tools", "add it to {}"),
                    List::Blocked => ("forbidden_tools", "take it out of {}"),
                };
                keyed(format!("the MCP tool {tool} is not allowed"), format!("{block}.{key}"), fix)
            }
            Self::RuleDenies(rule) => {
                let key = match rule.source {
                    RuleSource::Company => format!("{CONSTRAINTS}.action_approvals"),
                    RuleSource::UseCase => "policies.approvals".into(),
                };
                let reason =
                    format!("the rule {rule} denies the call, or cannot read its argument");
                keyed(reason, key, "send other arguments, or change {}")
            }
            Self::PiiInHeaders => keyed(
                "an Mcp- header repeats personal data, and cannot be redacted",
                "gateway.openshell.mcp_servers".into(),
                "leave the data out, or set receives_personal_data under {}",
            ),
            Self::Held(OperationRefusal::ApprovalPending) => built_in(
                "the call is waiting for its approval",
                "have it approved, and then make the same call again from the same sandbox",
            ),
            Self::Held(refusal) => built_in(
                format!(
                    "the call needs approval, and its operation allows no attempt ({})",
                    refusal.code()
                ),
                "`talon operations show` says how it stands",
            ),
        }
    }
}

impl McpFault {
    fn explain(self) -> Explanation {
        match self {
            Self::NotJsonRpc => built_in(
                "the body is not a JSON-RPC message, or a list of them",
                "use MCP's Streamable HTTP transport",
            ),
            Self::Ambiguous => built_in(
                "a method or a key differs from another only in its letter case or its spaces",
                "spell methods and keys as MCP does, and give each argument once",
            ),
            Self::Charset => built_in(
                "the Content-Type is malformed, or names another charset than UTF-8",
                "send application/json in UTF-8",
            ),
            Self::ToolName => built_in(
                "the tool's name is malformed, or reads as personal data",
                "use at most 128 letters, digits and `_-.:/@+`",
            ),
            Self::NameTooLong => built_in(
                "the names of the server and the tool have over 62 characters, so no rule could match them",
                "give the server a shorter name",
            ),
            Self::Arguments => built_in(
                "a rule bears on the call, and its arguments are no object of at most 256 KiB and 32 levels",
                "send smaller arguments",
            ),
            Self::TooManyCalls => {
                built_in("a batch has more than 32 tool calls", "send fewer at once")
            }
            Self::NotAlone => built_in(
                "a call that needs approval is in a batch, or has parameters besides its arguments",
                "send it alone, with only name, arguments and _meta",
            ),
        }
    }
}
