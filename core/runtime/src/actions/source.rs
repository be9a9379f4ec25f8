//! Talks to an MCP server that is a source of actions. Each attempt has a connection of its own,
//! and sends its one call only after the tool's schema has been found unchanged.

use std::collections::BTreeMap;
use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ProtocolVersion, Tool,
};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceError};
use serde_json::{Value, json};
use talon_config::InputSchema;
use talon_domain::{AttemptStatus, McpTarget, Outcome, Provenance, ToolName};
use tokio::time::timeout;

use super::Reply;
use super::attempt::Claimed;
use super::dispatch::{Key, Unscreened, room_for};
use crate::{Lease, Talon};

const MESSAGE_BYTES_MAX: usize = 16 * 1024 * 1024;
const PAGES_MAX: usize = 32;
const DESCRIPTION_BYTES_MAX: usize = 4096;

/// A server's tools by name.
pub(super) struct Listing(BTreeMap<String, Tool>);

#[derive(Default, PartialEq)]
pub(super) struct Pin {
    pub(super) schema: String,
    pub(super) description: String,
}

impl Listing {
    pub(super) fn pin(&self, name: &ToolName) -> Result<Pin, String> {
        let tool = self
            .0
            .get(name.as_str())
            .ok_or_else(|| format!("its server has no tool named {name}"))?;
        let schema = InputSchema::pin(tool.schema_as_json_value());
        let schema = schema.map_err(|why| format!("its server's schema cannot be used: {why}"))?;
        let description = tool.description.as_deref().unwrap_or_default();
        Ok(Pin {
            schema,
            description: description[..description.floor_char_boundary(DESCRIPTION_BYTES_MAX)]
                .into(),
        })
    }
}

impl Talon {
    /// An error holds none of the library's words, which would quote the URL or the server.
    pub(super) async fn open_source(
        &self,
        url: String,
        target: &McpTarget,
        key: Option<&Key>,
    ) -> Result<(RunningService<RoleClient, ()>, Listing), &'static str> {
        let client =
            self.once_only.client(&url).or(Err("this machine has no root certificates"))?.clone();
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        config.custom_headers.extend(key.map(|it| it.header.clone()));
        (config.max_json_response_size, config.max_sse_event_size) =
            (MESSAGE_BYTES_MAX, MESSAGE_BYTES_MAX);
        // That would send a call a second time.
        config.reinit_on_expired_session = false;
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
        };
        let open = async {
            let server = ()
                .serve_with_lifecycle(
                    StreamableHttpClientTransport::with_client(client, config),
                    lifecycle,
                )
                .await;
            let server = server.map_err(|error| match error.is_authorization_required() {
                true => "its server refuses Talon's credential",
                false => "its server cannot be reached, or does not speak MCP there",
            })?;
            let tools = server
                .list_all_tools_with_max_pages(PAGES_MAX)
                .await
                .or(Err("its server does not list its tools"))?;
            Ok((
                server,
                Listing(tools.items.into_iter().map(|it| (it.name.to_string(), it)).collect()),
            ))
        };
        timeout(target.timeout, open).await.or(Err("its server did not answer in time"))?
    }

    pub(super) async fn call_source(
        self: &Arc<Self>,
        claimed: &Claimed,
        target: &McpTarget,
        pinned: &str,
        memory: &mut Lease,
    ) -> (Outcome, Option<Reply>) {
        let Claimed { intent, arguments, active, .. } = claimed;
        let key = match self.key(target.auth.as_ref(), &intent.owner).await {
            Ok(key) => key,
            Err(code) => return (Outcome::not_dispatched(code), None),
        };
        let url = active.with_query(&target.url, &intent.owner, &intent.action);
        let Ok((server, listing)) = self.open_source(url, target, key.as_ref()).await else {
            return (Outcome::not_dispatched("source_unavailable"), None);
        };
        if !listing.pin(&target.tool).is_ok_and(|it| it.schema == pinned) {
            self.refresh_pins().await;
            return (Outcome::not_dispatched("source_schema_changed"), None);
        }
        if !claimed.ends_in_time(target.timeout) {
            return (Outcome::not_dispatched("dispatch_too_late"), None);
        }
        let mut call = CallToolRequestParams::new(target.tool.to_string());
        call.arguments = arguments.value().as_object().cloned();
        call.meta
            .get_or_insert_default()
            .insert("io.dativo.talon/idempotencyKey".into(), intent.idempotency_key().into());
        // Whatever a server says after the call has left, only the operator can say that it had no effect.
        let status = if target.read_only { AttemptStatus::Failed } else { AttemptStatus::Unknown };
        let unproven = |code| Outcome { status, ..Outcome::unknown(code) };
        let (outcome, result) = match timeout(target.timeout, server.call_tool_once(call)).await {
            Ok(Ok(CallToolResponse::Complete(it))) if it.is_error == Some(true) => {
                (unproven("mcp_tool_error"), it)
            }
            Ok(Ok(CallToolResponse::Complete(it))) => {
                let (status, provenance) = (AttemptStatus::Succeeded, Provenance::Observed);
                (Outcome { status, provenance, ..Outcome::unknown("mcp_result") }, it)
            }
            Ok(Err(ServiceError::McpError(it))) => (
                unproven("mcp_protocol_error"),
                CallToolResult::error(vec![ContentBlock::text(it.message)]),
            ),
            Ok(Ok(_)) => return (unproven("mcp_result_incomplete"), None),
            Ok(Err(_)) => return (unproven("dispatch_response_lost"), None),
            Err(_) => return (unproven("dispatch_timeout_after_send"), None),
        };
        let (body, truncated) = bounded(result, memory);
        let reply = Reply {
            http_status: 200,
            content_type: "application/json".into(),
            body: None,
            truncated,
            is_tool_result: true,
        };
        let outcome = Outcome { http_status: Some(200), ..outcome };
        let unscreened = Unscreened { outcome, reply, bytes: body.into() };
        self.screen(claimed, key, memory.share(), unscreened).await
    }
}

/// A result that is too large keeps the start of its text.
fn bounded(
    CallToolResult { content, structured_content, .. }: CallToolResult,
    memory: &mut Lease,
) -> (String, bool) {
    let result = json!({ "content": content, "structuredContent": structured_content });
    let whole = result.to_string();
    let room = room_for(whole.len(), memory);
    if whole.len() <= room {
        return (whole, false);
    }
    let text = text_of(&result);
    let start = &text[..text.floor_char_boundary(room)];
    (json!({ "content": [ContentBlock::text(start)] }).to_string(), true)
}

pub(super) fn text_of(result: &Value) -> String {
    let blocks = result["content"].as_array().into_iter().flatten();
    let texts: Vec<_> = blocks
        .map(|it| {
            it["text"]
                .as_str()
                .or(it["resource"]["text"].as_str())
                .unwrap_or("[content that is not text]")
        })
        .collect();
    match &result["structuredContent"] {
        structured if texts.is_empty() && !structured.is_null() => structured.to_string(),
        _ => texts.join("\n"),
    }
}
