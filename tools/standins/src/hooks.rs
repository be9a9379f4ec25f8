//! The supervisor's side of the response and WebSocket hooks, which holds each result to the contract.

use anyhow::{Context, Result, bail, ensure};
use talon_proto::http_response_body_result::Action as UnitAction;
use talon_proto::http_response_event::Event;
use talon_proto::http_response_event_result::Result as Answer;
use talon_proto::http_response_pre_return_client::HttpResponsePreReturnClient;
use talon_proto::http_response_preflight_result::Action as HeadAction;
use talon_proto::supervisor_middleware_client::SupervisorMiddlewareClient;
use talon_proto::web_socket_session_event::Event as SocketEvent;
use talon_proto::web_socket_session_event_result::Result as SocketAnswer;
use talon_proto::{HttpResponseBodyMode as Mode, MiddlewareSessionEndReason as End, *};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

use crate::contract::{MESSAGE_BYTES_MAX, is_reason_code, with_token};

const UNIT_BYTES_MAX: usize = 64 * 1024;

/// What a sandbox gets of a response.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Delivery {
    /// The bytes that Talon passed or put in their place.
    pub body: Vec<u8>,
    /// The reason code, if Talon blocked the response. If some of the body came first, the
    /// connection was cut.
    pub blocked: Option<String>,
}

/// One response on its way through the hook. An error from a method is a failure of the stage.
pub struct ResponseStage {
    events: mpsc::UnboundedSender<HttpResponseEvent>,
    results: Streaming<HttpResponseEventResult>,
    /// How Talon is shown the body. It is `None` once Talon takes no further part.
    pub mode: Option<Mode>,
    sequence: u64,
    limit_bytes: usize,
    /// The body so far, while Talon waits to see all of it.
    held: Vec<u8>,
    /// What the sandbox has been given so far.
    pub delivery: Delivery,
}

/// Returns the ways in which the contract lets a middleware see the body of this response.
fn permitted_modes(preflight: &HttpResponsePreflight) -> Vec<Mode> {
    let header = |name| {
        let found = preflight.headers.iter().find(|header| header.name == name);
        found.map_or("", |header| &header.value)
    };
    let has_only_a_head = preflight.target.as_ref().is_some_and(|target| target.method == "HEAD")
        || matches!(preflight.status_code, 204 | 206 | 304)
        || header("cache-control").contains("no-transform")
        || !matches!(header("content-encoding"), "" | "identity");
    let cannot_be_held = header("content-type").starts_with("text/event-stream")
        || header("content-length")
            .parse()
            .is_ok_and(|bytes: u64| bytes > preflight.max_payload_bytes);
    if has_only_a_head {
        vec![Mode::HeadersOnly]
    } else if cannot_be_held {
        vec![Mode::HeadersOnly, Mode::StreamBytes]
    } else {
        vec![Mode::HeadersOnly, Mode::StreamBytes, Mode::WholeBodyBytes]
    }
}

impl ResponseStage {
    /// Opens the hook's stream, offers the modes that the response permits, and takes Talon's choice.
    pub(crate) async fn begin(
        channel: Channel,
        mut preflight: HttpResponsePreflight,
        token: Option<&str>,
    ) -> Result<Self> {
        let modes = permitted_modes(&preflight);
        preflight.permitted_body_modes = modes.iter().map(|mode| (*mode).into()).collect();
        let (events, sent) = mpsc::unbounded_channel();
        let mut client =
            HttpResponsePreReturnClient::new(channel).max_decoding_message_size(MESSAGE_BYTES_MAX);
        let results = client
            .evaluate(with_token(UnboundedReceiverStream::new(sent), token))
            .await?
            .into_inner();
        let mut stage = Self {
            events,
            results,
            mode: None,
            sequence: 0,
            limit_bytes: preflight.max_payload_bytes as usize,
            held: Vec::new(),
            delivery: Delivery::default(),
        };
        let Answer::PreflightResult(result) = stage.ask(Event::Preflight(preflight.into())).await?
        else {
            bail!("the preflight got another kind of result")
        };
        ensure!(is_reason_code(&result.reason_code), "the reason code is invalid");
        match result.action.context("the result has no action")? {
            HeadAction::Skip(_) => stage.end(End::StageSkipped),
            HeadAction::BlockDelivery(_) => stage.block(result.reason_code),
            HeadAction::Inspect(inspect) => {
                let mode = inspect.body_mode();
                ensure!(modes.contains(&mode), "that mode is not permitted");
                if mode != Mode::HeadersOnly {
                    stage.mode = Some(mode);
                }
            }
        }
        Ok(stage)
    }

