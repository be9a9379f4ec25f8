//! The response hook. OpenShell shows a response's head and then its body, whole or in chunks, and the
//! runtime answers each through a [`ResponseExchange`].

use std::time::Duration;

use bytes::Bytes;
use talon_config::OpenShell;
use talon_domain::call::Ending;
use talon_proto::header_mutation::Operation;
use talon_proto::http_inspect::Mode;
use talon_proto::http_preflight_result::Decision;
use talon_proto::http_response_hook_event::Event;
use talon_proto::http_response_hook_result::Result as HookAnswer;
use talon_proto::http_whole_body_result::Body;
use talon_proto::{
    HeaderMutation, HttpBodyMode, HttpBodyUnavailableReason, HttpContinue, HttpDenial,
    HttpDuplexMode, HttpFinish, HttpHeader, HttpInspect, HttpOutputChunk, HttpOutputStart,
    HttpPreflightResult, HttpRequestEvaluation, HttpResponseHookEvent, HttpResponseHookPreflight,
    HttpResponseHookResult, HttpUnchanged, HttpWholeBodyMode, HttpWholeBodyResult,
    MiddlewareDiagnostics, RemoveHeader,
};
use talon_runtime::{
    BROKEN_STREAM, BodyMode, HeadAnswer, ResponseExchange, ResponseHead, UnitAnswer,
};
use tokio::time::timeout;

use crate::openshell::hook_stream::{HookStream, ending_of};
use crate::openshell::middleware::Middleware;

/// OpenShell takes 64 KiB, but Talon closes a connection on which an answer of about that size stays unread. One
/// sandbox that reads slowly would then end every call of its supervisor.
const CHUNK_BYTES_MAX: usize = 16 * 1024;
/// A sandbox that takes no output for this long has gone.
const STALL_MAX: Duration = Duration::from_secs(120);
/// These describe the provider's bytes, and would be wrong for any others.
const BODY_VALIDATORS: [&str; 8] = [
    "accept-ranges",
    "content-digest",
    "content-md5",
    "digest",
    "etag",
    "repr-digest",
    "signature",
    "signature-input",
];

type ResponseEvents = HookStream<HttpResponseHookEvent, HttpResponseHookResult>;

/// Answers the events of one response, from its preflight to its end.
pub(super) async fn govern(
    middleware: Middleware,
    mut stream: ResponseEvents,
    authorization: Option<String>,
) {
    let first = stream.first().await.and_then(|first| first.event);
    if let Some(code) = stream.refusal() {
        return stream.answer(HttpResponseHookResult { result: Some(block(code)) }).await;
    }
    let Some(Event::Preflight(preflight)) = first else {
        return stream.fail_as_out_of_order().await;
    };
    let offered_chunk_bytes = preflight.limits.map_or(0, |limits| limits.max_chunk_bytes);
    let stale_headers =
        preflight.response.as_ref().map(|head| removal_of_validators(&head.headers));
    let head = response_head(*preflight, authorization, &middleware.settings);
    let mut exchange = Exchange {
        stream,
        whole_bytes_max: head.request.limit_bytes,
        chunk_bytes_max: (offered_chunk_bytes as usize).clamp(1, CHUNK_BYTES_MAX),
        mode: BodyMode::Whole,
        stale_headers: stale_headers.unwrap_or_default(),
        stale_trailers: Vec::new(),
        unanswered: Bytes::new(),
        has_input_ended: false,
        has_output_started: false,
        has_ended: false,
    };
    middleware.talon.calls().judge_response(head, &mut exchange).await;
    // What is left has not been inspected, as when Talon is shutting down.
    exchange.send_last(block(BROKEN_STREAM)).await;
}

fn response_head(
    preflight: HttpResponseHookPreflight,
    authorization: Option<String>,
    settings: &OpenShell,
) -> ResponseHead {
    let mut modes = Vec::new();
    for permitted in preflight.permitted_body_modes() {
        match permitted {
            HttpBodyMode::WholeBody => modes.push(BodyMode::Whole),
            HttpBodyMode::Duplex => modes.extend([BodyMode::Stream, BodyMode::Duplex]),
            HttpBodyMode::Unspecified => {}
        }
    }
    let mut unavailable = preflight.unavailable_body_modes.iter();
    let is_bodyless = unavailable.any(|mode| mode.reason() == HttpBodyUnavailableReason::Bodyless);
    let head = preflight.response.unwrap_or_default();
    let status = head.status_code.try_into().unwrap_or(u16::MAX);

    let evaluation = HttpRequestEvaluation {
        context: preflight.context,
        target: head.target,
        headers: head.headers,
        middleware_name: preflight.middleware_name,
        ..Default::default()
    };
    let limits = preflight.limits.unwrap_or_default();
    let request = super::delegated(evaluation, &limits, authorization, settings);
    ResponseHead { request, status, is_bodyless, modes }
}

fn removal_of_validators(fields: &[HttpHeader]) -> Vec<HeaderMutation> {
    let is_present = |name: &&str| fields.iter().any(|field| field.name.eq_ignore_ascii_case(name));
    let removal = |name: &str| HeaderMutation {
        operation: Some(Operation::Remove(RemoveHeader { name: name.into() })),
    };
    BODY_VALIDATORS.into_iter().filter(is_present).map(removal).collect()
}

fn block(code: &str) -> HookAnswer {
    let diagnostics = MiddlewareDiagnostics { reason_code: code.into(), ..Default::default() };
    HookAnswer::BlockDelivery(HttpDenial { diagnostics: Some(diagnostics) })
}

fn preflight_result(decision: Decision) -> HookAnswer {
    HookAnswer::PreflightResult(HttpPreflightResult {
        decision: Some(decision),
        ..Default::default()
    })
}

