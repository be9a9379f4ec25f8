//! Words the outcome of a tool call for the client and for its model.

use rmcp::model::{CallToolResult, ContentBlock};
use serde_json::{Value, json};
use talon_domain::action::{Operation, OperationStatus};
use talon_runtime::{Reply, ToolResult};

/// Talon's own tool, which finishes a call that had to wait for approval.
pub(super) const EXECUTE_TOOL: &str = "talon_execute_operation";
/// The key under which a result's `_meta` says what became of the operation.
const GOVERNANCE_KEY: &str = "io.dativo.talon/governance";

/// A call that awaits approval is no error, though it has a code: the model is to wait, not to retry.
pub(super) fn for_client(outcome: ToolResult) -> CallToolResult {
    let ToolResult { operation, reply, code, mut text } = outcome;
    let facts = governance_facts(operation.as_ref(), code.as_deref());
    let pending =
        operation.filter(|operation| operation.status == OperationStatus::AwaitingApproval);
    if let Some(operation) = &pending {
        let id = &operation.intent.id;
        text += &format!(
            " Do not make this call again. Tell the user, and once it is approved call \
             {EXECUTE_TOOL} with {{\"operation_id\": \"{id}\"}} to finish it."
        );
    }

    // A destination that is an MCP server itself has answered with a tool's result.
    let is_tool_result = reply.as_ref().is_some_and(|reply| reply.is_tool_result);
    let is_cut_short = reply.as_ref().is_some_and(|reply| reply.truncated);
    let body_text = reply.and_then(|reply| reply.body).unwrap_or_default();
    // A reply that is not JSON is passed on as text alone.
    let mut body: Value = serde_json::from_str(&body_text).unwrap_or_default();
    let mut blocks = if is_tool_result && code.is_none() { content_blocks(&body) } else { None };
    if let Some(blocks) = blocks.as_mut().filter(|_| is_cut_short) {
        // A model that took the start of a file for all of it would write that back.
        blocks.push(ContentBlock::text(Reply::CUT_SHORT));
    }

    let mut result =
        CallToolResult::success(blocks.unwrap_or_else(|| vec![ContentBlock::text(&text)]));
    result.is_error = Some(code.is_some() && pending.is_none());
    result.meta.get_or_insert_default().insert(GOVERNANCE_KEY.into(), facts.clone());

    // Some clients show a model the structured content alone, so it has to say everything.
    let mut structured = facts;
    let returned = if is_tool_result { body["structuredContent"].take() } else { body };
    if returned.is_null() || code.is_some() {
        structured["message"] = text.into();
    } else {
        structured["result"] = returned;
    }
    if let Some(fields) = structured.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    result.structured_content = Some(structured);
    result
}

fn governance_facts(operation: Option<&Operation>, code: Option<&str>) -> Value {
    let Some(operation) = operation else { return json!({ "code": code }) };
    let approval_id = operation.approval.as_ref().map(|_| operation.intent.approval_id());
    json!({
        "operationId": operation.intent.id,
        "status": operation.status,
        "approvalId": approval_id,
        "code": code,
    })
}

/// The content of another server's result, or `None` if it is not a list of blocks.
fn content_blocks(tool_result: &Value) -> Option<Vec<ContentBlock>> {
    serde_json::from_str(&tool_result["content"].to_string()).ok()
}
