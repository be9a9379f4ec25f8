//! Dispatches an attempt to a tool of an MCP server, in the session that is kept for its caller. The call is
//! sent only after the tool's schema has been found unchanged.

use std::collections::BTreeSet;

use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock};
use serde_json::{Value, json};
use talon_config::InputSchema;
use talon_domain::action::{AttemptStatus, Intent, McpTarget, Outcome};
use tokio::time::timeout;

use super::dispatch::{Claimed, Dispatcher, Unscreened};
use super::mcp_outcome::{ToolAnswer, observed, read_answer, unproven};
use super::media::Media;
use super::reply::{
    Dispatched, KeptBody, Reply, room_for, take_room_for_media, text_of_tool_result,
};
use crate::admission::lease::Lease;
use crate::destinations::mcp::pool::ListedSession;
use crate::destinations::mcp::session::{Delivery, NotDelivered};
use crate::destinations::mcp::unavailable::McpUnavailable;
use crate::destinations::mcp::upstream::Upstream;
use crate::destinations::service::SentSecrets;

const IDEMPOTENCY_KEY: &str = "io.dativo.talon/idempotencyKey";
const SOURCE_UNAVAILABLE: &str = "source_unavailable";

/// What has come of one try at sending a call.
enum SendResult {
    Answered(Box<ToolAnswer>, SentSecrets),
    /// The server did not know the session, and so has run nothing.
    SessionForgotten,
    Unanswered(Outcome),
}

impl Dispatcher {
    pub(super) async fn call_mcp(
        &self,
        claimed: &Claimed,
        target: &McpTarget,
        pinned_schema: &str,
        memory: &mut Lease,
    ) -> Dispatched {
        let mut tried = self.try_call(claimed, target, pinned_schema).await;
        if matches!(tried, SendResult::SessionForgotten) {
            tried = self.try_call(claimed, target, pinned_schema).await;
        }
        let (ToolAnswer { outcome, result }, secrets) = match tried {
            SendResult::Answered(answer, secrets) => (*answer, secrets),
            SendResult::SessionForgotten => {
                return Outcome::not_dispatched(SOURCE_UNAVAILABLE).into();
            }
            SendResult::Unanswered(outcome) => return outcome.into(),
        };
        let Some(result) = result else { return outcome.into() };
        let (KeptBody { bytes, truncated }, media) = keep_what_fits(result, memory);
        let reply = Reply {
            http_status: 200,
            content_type: "application/json".into(),
            body: None,
            truncated,
            is_tool_result: true,
        };
        self.screen(claimed, memory.share(), Unscreened { outcome, reply, bytes, media, secrets })
            .await
    }

    async fn try_call(
        &self,
        claimed: &Claimed,
        target: &McpTarget,
        pinned_schema: &str,
    ) -> SendResult {
        let listed = match self.checked_session(claimed, target, pinned_schema).await {
            Ok(listed) => listed,
            Err(outcome) => return SendResult::Unanswered(outcome),
        };
        if !claimed.ends_in_time(target.timeout) {
            return SendResult::Unanswered(Outcome::not_dispatched("dispatch_too_late"));
        }
        let outcome =
            match timeout(target.timeout, listed.call_once(request_for(claimed, target))).await {
                Ok(Delivery::Answered { answer, was_refused_input }) => {
                    let answer = read_answer(target, *answer, was_refused_input);
                    return SendResult::Answered(Box::new(answer), listed.secrets);
                }
                Ok(Delivery::NotDelivered(NotDelivered::SessionForgotten)) => {
                    listed.discard().await;
                    return SendResult::SessionForgotten;
                }
                Ok(Delivery::NotDelivered(NotDelivered::NotConnected(error))) => {
                    claimed.not_connected(SOURCE_UNAVAILABLE, &error)
                }
                Ok(Delivery::NotDelivered(NotDelivered::Unauthorized)) => {
                    observed(AttemptStatus::Failed, "credential_refused")
                }
                Ok(Delivery::AnswerTooLarge) => unproven(target, "mcp_result_too_large"),
                Ok(Delivery::Lost) => unproven(target, "dispatch_response_lost"),
                Err(_) => unproven(target, "dispatch_timeout_after_send"),
            };
        SendResult::Unanswered(outcome)
    }

    /// Gives the caller's session if the tool there takes the arguments that were pinned. Its wording does
    /// not matter to a call. An error is the outcome of an attempt that has sent nothing.
    async fn checked_session(
        &self,
        claimed: &Claimed,
        target: &McpTarget,
        pinned_schema: &str,
    ) -> Result<ListedSession, Outcome> {
        let Intent { owner, action, session, .. } = &claimed.intent;
        let upstream = Upstream::of(&claimed.active, owner, Some(action), target);
        let listed = self.sessions.list(&upstream, session.as_ref(), target.timeout).await;
        let listed = listed.map_err(|why| match why {
            McpUnavailable::NotConnected(error) => {
                claimed.not_connected(SOURCE_UNAVAILABLE, &error)
            }
            McpUnavailable::SecretMissing(_) => Outcome::not_dispatched("secret_unavailable"),
            McpUnavailable::NoToken(_) => Outcome::not_dispatched("token_unavailable"),
            McpUnavailable::TooManySessions => Outcome::not_dispatched("source_busy"),
            _ => Outcome::not_dispatched(SOURCE_UNAVAILABLE),
        })?;
        let has_pinned_shape = |schema: &str| {
            schema == pinned_schema
                || InputSchema::without_annotations(schema)
                    == InputSchema::without_annotations(pinned_schema)
        };
        if !listed.tools.pin(&target.tool).is_ok_and(|pin| has_pinned_shape(&pin.schema)) {
            self.pins.refresh_some(Some(&BTreeSet::from([upstream]))).await;
            return Err(Outcome::not_dispatched("source_schema_changed"));
        }
        Ok(listed)
    }
}

fn request_for(claimed: &Claimed, target: &McpTarget) -> CallToolRequestParams {
    let mut call = CallToolRequestParams::new(target.tool.to_string());
    call.arguments = claimed.arguments.value().as_object().cloned();
    let meta = call.meta.get_or_insert_default();
    meta.insert(IDEMPOTENCY_KEY.into(), claimed.intent.idempotency_key().into());
    call
}

/// A result that is too large keeps the start of its text, and is still JSON.
fn keep_what_fits(result: CallToolResult, memory: &mut Lease) -> (KeptBody, Media) {
    let mut result =
        json!({ "content": result.content, "structuredContent": result.structured_content });
    let media = Media::take_from(&mut result);
    let without_media = result.to_string();
    let room = room_for(without_media.len(), memory);
    if without_media.len() <= room && take_room_for_media(media.bytes(), memory) {
        return (KeptBody { bytes: without_media.into(), truncated: false }, media);
    }
    (start_of_text(&result, room), Media::default())
}

fn start_of_text(result: &Value, room: usize) -> KeptBody {
    let text = text_of_tool_result(result);
    let start = &text[..text.floor_char_boundary(room)];
    let shortened = json!({ "content": [ContentBlock::text(start)] });
    KeptBody { bytes: shortened.to_string().into(), truncated: true }
}
