//! Dispatches an attempt to a tool of an MCP server. Each attempt has a connection of its own, and sends
//! its one call only after the tool's schema has been found unchanged.

use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock};
use serde_json::json;
use talon_domain::action::{AttemptStatus, McpTarget, Outcome, Provenance};
use tokio::time::timeout;

use super::dispatch::{Claimed, Dispatcher, Unscreened};
use super::reply::{Dispatched, KeptBody, Reply, room_for, text_of_tool_result};
use crate::admission::lease::Lease;
use crate::destinations::mcp::{McpSession, McpUnavailable};

const IDEMPOTENCY_KEY: &str = "io.dativo.talon/idempotencyKey";
const SOURCE_UNAVAILABLE: &str = "source_unavailable";

/// A server's whole answer to a call.
struct ToolAnswer {
    outcome: Outcome,
    result: CallToolResult,
}

impl Dispatcher {
    pub(super) async fn call_mcp(
        &self,
        claimed: &Claimed,
        target: &McpTarget,
        pinned_schema: &str,
        memory: &mut Lease,
    ) -> Dispatched {
        let credential = self.destinations.credential(target.auth.as_ref(), &claimed.intent.owner);
        let Ok(credential) = credential.await else {
            return Outcome::not_dispatched("secret_unavailable").into();
        };
        let url = claimed.url_with_query(&target.url);
        let session = match self.destinations.connect_mcp(url, target, credential.as_ref()).await {
            Ok(session) => session,
            Err(McpUnavailable::NotConnected(error)) => {
                return claimed.not_connected(SOURCE_UNAVAILABLE, &error).into();
            }
            Err(McpUnavailable::Unusable(_)) => {
                return Outcome::not_dispatched(SOURCE_UNAVAILABLE).into();
            }
        };
        if !session.tools.pin(&target.tool).is_ok_and(|pin| pin.schema == pinned_schema) {
            self.pins.refresh().await;
            return Outcome::not_dispatched("source_schema_changed").into();
        }
        if !claimed.ends_in_time(target.timeout) {
            return Outcome::not_dispatched("dispatch_too_late").into();
        }
        let ToolAnswer { outcome, result } = match call_once(&session, claimed, target).await {
            Ok(answer) => answer,
            Err(code) => return unproven(target, code).into(),
        };
        let KeptBody { bytes, truncated } = keep_start(result, memory);
        let reply = Reply {
            http_status: 200,
            content_type: "application/json".into(),
            body: None,
            truncated,
            is_tool_result: true,
        };
        let outcome = Outcome { http_status: Some(200), ..outcome };
        self.screen(claimed, memory.share(), Unscreened { outcome, reply, bytes, credential }).await
    }
}

/// An error is the code of a call that has left, and has no whole answer.
async fn call_once(
    session: &McpSession,
    claimed: &Claimed,
    target: &McpTarget,
) -> Result<ToolAnswer, &'static str> {
    let mut call = CallToolRequestParams::new(target.tool.to_string());
    call.arguments = claimed.arguments.value().as_object().cloned();
    let meta = call.meta.get_or_insert_default();
    meta.insert(IDEMPOTENCY_KEY.into(), claimed.intent.idempotency_key().into());
    let answered = timeout(target.timeout, session.server.call_tool_once(call)).await;
    match answered.or(Err("dispatch_timeout_after_send"))? {
        Ok(CallToolResponse::Complete(result)) if result.is_error == Some(true) => {
            Ok(ToolAnswer { outcome: unproven(target, "mcp_tool_error"), result })
        }
        Ok(CallToolResponse::Complete(result)) => {
            let outcome = Outcome {
                status: AttemptStatus::Succeeded,
                provenance: Provenance::Observed,
                ..Outcome::unknown("mcp_result")
            };
            Ok(ToolAnswer { outcome, result })
        }
        Err(ServiceError::McpError(error)) => {
            let result = CallToolResult::error(vec![ContentBlock::text(error.message)]);
            Ok(ToolAnswer { outcome: unproven(target, "mcp_protocol_error"), result })
        }
        Ok(_) => Err("mcp_result_incomplete"),
        Err(_) => Err("dispatch_response_lost"),
    }
}

/// Whatever a server says after the call has left, only the operator can say that it had no effect.
fn unproven(target: &McpTarget, code: &str) -> Outcome {
    let status = if target.read_only { AttemptStatus::Failed } else { AttemptStatus::Unknown };
    Outcome { status, ..Outcome::unknown(code) }
}

/// A result that is too large keeps the start of its text, and is still JSON.
fn keep_start(
    CallToolResult { content, structured_content, .. }: CallToolResult,
    memory: &mut Lease,
) -> KeptBody {
    let result = json!({ "content": content, "structuredContent": structured_content });
    let whole = result.to_string();
    let room = room_for(whole.len(), memory);
    if whole.len() <= room {
        return KeptBody { bytes: whole.into(), truncated: false };
    }
    let text = text_of_tool_result(&result);
    let start = &text[..text.floor_char_boundary(room)];
    let shortened = json!({ "content": [ContentBlock::text(start)] });
    KeptBody { bytes: shortened.to_string().into(), truncated: true }
}
