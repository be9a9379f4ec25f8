//! The WebSocket hook. The upgrade has had its own decision, as a request.

use talon_proto::web_socket_message::Payload;
use talon_proto::web_socket_message_result::Replacement;
use talon_proto::web_socket_session_event::Event;
use talon_proto::web_socket_session_event_result::Result as Answer;
use talon_proto::*;
use talon_runtime::Undecided;

use super::evaluation;
use super::lockstep::Lockstep;
use super::service::Middleware;

type Session = Lockstep<WebSocketSessionEvent, WebSocketSessionEventResult>;

/// `refusal` is a reason code.
fn preflight_result(refusal: Option<&str>) -> WebSocketSessionEventResult {
    let action = match refusal {
        None => WebSocketPreflightAction::Inspect,
        Some(_) => WebSocketPreflightAction::Deny,
    };
    let reason_code = refusal.unwrap_or_default().into();
    let decision =
        WebSocketPreflightDecision { action: action.into(), reason_code, ..Default::default() };
    WebSocketSessionEventResult { result: Some(Answer::PreflightDecision(decision)) }
}

/// The denial of the latest message, if admission has refused it.
fn refused_message(stream: &Session) -> Option<WebSocketSessionEventResult> {
    let result = WebSocketMessageResult {
        sequence: sequence_at(stream.refused_start()?)?,
        decision: Decision::Deny.into(),
        reason_code: stream.refusal()?.into(),
        ..Default::default()
    };
    Some(WebSocketSessionEventResult { result: Some(Answer::MessageResult(result)) })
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

impl Middleware {
    pub(super) async fn converse(self, mut stream: Session, authorization: Option<String>) {
        let first = stream.first().await.and_then(|first| first.event);
        if let Some(code) = stream.refusal() {
            return stream.answer(preflight_result(Some(code))).await;
        }
        let Some(Event::Preflight(preflight)) = first else {
            return stream.out_of_order().await;
        };
        let WebSocketPreflight { phase, context, target, middleware_name, .. } = *preflight;
        let asked =
            HttpRequestEvaluation { phase, context, target, middleware_name, ..Default::default() };
        let opened =
            self.talon.open_socket(evaluation::request(asked, authorization, &self.settings)).await;
        stream.answer(preflight_result(opened.as_ref().err().map(Undecided::code))).await;
        let Ok(mut socket) = opened else { return };
        loop {
            let message = match stream.next().await.and_then(|it| it.event) {
                Some(Event::Message(message)) => message,
                Some(Event::SessionStart(_)) => continue,
                Some(Event::Preflight(_)) => return stream.out_of_order().await,
                None if let Some(denial) = refused_message(&stream) => {
                    return stream.answer(denial).await;
                }
                Some(Event::SessionEnd(_)) | None => return,
            };
            // OpenShell v0.1.3 sends no binary message. One that came would be read as the same JSON.
            let (body, is_text) = match message.payload {
                Some(Payload::Binary(bytes)) => (bytes, false),
                Some(Payload::Text(text)) => (text.into_bytes(), true),
                None => (Vec::new(), true),
            };
            let HttpRequestResult {
                decision,
                has_body,
                body,
                reason,
                reason_code,
                findings,
                metadata,
                ..
            } = evaluation::result(socket.judge(body.into()).await);
            let replacement = has_body.then(|| match is_text {
                true => Replacement::Text(String::from_utf8_lossy(&body).into()),
                false => Replacement::Binary(body),
            });
            let sequence = message.sequence;
            let result = WebSocketMessageResult {
                sequence,
                decision,
                replacement,
                reason,
                reason_code,
                findings,
                metadata,
            };
            stream
                .answer(WebSocketSessionEventResult { result: Some(Answer::MessageResult(result)) })
                .await;
        }
    }
}
