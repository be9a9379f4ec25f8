//! The WebSocket hook, which judges each message that a sandbox sends. The upgrade has had its own
//! decision, as a request.

use talon_proto::web_socket_message::Payload;
use talon_proto::web_socket_message_result::Replacement;
use talon_proto::web_socket_session_event::Event;
use talon_proto::web_socket_session_event_result::Result as EventResult;
use talon_proto::{
    Decision, HttpRequestEvaluation, WebSocketMessage, WebSocketMessageResult, WebSocketPreflight,
    WebSocketPreflightAction, WebSocketPreflightDecision, WebSocketSessionEvent,
    WebSocketSessionEventResult,
};
use talon_runtime::Socket;

use super::hook_stream::HookStream;
use super::middleware::Middleware;
use super::{request, result};

type SocketEvents = HookStream<WebSocketSessionEvent, WebSocketSessionEventResult>;

/// Answers the events of one WebSocket, from its preflight to its end.
pub(super) async fn govern(
    middleware: Middleware,
    mut stream: SocketEvents,
    authorization: Option<String>,
) {
    let first = stream.first().await.and_then(|first| first.event);
    if let Some(code) = stream.refusal() {
        return stream.answer(preflight_result(WebSocketPreflightAction::Deny, code)).await;
    }
    let Some(Event::Preflight(preflight)) = first else {
        return stream.fail_as_out_of_order().await;
    };
    let WebSocketPreflight { phase, context, target, middleware_name, .. } = *preflight;
    let evaluation =
        HttpRequestEvaluation { phase, context, target, middleware_name, ..Default::default() };
    let upgrade = request::delegated(evaluation, authorization, &middleware.settings);
    match middleware.talon.calls().open_socket(upgrade).await {
        Ok(socket) => {
            stream.answer(preflight_result(WebSocketPreflightAction::Inspect, "")).await;
            judge_messages(socket, stream).await;
        }
        Err(undecided) => {
            stream.answer(preflight_result(WebSocketPreflightAction::Deny, undecided.code())).await;
        }
    }
}

async fn judge_messages(mut socket: Socket, mut stream: SocketEvents) {
    loop {
        match stream.next().await.and_then(|next| next.event) {
            Some(Event::Message(message)) => {
                let judged = judge_message(&mut socket, message).await;
                stream.answer(message_result(judged)).await;
            }
            Some(Event::SessionStart(_)) => {}
            Some(Event::Preflight(_)) => return stream.fail_as_out_of_order().await,
            None if let Some(denial) = denial_by_admission(&stream) => {
                return stream.answer(message_result(denial)).await;
            }
            Some(Event::SessionEnd(_)) | None => return,
        }
    }
}

async fn judge_message(socket: &mut Socket, message: WebSocketMessage) -> WebSocketMessageResult {
    // OpenShell v0.1.3 sends no binary message. One that came would be read as the same JSON.
    let is_binary = matches!(message.payload, Some(Payload::Binary(_)));
    let body = match message.payload {
        Some(Payload::Binary(bytes)) => bytes,
        Some(Payload::Text(text)) => text.into_bytes(),
        None => Vec::new(),
    };
    let judged = result::of_answer(socket.judge(body.into()).await);
    let replacement = if !judged.has_body {
        None
    } else if is_binary {
        Some(Replacement::Binary(judged.body))
    } else {
        Some(Replacement::Text(String::from_utf8_lossy(&judged.body).into()))
    };
    WebSocketMessageResult {
        sequence: message.sequence,
        decision: judged.decision,
        replacement,
        reason: judged.reason,
        reason_code: judged.reason_code,
        findings: judged.findings,
        metadata: judged.metadata,
    }
}

fn preflight_result(
    action: WebSocketPreflightAction,
    reason_code: &str,
) -> WebSocketSessionEventResult {
    let decision = WebSocketPreflightDecision {
        action: action.into(),
        reason_code: reason_code.into(),
        ..Default::default()
    };
    WebSocketSessionEventResult { result: Some(EventResult::PreflightDecision(decision)) }
}

fn message_result(result: WebSocketMessageResult) -> WebSocketSessionEventResult {
    WebSocketSessionEventResult { result: Some(EventResult::MessageResult(result)) }
}

/// The denial of the latest message, if admission has refused it.
fn denial_by_admission(stream: &SocketEvents) -> Option<WebSocketMessageResult> {
    Some(WebSocketMessageResult {
        sequence: sequence_at(stream.refused_start()?)?,
        decision: Decision::Deny.into(),
        reason_code: stream.refusal()?.into(),
        ..Default::default()
    })
}

/// Reads a message's number from the start of its encoded event. Encoders write fields in order, so the
/// number comes before the payload.
fn sequence_at(start: &[u8]) -> Option<u64> {
    const MESSAGE_KEY: u8 = 0x1A;
    const SEQUENCE_KEY: u8 = 0x08;
    let mut rest = start.strip_prefix(&[MESSAGE_KEY])?;
    let _message_length = prost::decode_length_delimiter(&mut rest).ok()?;
    // A number is encoded as a length is.
    let sequence = prost::decode_length_delimiter(rest.strip_prefix(&[SEQUENCE_KEY])?).ok()?;
    sequence.try_into().ok()
}
