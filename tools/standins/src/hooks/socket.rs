//! The WebSocket hook, which is the same beside both versions of the HTTP hooks.

use anyhow::{Context, Result, bail, ensure};
use talon_proto::supervisor_middleware_client::SupervisorMiddlewareClient;
use talon_proto::web_socket_session_event::Event as SocketEvent;
use talon_proto::web_socket_session_event_result::Result as SocketAnswer;
use talon_proto::*;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

use crate::contract::{is_reason_code, with_token};

/// An open WebSocket whose outgoing text messages Talon inspects.
pub struct SocketStage {
    events: mpsc::UnboundedSender<WebSocketSessionEvent>,
    results: Streaming<WebSocketSessionEventResult>,
    sequence: u64,
}

impl SocketStage {
    /// Opens the hook's stream and shows Talon the upgrade. The inner `Err` is a denial's reason code.
    pub(crate) async fn open(
        mut client: SupervisorMiddlewareClient<Channel>,
        upgrade: HttpRequestEvaluation,
        token: Option<&str>,
    ) -> Result<Result<Self, String>> {
        let HttpRequestEvaluation { phase, context, target, middleware_name, .. } = upgrade;
        let session_id = crate::random_id();
        let preflight = WebSocketPreflight {
            session_id,
            phase,
            context,
            target,
            middleware_name,
            ..Default::default()
        };
        let (events, sent) = mpsc::unbounded_channel();
        let request = with_token(UnboundedReceiverStream::new(sent), token);
        let results = client.evaluate_web_socket_session(request).await?.into_inner();
        let mut stage = Self { events, results, sequence: 0 };
        let SocketAnswer::PreflightDecision(decision) =
            stage.ask(SocketEvent::Preflight(preflight.into())).await?
        else {
            bail!("the preflight got another kind of result")
        };
        let start = SocketEvent::SessionStart(Default::default());
        // Talon may have closed the stream after a denial, and this event gets no answer anyway.
        stage.events.send(WebSocketSessionEvent { event: Some(start) }).ok();
        match decision.action() {
            WebSocketPreflightAction::Inspect => Ok(Ok(stage)),
            WebSocketPreflightAction::Deny => Ok(Err(decision.reason_code)),
            other => bail!("with {other:?}, messages would flow unseen"),
        }
    }

    async fn ask(&mut self, event: SocketEvent) -> Result<SocketAnswer> {
        self.events.send(WebSocketSessionEvent { event: Some(event) })?;
        self.results
            .message()
            .await?
            .and_then(|message| message.result)
            .context("the stream closed")
    }

    /// Returns the text that goes on to the provider. The inner `Err` holds the reason code with
    /// which the socket closes, and the outer one is a failure of the stage.
    pub async fn send(&mut self, text: &str) -> Result<Result<String, String>> {
        // Binary messages take numbers too, and are never shown.
        self.sequence += 2;
        let payload = Some(web_socket_message::Payload::Text(text.into()));
        let message = WebSocketMessage { sequence: self.sequence, payload };
        let SocketAnswer::MessageResult(result) = self.ask(SocketEvent::Message(message)).await?
        else {
            bail!("a message got another kind of result")
        };
        ensure!(
            result.sequence == self.sequence && is_reason_code(&result.reason_code),
            "the result is invalid"
        );
        match (result.decision(), result.replacement) {
            (Decision::Deny, _) => Ok(Err(result.reason_code)),
            (Decision::Allow, None) => Ok(Ok(text.into())),
            (Decision::Allow, Some(web_socket_message_result::Replacement::Text(text))) => {
                Ok(Ok(text))
            }
            other => bail!("{other:?} fails the stage"),
        }
    }
}
