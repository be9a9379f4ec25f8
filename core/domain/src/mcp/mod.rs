//! A sandbox's traffic to an MCP server. Talon judges each message, and OpenShell carries it.
//!
//! A tool call that needs approval becomes an operation. It is denied until that is approved, and the
//! same call then passes once, as the operation's attempt.

mod decide;
mod denial;
mod held;
mod reply;
mod request;
mod server;

pub use crate::action::ApprovalRound;
pub(crate) use decide::{MCP_RULES_VERSION, decide_mcp_request, record_mcp_request};
pub use denial::{McpDenial, McpFault};
pub use held::AwaitedOutcome;
pub(crate) use reply::record_mcp_reply;
pub use reply::{McpAnswer, McpReply};
pub use request::{McpDecided, McpRequest, McpToolCall, McpVerdict};
pub use server::{McpRules, McpServer};