    async fn ask(&mut self, event: Event) -> Result<Answer> {
        self.events.send(HttpResponseEvent { event: Some(event) })?;
        self.results
            .message()
            .await?
            .and_then(|message| message.result)
            .context("the stream closed")
    }

    /// Tells Talon that the response has ended. Later bytes are not shown to it.
    pub fn end(&mut self, reason: End) {
        let end = Event::SessionEnd(MiddlewareSessionEnd { reason: reason.into() });
        // If Talon has closed the stream, there is no one left to tell.
        self.events.send(HttpResponseEvent { event: Some(end) }).ok();
        self.mode = None;
    }

    fn block(&mut self, code: String) {
        self.delivery.blocked = Some(code);
        self.end(End::MiddlewareDenial);
    }

    /// Shows Talon one unit of the body, and delivers what it answers.
    async fn unit(&mut self, bytes: Vec<u8>, end_of_stream: bool) -> Result<()> {
        self.sequence += 1;
        let payload = Some(http_response_body_unit::Payload::Data(bytes.clone()));
        let unit = HttpResponseBodyUnit { sequence: self.sequence, payload, end_of_stream };
        let Answer::BodyResult(result) = self.ask(Event::Body(unit)).await? else {
            bail!("a unit got another kind of result")
        };
        ensure!(
            result.sequence == self.sequence && is_reason_code(&result.reason_code),
            "the result is invalid"
        );
        match result.action.context("the result has no action")? {
            UnitAction::PassThrough(_) => self.delivery.body.extend(bytes),
            UnitAction::BlockDelivery(_) => self.block(result.reason_code),
            // OpenShell would not notice bytes that are saved for a later unit, so this is stricter.
            UnitAction::Transform(HttpResponseBodyTransform {
                replacement: Some(http_response_body_transform::Replacement::Data(bytes)),
            }) if self.mode == Some(Mode::WholeBodyBytes) && bytes.len() <= self.limit_bytes => {
                self.delivery.body.extend(bytes);
            }
            other => bail!("{other:?} is outside what the contract allows here"),
        }
        Ok(())
    }

    /// Takes the next bytes from the provider. They are dropped if the response is blocked.
    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        for unit in bytes.chunks(UNIT_BYTES_MAX.min(self.limit_bytes)) {
            match self.mode {
                _ if self.delivery.blocked.is_some() => {}
                Some(Mode::StreamBytes) => self.unit(unit.into(), false).await?,
                Some(_) => self.held.extend(unit),
                None => self.delivery.body.extend(unit),
            }
        }
        ensure!(self.held.len() <= self.limit_bytes, "whole_body_over_capacity");
        Ok(())
    }

    /// Ends the body, sends the trailers, and returns what the sandbox has got.
    pub async fn finish(mut self) -> Result<Delivery> {
        if self.mode.is_some() {
            let held = std::mem::take(&mut self.held);
            self.unit(held, true).await?;
        }
        if self.mode.is_some() {
            let answer = self.ask(Event::Trailers(Default::default())).await?;
            ensure!(
                matches!(answer, Answer::TrailersResult(_)),
                "the trailers got another kind of result"
            );
            self.end(End::Normal);
        }
        Ok(self.delivery)
    }
}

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