/// The runtime's side of one response's stream of events.
struct Exchange {
    stream: ResponseEvents,
    whole_bytes_max: u64,
    chunk_bytes_max: usize,
    mode: BodyMode,
    /// These two are the mutations that go with a changed body.
    stale_headers: Vec<HeaderMutation>,
    stale_trailers: Vec<HeaderMutation>,
    /// The latest chunk. OpenShell delivers only what Talon sends, so passing it means sending it back.
    unanswered: Bytes,
    has_input_ended: bool,
    has_output_started: bool,
    /// Talon has given its last answer, or the supervisor has gone.
    has_ended: bool,
}

impl Exchange {
    async fn send(&mut self, answer: HookAnswer) {
        if self.has_ended {
            return;
        }
        let result = HttpResponseHookResult { result: Some(answer) };
        self.has_ended = timeout(STALL_MAX, self.stream.answer(result)).await.is_err();
    }

    async fn send_last(&mut self, answer: HookAnswer) {
        self.send(answer).await;
        self.has_ended = true;
    }

    async fn send_whole(&mut self, replacement: Option<Vec<u8>>) {
        let result = match replacement {
            Some(replacement) => HttpWholeBodyResult {
                body: Some(Body::Replacement(replacement)),
                header_mutations: std::mem::take(&mut self.stale_headers),
                trailer_mutations: std::mem::take(&mut self.stale_trailers),
                diagnostics: None,
            },
            None => HttpWholeBodyResult {
                body: Some(Body::Unchanged(HttpUnchanged {})),
                ..Default::default()
            },
        };
        self.send_last(HookAnswer::WholeBodyResult(result)).await;
    }

    /// The head waits for the first byte, so that until then a denial reaches the sandbox with its code.
    async fn send_chunks(&mut self, mut bytes: Bytes) {
        if !self.has_output_started && (self.has_input_ended || !bytes.is_empty()) {
            let header_mutations = std::mem::take(&mut self.stale_headers);
            let start = HttpOutputStart { header_mutations, output_body_bytes: None };
            self.send(HookAnswer::OutputStart(start)).await;
            self.has_output_started = true;
        }
        while !bytes.is_empty() {
            let data = bytes.split_to(bytes.len().min(self.chunk_bytes_max));
            self.send(HookAnswer::OutputChunk(HttpOutputChunk { data })).await;
        }
        if self.has_input_ended {
            let trailer_mutations = std::mem::take(&mut self.stale_trailers);
            let finish = HttpFinish { trailer_mutations, diagnostics: None };
            self.send_last(HookAnswer::Finish(finish)).await;
        }
    }

    fn end_input(&mut self, trailers: &[HttpHeader]) {
        self.has_input_ended = true;
        if self.mode != BodyMode::Stream {
            self.stale_trailers = removal_of_validators(trailers);
        }
    }
}

impl ResponseExchange for Exchange {
    async fn answer_head(&mut self, answer: HeadAnswer) {
        self.mode = match answer {
            HeadAnswer::Read(mode) => mode,
            HeadAnswer::Block(code) => return self.send_last(block(code)).await,
            HeadAnswer::Skip => {
                let skip = Decision::ContinueWithoutBody(HttpContinue {});
                return self.send_last(preflight_result(skip)).await;
            }
        };
        if self.mode == BodyMode::Stream {
            // Every byte goes back as it came.
            self.stale_headers.clear();
        }
        let mode = match self.mode {
            BodyMode::Whole => {
                Mode::WholeBody(HttpWholeBodyMode { max_body_bytes: self.whole_bytes_max })
            }
            BodyMode::Stream | BodyMode::Duplex => Mode::Duplex(HttpDuplexMode {}),
        };
        self.send(preflight_result(Decision::Inspect(HttpInspect { mode: Some(mode) }))).await;
    }

    async fn unit(&mut self) -> Result<(Bytes, bool), Ending> {
        if self.has_ended || self.has_input_ended {
            return Err(Ending::CallerLeft);
        }
        let is_whole = self.mode == BodyMode::Whole;
        let ending = loop {
            match self.stream.next().await.and_then(|next| next.event) {
                Some(Event::Begin(_)) => {}
                Some(Event::WholeBody(body)) if is_whole => {
                    self.end_input(&body.trailers);
                    return Ok((body.data, true));
                }
                Some(Event::InputChunk(chunk)) if !is_whole => {
                    self.unanswered = chunk.data.clone();
                    return Ok((chunk.data, false));
                }
                Some(Event::InputEnd(end)) if !is_whole => {
                    self.end_input(&end.trailers);
                    return Ok((Bytes::new(), true));
                }
                Some(Event::SessionEnd(end)) => break ending_of(&end),
                Some(_) => {
                    self.stream.fail_as_out_of_order().await;
                    break Ending::CallerLeft;
                }
                None if let Some(code) = self.stream.refusal() => {
                    self.send(block(code)).await;
                    break Ending::Stopped;
                }
                None => break Ending::CallerLeft,
            }
        };
        self.has_ended = true;
        Err(ending)
    }

    async fn answer_unit(&mut self, answer: UnitAnswer) {
        let unit = std::mem::take(&mut self.unanswered);
        match (answer, self.mode) {
            (UnitAnswer::Block(code), _) => self.send_last(block(code)).await,
            (UnitAnswer::BlockWith(code), _) => self.send_last(block(&code)).await,
            (UnitAnswer::Pass, BodyMode::Whole) => self.send_whole(None).await,
            (UnitAnswer::Replace(body), BodyMode::Whole) => self.send_whole(Some(body)).await,
            (UnitAnswer::Pass, _) => self.send_chunks(unit).await,
            (UnitAnswer::Replace(bytes), _) => self.send_chunks(bytes.into()).await,
        }
    }
}
