//! The second version of the response hook, in which Talon's output is independent of its input.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use talon_proto::header_mutation::Operation;
use talon_proto::http_hooks_client::HttpHooksClient;
use talon_proto::http_preflight_result::Decision;
use talon_proto::http_response_hook_event::Event;
use talon_proto::http_response_hook_result::Result as Answer;
use talon_proto::http_whole_body_result::Body;
use talon_proto::{
    HttpBodyUnavailableReason as Reason, HttpResponseBodyMode as Mode,
    MiddlewareSessionEndReason as End, *,
};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;
use tonic::transport::Channel;

use super::response::{Choice, Delivery, header};
use crate::contract::{BodyOffer, MESSAGE_BYTES_MAX, diagnostics_failure, with_token};

/// Once the input has ended, each answer must come within this time.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// A stage may neither write nor remove these.
const PROTECTED_HEADERS: [&str; 7] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-range",
    "set-cookie",
    "transfer-encoding",
    "x-openshell-request-id",
];
/// OpenShell leaves these to the stage that changes a body.
const VALIDATORS: [&str; 5] = ["content-digest", "content-md5", "digest", "etag", "repr-digest"];

/// The stream of one response.
pub(super) struct HookExchange {
    events: mpsc::UnboundedSender<HttpResponseHookEvent>,
    results: Streaming<HttpResponseHookResult>,
    limits: HttpBodyLimits,
    /// The response's headers, as Talon's mutations have left them.
    headers: Vec<HttpHeader>,
    /// The body's bytes are kept only while a validator stands, to check that it is still true.
    input: Vec<u8>,
    output: Vec<u8>,
    /// How many more bytes must come, if Talon has declared the length of its output.
    bytes_owed: Option<u64>,
    has_input_ended: bool,
    has_finished: bool,
    pub(super) is_committed: bool,
}

/// Says which modes the contract withholds from this response, and why.
fn body_offer(preflight: &HttpResponsePreflight, declared_bytes: Option<u64>) -> BodyOffer {
    let answers_a_head = preflight.target.as_ref().is_some_and(|target| target.method == "HEAD");
    let limit_bytes = preflight.max_payload_bytes;
    let reason = if answers_a_head || matches!(preflight.status_code, 204 | 304) {
        Some(Reason::Bodyless)
    } else if preflight.status_code == 206 {
        Some(Reason::Partial)
    } else if header(preflight, "cache-control").contains("no-transform") {
        Some(Reason::NoTransform)
    } else if !matches!(header(preflight, "content-encoding"), "" | "identity") {
        Some(Reason::Encoded)
    } else if header(preflight, "content-type").starts_with("text/event-stream") {
        Some(Reason::OpenEnded)
    } else {
        declared_bytes.filter(|bytes| *bytes > limit_bytes).map(|_| Reason::OverLimit)
    };
    BodyOffer::new(limit_bytes, reason)
}

/// Returns the reason code of a denial, whose diagnostics must be within their bounds.
fn code_of(denial: HttpDenial) -> Result<String> {
    check(denial.diagnostics.as_ref())?;
    Ok(denial.diagnostics.unwrap_or_default().reason_code)
}

fn check(diagnostics: Option<&MiddlewareDiagnostics>) -> Result<()> {
    match diagnostics.and_then(diagnostics_failure) {
        Some(failure) => bail!("{failure}"),
        None => Ok(()),
    }
}

impl HookExchange {
    pub(super) async fn open(
        channel: Channel,
        response: HttpResponsePreflight,
        token: Option<&str>,
    ) -> Result<(Self, Choice)> {
        let declared_body_bytes = header(&response, "content-length").parse().ok();
        let offer = body_offer(&response, declared_body_bytes);
        let preflight = HttpResponseHookPreflight {
            response: Some(HttpResponsePreflightHead {
                target: response.target,
                status_code: response.status_code,
                headers: response.headers.clone(),
                request_headers: Vec::new(),
            }),
            phase: SupervisorMiddlewarePhase::PreReturn.into(),
            context: response.context,
            middleware_name: response.middleware_name,
            config: Some(Default::default()),
            permitted_body_modes: offer.permitted(),
            unavailable_body_modes: offer.unavailable(),
            limits: Some(offer.limits()),
            declared_body_bytes,
        };
        let (events, sent) = mpsc::unbounded_channel();
        let mut client = HttpHooksClient::new(channel).max_decoding_message_size(MESSAGE_BYTES_MAX);
        let request = with_token(UnboundedReceiverStream::new(sent), token);
        let mut exchange = Self {
            events,
            results: client.evaluate_http_response_hook(request).await?.into_inner(),
            limits: offer.limits(),
            headers: response.headers,
            input: Vec::new(),
            output: Vec::new(),
            bytes_owed: None,
            has_input_ended: false,
            has_finished: false,
            is_committed: false,
        };
        exchange.show(Event::Preflight(preflight.into()));
        let choice = exchange.read_choice(&offer).await?;
        Ok((exchange, choice))
    }

    async fn read_choice(&mut self, offer: &BodyOffer) -> Result<Choice> {
        let result = match self.next_answer().await? {
            Answer::PreflightResult(result) => result,
            Answer::BlockDelivery(denial) => return Ok(Choice::Block(code_of(denial)?)),
            other => bail!("{other:?} cannot answer a preflight"),
        };
        check(result.diagnostics.as_ref())?;
        self.mutate_headers(result.header_mutations)?;
        let Decision::Inspect(inspect) = result.decision.context("the result has no decision")?
        else {
            self.is_committed = true;
            return Ok(Choice::Leave);
        };
        let mode = inspect.mode.context("the result has no mode")?;
        ensure!(offer.allows(&mode), "that mode or size is not offered");
        self.show(Event::Begin(HttpBegin { headers: self.headers.clone() }));
        match mode {
            http_inspect::Mode::WholeBody(whole) => {
                self.limits.max_whole_body_bytes = whole.max_body_bytes;
                Ok(Choice::Read(Mode::WholeBodyBytes))
            }
            http_inspect::Mode::Duplex(_) => Ok(Choice::Read(Mode::StreamBytes)),
        }
    }

