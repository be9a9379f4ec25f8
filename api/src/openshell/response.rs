//! The response hook.

use bytes::Bytes;
use talon_domain::Ending;
use talon_proto::http_response_body_result::Action as UnitAction;
use talon_proto::http_response_event::Event;
use talon_proto::http_response_event_result::Result as Answer;
use talon_proto::http_response_pre_return_server::HttpResponsePreReturn;
use talon_proto::http_response_preflight_result::Action as HeadAction;
use talon_proto::*;
use talon_runtime::{
    BROKEN_STREAM, BodyMode, HeadAnswer, ResponseExchange, ResponseHead, UnitAnswer,
};
use tonic::{Request, Response, Status, Streaming};

use super::evaluation;
use super::lockstep::{Lockstep, Results};
use super::service::Middleware;

type Events = Lockstep<HttpResponseEvent, HttpResponseEventResult>;

const MODES: [(BodyMode, HttpResponseBodyMode); 2] = [
    (BodyMode::Whole, HttpResponseBodyMode::WholeBodyBytes),
    (BodyMode::Stream, HttpResponseBodyMode::StreamBytes),
];

#[tonic::async_trait]
impl HttpResponsePreReturn for Middleware {
    type EvaluateStream = Results<HttpResponseEventResult>;

    async fn evaluate(
        &self,
        request: Request<Streaming<HttpResponseEvent>>,
    ) -> Result<Response<Self::EvaluateStream>, Status> {
        if !self.settings.hooks.responses {
            return Err(Status::unimplemented("gateway.openshell.response_governance is off"));
        }
        let (middleware, authorization) = (self.clone(), evaluation::authorization(&request));
        Ok(Lockstep::run(request, |stream| middleware.respond(stream, authorization)))
    }
}

impl Middleware {
    async fn respond(self, mut stream: Events, authorization: Option<String>) {
        let first = stream.first().await.and_then(|first| first.event);
        let mut exchange = Exchange { stream, sequence: 0, refusal: None, has_ended: false };
        if let Some(code) = exchange.stream.refusal() {
            return exchange.answer_head(HeadAnswer::Block(code)).await;
        }
        let Some(Event::Preflight(preflight)) = first else {
            return exchange.stream.out_of_order().await;
        };
        self.talon.judge_response(self.head(*preflight, authorization), &mut exchange).await;
        // A unit that comes now has not been inspected, as when Talon is shutting down.
        while exchange.unit().await.is_ok() {
            let code = exchange.refusal.unwrap_or(BROKEN_STREAM);
            exchange.answer_unit(UnitAnswer::Block(code)).await;
        }
    }

    fn head(
        &self,
        preflight: HttpResponsePreflight,
        authorization: Option<String>,
    ) -> ResponseHead {
        let is_offered = |mode| preflight.permitted_body_modes().any(|it| it == mode);
        let modes = MODES.into_iter().filter(|it| is_offered(it.1)).map(|it| it.0).collect();
        let HttpResponsePreflight { context, target, headers, middleware_name, .. } = preflight;
        let status = preflight.status_code.try_into().unwrap_or(u16::MAX);
        let is_bodyless =
            matches!(status, 204 | 304) || target.iter().any(|it| it.method == "HEAD");
        let asked = HttpRequestEvaluation {
            context,
            target,
            headers,
            middleware_name,
            ..Default::default()
        };
        let mut request = evaluation::request(asked, authorization, &self.settings);
        if preflight.max_payload_bytes > 0 {
            request.limit_bytes = request.limit_bytes.min(preflight.max_payload_bytes);
        }
        ResponseHead { request, status, is_bodyless, modes }
    }
}

struct Exchange {
    stream: Events,
    sequence: u64,
    refusal: Option<&'static str>,
    has_ended: bool,
}

impl Exchange {
    async fn answer(&mut self, answer: Answer) {
        self.stream.answer(HttpResponseEventResult { result: Some(answer) }).await;
    }

    fn reason_code(&self) -> String {
        self.refusal.unwrap_or_default().into()
    }
}

impl ResponseExchange for Exchange {
    async fn answer_head(&mut self, answer: HeadAnswer) {
        let action = Some(match answer {
            HeadAnswer::Skip => HeadAction::Skip(HttpResponsePreflightSkip {}),
            HeadAnswer::Read(mode) => {
                let body_mode =
                    MODES.into_iter().find(|it| it.0 == mode).map_or(0, |it| it.1.into());
                HeadAction::Inspect(HttpResponsePreflightInspect {
                    body_mode,
                    ..Default::default()
                })
            }
            HeadAnswer::Block(code) => {
                self.refusal = Some(code);
                HeadAction::BlockDelivery(HttpResponseBlockDelivery {})
            }
        });
        let reason_code = self.reason_code();
        let result = HttpResponsePreflightResult { action, reason_code, ..Default::default() };
        self.answer(Answer::PreflightResult(result)).await;
    }

    async fn unit(&mut self) -> Result<(Bytes, bool), Ending> {
        let mut ending = Ending::CallerLeft;
        while !self.has_ended {
            match self.stream.next().await.and_then(|it| it.event) {
                Some(Event::Body(unit)) => {
                    self.sequence = unit.sequence;
                    let bytes = unit.payload.map(|http_response_body_unit::Payload::Data(it)| it);
                    return Ok((bytes.unwrap_or_default().into(), unit.end_of_stream));
                }
                Some(Event::Trailers(_)) => {
                    self.answer(Answer::TrailersResult(Default::default())).await;
                    continue;
                }
                Some(Event::Preflight(_)) => self.stream.out_of_order().await,
                Some(Event::SessionEnd(end))
                    if end.reason() == MiddlewareSessionEndReason::UpstreamDisconnect =>
                {
                    ending = Ending::ConnectionLost;
                }
                None if let Some(code) = self.stream.refusal() => {
                    // Units are numbered without gaps, so the refused one's number is known.
                    self.sequence = self.sequence.saturating_add(1);
                    self.answer_unit(UnitAnswer::Block(code)).await;
                    ending = Ending::Stopped;
                }
                Some(Event::SessionEnd(_)) | None => {}
            }
            self.has_ended = true;
        }
        Err(ending)
    }

    async fn answer_unit(&mut self, answer: UnitAnswer) {
        let action = Some(match answer {
            UnitAnswer::Pass => UnitAction::PassThrough(HttpResponseBodyPassThrough {}),
            UnitAnswer::Replace(bytes) => {
                let replacement = Some(http_response_body_transform::Replacement::Data(bytes));
                UnitAction::Transform(HttpResponseBodyTransform { replacement })
            }
            UnitAnswer::Block(code) => {
                self.refusal = Some(code);
                UnitAction::BlockDelivery(HttpResponseBlockDelivery {})
            }
        });
        let (sequence, reason_code) = (self.sequence, self.reason_code());
        let result = HttpResponseBodyResult { sequence, action, reason_code, ..Default::default() };
        self.answer(Answer::BodyResult(result)).await;
    }
}
