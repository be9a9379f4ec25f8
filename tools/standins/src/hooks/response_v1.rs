//! The first version of the response hook, in which each event waits for its result.

use anyhow::{Context, Result, bail, ensure};
use talon_proto::http_response_body_result::Action as UnitAction;
use talon_proto::http_response_event::Event;
use talon_proto::http_response_event_result::Result as Answer;
use talon_proto::http_response_pre_return_client::HttpResponsePreReturnClient;
use talon_proto::http_response_preflight_result::Action as HeadAction;
use talon_proto::{HttpResponseBodyMode as Mode, MiddlewareSessionEndReason as End, *};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

use super::response::{Choice, Delivery, header};
use crate::contract::{MESSAGE_BYTES_MAX, is_reason_code, with_token};

/// The stream of one response.
pub(super) struct Lockstep {
    events: mpsc::UnboundedSender<HttpResponseEvent>,
    results: Streaming<HttpResponseEventResult>,
    sequence: u64,
    limit_bytes: usize,
    /// The head goes out before a stream's first unit, and only with a whole body.
    pub(super) is_committed: bool,
}

/// Returns the ways in which the contract lets a middleware see the body of this response.
fn permitted_modes(preflight: &HttpResponsePreflight) -> Vec<Mode> {
    let header = |name| header(preflight, name);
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

impl Lockstep {
    pub(super) async fn open(
        channel: Channel,
        mut preflight: HttpResponsePreflight,
        token: Option<&str>,
    ) -> Result<(Self, Choice)> {
        let modes = permitted_modes(&preflight);
        preflight.permitted_body_modes = modes.iter().map(|mode| (*mode).into()).collect();
        let (events, sent) = mpsc::unbounded_channel();
        let mut client =
            HttpResponsePreReturnClient::new(channel).max_decoding_message_size(MESSAGE_BYTES_MAX);
        let results = client
            .evaluate(with_token(UnboundedReceiverStream::new(sent), token))
            .await?
            .into_inner();
        let limit_bytes = preflight.max_payload_bytes as usize;
        let mut lockstep = Self { events, results, sequence: 0, limit_bytes, is_committed: false };
        let Answer::PreflightResult(result) =
            lockstep.ask(Event::Preflight(preflight.into())).await?
        else {
            bail!("the preflight got another kind of result")
        };
        ensure!(is_reason_code(&result.reason_code), "the reason code is invalid");
        let choice = match result.action.context("the result has no action")? {
            HeadAction::Skip(_) => Choice::Leave,
            HeadAction::BlockDelivery(_) => Choice::Block(result.reason_code),
            HeadAction::Inspect(inspect) => {
                let mode = inspect.body_mode();
                ensure!(modes.contains(&mode), "that mode is not permitted");
                if mode == Mode::HeadersOnly { Choice::Leave } else { Choice::Read(mode) }
            }
        };
        lockstep.is_committed = matches!(choice, Choice::Leave | Choice::Read(Mode::StreamBytes));
        Ok((lockstep, choice))
    }

    async fn ask(&mut self, event: Event) -> Result<Answer> {
        self.events.send(HttpResponseEvent { event: Some(event) })?;
        self.results
            .message()
            .await?
            .and_then(|message| message.result)
            .context("the stream closed")
    }

    pub(super) fn end(&self, reason: End) {
        let end = Event::SessionEnd(MiddlewareSessionEnd { reason: reason.into() });
        // If Talon has closed the stream, there is no one left to tell.
        self.events.send(HttpResponseEvent { event: Some(end) }).ok();
    }

    /// Shows Talon one unit of the body, and delivers what it answers.
    pub(super) async fn show(
        &mut self,
        bytes: Vec<u8>,
        end_of_stream: bool,
        delivery: &mut Delivery,
    ) -> Result<()> {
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
            UnitAction::PassThrough(_) => delivery.body.extend(bytes),
            UnitAction::BlockDelivery(_) => delivery.blocked = Some(result.reason_code),
            // OpenShell would not notice bytes that are saved for a later unit, so this is stricter.
            UnitAction::Transform(HttpResponseBodyTransform {
                replacement: Some(http_response_body_transform::Replacement::Data(bytes)),
            }) if !self.is_committed && bytes.len() <= self.limit_bytes => {
                delivery.body.extend(bytes);
            }
            other => bail!("{other:?} is outside what the contract allows here"),
        }
        Ok(())
    }

    /// Shows Talon the last unit, and then the trailers.
    pub(super) async fn finish(&mut self, last: Vec<u8>, delivery: &mut Delivery) -> Result<()> {
        self.show(last, true, delivery).await?;
        if delivery.blocked.is_some() {
            return Ok(());
        }
        let answer = self.ask(Event::Trailers(Default::default())).await?;
        ensure!(
            matches!(answer, Answer::TrailersResult(_)),
            "the trailers got another kind of result"
        );
        Ok(())
    }
}
