//! The WebSocket hook. The upgrade has had its own decision, as a request.

use talon_proto::web_socket_message::Payload;
use talon_proto::web_socket_message_result::Replacement;
use talon_proto::web_socket_session_event::Event;
use talon_proto::web_socket_session_event_result::Result as Answer;
use talon_proto::*;

use super::evaluation;
use super::lockstep::Lockstep;
use super::service::Middleware;

type Session = Lockstep<WebSocketSessionEvent, WebSocketSessionEventResult>;

impl Middleware {
    pub(super) async fn converse(self, mut stream: Session, authorization: Option<String>) {
        let Some(Event::Preflight(preflight)) = stream.first().await.and_then(|it| it.event) else {
            return stream.out_of_order().await;
        };
        let WebSocketPreflight { phase, context, target, middleware_name, .. } = *preflight;
        let asked =
            HttpRequestEvaluation { phase, context, target, middleware_name, ..Default::default() };
        let opened =
            self.talon.open_socket(evaluation::request(asked, authorization, &self.settings)).await;
        let (action, reason_code) = match &opened {
            Ok(_) => (WebSocketPreflightAction::Inspect.into(), String::new()),
            Err(undecided) => (WebSocketPreflightAction::Deny.into(), undecided.code().into()),
        };
        let decision = WebSocketPreflightDecision { action, reason_code, ..Default::default() };
        stream
            .answer(WebSocketSessionEventResult {
                result: Some(Answer::PreflightDecision(decision)),
            })
            .await;
        let Ok(mut socket) = opened else { return };
        loop {
            let message = match stream.next().await.and_then(|it| it.event) {
                Some(Event::Message(message)) => message,
                Some(Event::SessionStart(_)) => continue,
                Some(Event::Preflight(_)) => return stream.out_of_order().await,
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
