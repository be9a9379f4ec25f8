//! The first version of the response hook. OpenShell shows a response's head and then its body, unit
//! by unit, and the runtime answers each through a [`ResponseExchange`].

use bytes::Bytes;
use talon_config::OpenShell;
use talon_domain::call::Ending;
use talon_proto::http_response_body_result::Action as UnitAction;
use talon_proto::http_response_body_transform::Replacement;
use talon_proto::http_response_body_unit::Payload;
use talon_proto::http_response_event::Event;
use talon_proto::http_response_event_result::Result as EventResult;
use talon_proto::http_response_pre_return_server::HttpResponsePreReturn;
use talon_proto::http_response_preflight_result::Action as HeadAction;
use talon_proto::{
    HttpRequestEvaluation, HttpResponseBlockDelivery, HttpResponseBodyMode,
    HttpResponseBodyPassThrough, HttpResponseBodyResult, HttpResponseBodyTransform,
    HttpResponseEvent, HttpResponseEventResult, HttpResponsePreflight,
    HttpResponsePreflightInspect, HttpResponsePreflightResult, HttpResponsePreflightSkip,
};
use talon_runtime::{
    BROKEN_STREAM, BodyMode, HeadAnswer, ResponseExchange, ResponseHead, UnitAnswer,
};
use tonic::{Request, Response, Status, Streaming};

use super::hook_stream::{HookStream, Results, ending_of};
use super::middleware::Middleware;
use super::request;

type ResponseEvents = HookStream<HttpResponseEvent, HttpResponseEventResult>;

#[tonic::async_trait]
impl HttpResponsePreReturn for Middleware {
    type EvaluateStream = Results<HttpResponseEventResult>;

    async fn evaluate(
        &self,
        request: Request<Streaming<HttpResponseEvent>>,
    ) -> Result<Response<Self::EvaluateStream>, Status> {
        self.require_response_governance()?;
        let middleware = self.clone();
        let authorization = request::authorization(&request);
        Ok(HookStream::run(request, |stream| govern(middleware, stream, authorization)))
    }
}

/// Answers the events of one response, from its preflight to its end.
async fn govern(middleware: Middleware, mut stream: ResponseEvents, authorization: Option<String>) {
    let first = stream.first().await.and_then(|first| first.event);
    let mut exchange = Exchange { stream, sequence: 0, block_code: None, has_ended: false };
    if let Some(code) = exchange.stream.refusal() {
        return exchange.answer_head(HeadAnswer::Block(code)).await;
    }
    let Some(Event::Preflight(preflight)) = first else {
        return exchange.stream.fail_as_out_of_order().await;
    };
    let head = response_head(*preflight, authorization, &middleware.settings);
    middleware.talon.calls().judge_response(head, &mut exchange).await;
    // A unit that comes after this has not been inspected, as when Talon is shutting down.
    while exchange.unit().await.is_ok() {
        let code = exchange.block_code.clone().unwrap_or(BROKEN_STREAM.into());
        exchange.answer_unit(UnitAnswer::BlockWith(code)).await;
    }
}

fn response_head(
    preflight: HttpResponsePreflight,
    authorization: Option<String>,
    settings: &OpenShell,
) -> ResponseHead {
    let is_offered = |mode: &BodyMode| {
        preflight.permitted_body_modes().any(|permitted| permitted == wire_mode(*mode))
    };
    let modes = [BodyMode::Whole, BodyMode::Stream].into_iter().filter(is_offered).collect();
    let status = preflight.status_code.try_into().unwrap_or(u16::MAX);
    let HttpResponsePreflight { context, target, headers, middleware_name, .. } = preflight;
    let answers_a_head = target.as_ref().is_some_and(|target| target.method == "HEAD");
    let is_bodyless = matches!(status, 204 | 304) || answers_a_head;

    let evaluation =
        HttpRequestEvaluation { context, target, headers, middleware_name, ..Default::default() };
    let mut request = request::delegated(evaluation, authorization, settings);
    request::lower_limit(&mut request, preflight.max_payload_bytes);
    ResponseHead { request, status, is_bodyless, modes }
}