    fn show(&self, event: Event) {
        // Talon may close the stream after its last answer, which is still there to be read.
        self.events.send(HttpResponseHookEvent { event: Some(event) }).ok();
    }

    async fn next_answer(&mut self) -> Result<Answer> {
        let message = self.results.message().await?;
        message
            .and_then(|message| message.result)
            .context("the stream closed before its last answer")
    }

    pub(super) fn end(&self, reason: End) {
        self.show(Event::SessionEnd(MiddlewareSessionEnd { reason: reason.into() }));
    }

    /// Talon only ever removes a header from a response.
    fn mutate_headers(&mut self, mutations: Vec<HeaderMutation>) -> Result<()> {
        for mutation in mutations {
            let Some(Operation::Remove(RemoveHeader { name })) = mutation.operation else {
                bail!("{mutation:?} is no removal")
            };
            ensure!(!PROTECTED_HEADERS.contains(&&*name), "header_mutation_protected_header");
            self.headers.retain(|header| header.name != name);
        }
        Ok(())
    }

    fn has_validator(&self) -> bool {
        self.headers.iter().any(|header| VALIDATORS.contains(&&*header.name))
    }

    pub(super) async fn show_whole(
        &mut self,
        body: Vec<u8>,
        delivery: &mut Delivery,
    ) -> Result<()> {
        let limit_bytes = self.limits.max_whole_body_bytes as usize;
        ensure!(body.len() <= limit_bytes, "body_over_limit");
        let data = Bytes::from(body);
        self.show(Event::WholeBody(HttpWholeBody { data: data.clone(), trailers: Vec::new() }));
        let result = match self.next_answer().await? {
            Answer::WholeBodyResult(result) => result,
            Answer::BlockDelivery(denial) => {
                delivery.blocked = Some(code_of(denial)?);
                return Ok(());
            }
            other => bail!("{other:?} cannot answer a whole body"),
        };
        check(result.diagnostics.as_ref())?;
        ensure!(result.trailer_mutations.is_empty(), "there is no trailer to change");
        self.mutate_headers(result.header_mutations)?;
        match result.body.context("the result has no body")? {
            Body::Unchanged(_) => delivery.body.extend(data),
            Body::Replacement(replacement) => {
                ensure!(replacement.len() <= limit_bytes, "body_over_limit");
                ensure!(!self.has_validator(), "a validator outlives the body that it describes");
                delivery.body.extend(replacement);
            }
        }
        Ok(())
    }

    pub(super) fn show_chunk(&mut self, chunk: &[u8]) {
        if self.has_validator() {
            self.input.extend(chunk);
        }
        self.show(Event::InputChunk(HttpInputChunk { data: Bytes::copy_from_slice(chunk) }));
    }

    /// Ends the input, and reads Talon's answers up to its last.
    pub(super) async fn end_input(&mut self, delivery: &mut Delivery) -> Result<()> {
        self.show(Event::InputEnd(HttpInputEnd::default()));
        self.has_input_ended = true;
        while !self.has_finished && delivery.blocked.is_none() {
            timeout(ANSWER_TIMEOUT, self.receive(delivery))
                .await
                .context("stream_idle_timeout")??;
        }
        Ok(())
    }

    /// Applies Talon's next answer in duplex mode.
    pub(super) async fn receive(&mut self, delivery: &mut Delivery) -> Result<()> {
        match self.next_answer().await? {
            Answer::BlockDelivery(denial) => delivery.blocked = Some(code_of(denial)?),
            Answer::OutputStart(start) if !self.is_committed => {
                self.mutate_headers(start.header_mutations)?;
                self.bytes_owed = start.output_body_bytes;
                self.is_committed = true;
            }
            Answer::OutputChunk(chunk) if self.is_committed => {
                self.accept_chunk(&chunk.data)?;
                delivery.body.extend(chunk.data);
            }
            Answer::Finish(finish) if self.is_committed && self.has_input_ended => {
                self.accept_finish(&finish)?;
            }
            other => bail!("middleware_lifecycle_violation: {other:?} is out of order"),
        }
        Ok(())
    }

    fn accept_chunk(&mut self, chunk: &[u8]) -> Result<()> {
        let length = chunk.len() as u64;
        ensure!(
            (1..=self.limits.max_chunk_bytes).contains(&length),
            "a chunk is empty or too large"
        );
        if let Some(owed) = &mut self.bytes_owed {
            *owed = owed.checked_sub(length).context("the output is longer than declared")?;
        }
        if self.has_validator() {
            self.output.extend(chunk);
        }
        Ok(())
    }

    fn accept_finish(&mut self, finish: &HttpFinish) -> Result<()> {
        check(finish.diagnostics.as_ref())?;
        ensure!(finish.trailer_mutations.is_empty(), "there is no trailer to change");
        ensure!(self.bytes_owed.unwrap_or(0) == 0, "the output is shorter than declared");
        let is_true = !self.has_validator() || self.input == self.output;
        ensure!(is_true, "a validator outlives the body that it describes");
        self.has_finished = true;
        Ok(())
    }
}
