//! Says what an MCP server's answer proves about a call.

use rmcp::ErrorData;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, ErrorCode};
use talon_domain::action::{AttemptStatus, McpTarget, Outcome, Provenance};

/// With this error, a server wants a person to visit a URL before it takes the call.
const URL_ELICITATION_REQUIRED: ErrorCode = ErrorCode(-32042);

/// The official TypeScript SDK does not ask a client that cannot answer. The tool then fails with exactly one
/// of these texts.
const SDK_REFUSALS: [&str; 3] = [
    "Client does not support form elicitation.",
    "Client does not support url elicitation.",
    "Client does not support elicitation (required for elicitation/create)",
];

/// A server's whole answer to a call.
pub(super) struct ToolAnswer {
    pub(super) outcome: Outcome,
    /// There is none if the server only said that it needs more.
    pub(super) result: Option<CallToolResult>,
}

/// `was_refused_input` says that the server asked for a person's input during the call.
pub(super) fn read_answer(
    target: &McpTarget,
    answer: Result<CallToolResponse, ErrorData>,
    was_refused_input: bool,
) -> ToolAnswer {
    let input_required = || observed(AttemptStatus::Failed, Outcome::INPUT_REQUIRED);
    // A tool asks a person before it acts, if it is to heed the answer. Talon has not seen that it did.
    let stopped_at_a_question = || Outcome { provenance: Provenance::Unknown, ..input_required() };
    let (outcome, result) = match answer {
        Ok(CallToolResponse::Complete(result)) => {
            let outcome = if result.is_error != Some(true) {
                observed(AttemptStatus::Succeeded, "mcp_result")
            } else if was_refused_input || is_an_sdks_refusal(&result) {
                stopped_at_a_question()
            } else {
                after_an_error(target, "mcp_tool_error")
            };
            (outcome, Some(result))
        }
        Ok(CallToolResponse::InputRequired(_)) => (input_required(), None),
        Ok(_) => (unproven(target, "mcp_result_incomplete"), None),
        Err(error) => {
            let outcome = match error.code {
                ErrorCode::MISSING_REQUIRED_CLIENT_CAPABILITY | URL_ELICITATION_REQUIRED => {
                    input_required()
                }
                _ if was_refused_input => stopped_at_a_question(),
                ErrorCode::INVALID_PARAMS => after_an_error(target, "mcp_protocol_error"),
                // Any other may be a gateway's, which has given up on a tool that is still at work.
                _ => unproven(target, "mcp_protocol_error"),
            };
            (outcome, Some(CallToolResult::error(vec![ContentBlock::text(error.message)])))
        }
    };
    ToolAnswer { outcome: Outcome { http_status: Some(200), ..outcome }, result }
}

/// Whatever happens after the call has left, only the operator can say that it had no effect.
pub(super) fn unproven(target: &McpTarget, code: &str) -> Outcome {
    let status = if target.read_only { AttemptStatus::Failed } else { AttemptStatus::Unknown };
    Outcome { status, ..Outcome::unknown(code) }
}

fn after_an_error(target: &McpTarget, code: &str) -> Outcome {
    if target.errors_mean_no_effect {
        observed(AttemptStatus::Failed, code)
    } else {
        unproven(target, code)
    }
}

pub(super) fn observed(status: AttemptStatus, code: &str) -> Outcome {
    Outcome { status, provenance: Provenance::Observed, ..Outcome::unknown(code) }
}

fn is_an_sdks_refusal(result: &CallToolResult) -> bool {
    let [only] = &result.content[..] else { return false };
    only.as_text().is_some_and(|block| SDK_REFUSALS.contains(&block.text.as_str()))
}