fn wire_mode(mode: BodyMode) -> HttpResponseBodyMode {
    match mode {
        BodyMode::Whole => HttpResponseBodyMode::WholeBodyBytes,
        BodyMode::Stream => HttpResponseBodyMode::StreamBytes,
        // These hooks never offer it.
        BodyMode::Duplex => HttpResponseBodyMode::Unspecified,
    }
}

/// The runtime's side of one response's stream of events.
struct Exchange {
    stream: ResponseEvents,
    /// The number of the latest unit, which its result must repeat.
    sequence: u64,
    /// The reason code, once the response has been blocked.
    block_code: Option<String>,
    has_ended: bool,
}

impl Exchange {
    async fn answer(&mut self, result: EventResult) {
        self.stream.answer(HttpResponseEventResult { result: Some(result) }).await;
    }

    fn block_unit(&mut self, code: String) -> UnitAction {
        self.block_code = Some(code);
        UnitAction::BlockDelivery(HttpResponseBlockDelivery {})
    }

    fn reason_code(&self) -> String {
        self.block_code.clone().unwrap_or_default()
    }
}

impl ResponseExchange for Exchange {
    async fn answer_head(&mut self, answer: HeadAnswer) {
        let action = match answer {
            HeadAnswer::Skip => HeadAction::Skip(HttpResponsePreflightSkip {}),
            HeadAnswer::Read(mode) => HeadAction::Inspect(HttpResponsePreflightInspect {
                body_mode: wire_mode(mode).into(),
                ..Default::default()
            }),
            HeadAnswer::Block(code) => {
                self.block_code = Some(code.into());
                HeadAction::BlockDelivery(HttpResponseBlockDelivery {})
            }
        };
        let result = HttpResponsePreflightResult {
            action: Some(action),
            reason_code: self.reason_code(),
            ..Default::default()
        };
        self.answer(EventResult::PreflightResult(result)).await;
    }

    async fn unit(&mut self) -> Result<(Bytes, bool), Ending> {
        if self.has_ended {
            return Err(Ending::CallerLeft);
        }
        let ending = loop {
            match self.stream.next().await.and_then(|next| next.event) {
                Some(Event::Body(unit)) => {
                    self.sequence = unit.sequence;
                    let bytes = match unit.payload {
                        Some(Payload::Data(data)) => data.into(),
                        None => Bytes::new(),
                    };
                    return Ok((bytes, unit.end_of_stream));
                }
                Some(Event::Trailers(_)) => {
                    self.answer(EventResult::TrailersResult(Default::default())).await;
                }
                Some(Event::Preflight(_)) => {
                    self.stream.fail_as_out_of_order().await;
                    break Ending::CallerLeft;
                }
                Some(Event::SessionEnd(end)) => break ending_of(&end),
                None if let Some(code) = self.stream.refusal() => {
                    // Units are numbered without gaps, so the refused one's number is known.
                    self.sequence = self.sequence.saturating_add(1);
                    self.answer_unit(UnitAnswer::Block(code)).await;
                    break Ending::Stopped;
                }
                None => break Ending::CallerLeft,
            }
        };
        self.has_ended = true;
        Err(ending)
    }

    async fn answer_unit(&mut self, answer: UnitAnswer) {
        let action = match answer {
            UnitAnswer::Pass => UnitAction::PassThrough(HttpResponseBodyPassThrough {}),
            UnitAnswer::Replace(bytes) => {
                let replacement = Some(Replacement::Data(bytes));
                UnitAction::Transform(HttpResponseBodyTransform { replacement })
            }
            UnitAnswer::Block(code) => self.block_unit(code.into()),
            UnitAnswer::BlockWith(code) => self.block_unit(code),
        };
        let result = HttpResponseBodyResult {
            sequence: self.sequence,
            action: Some(action),
            reason_code: self.reason_code(),
            ..Default::default()
        };
        self.answer(EventResult::BodyResult(result)).await;
    }
}
