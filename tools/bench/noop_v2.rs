//! The no-op's second version of the HTTP hooks. It chooses the modes that Talon does, and reads nothing.

use talon_proto::http_hooks_server::HttpHooks;
use talon_proto::http_request_hook_event::Event as RequestEvent;
use talon_proto::http_request_hook_result::Result as RequestAnswer;
use talon_proto::http_response_hook_event::Event as ResponseEvent;
use talon_proto::http_response_hook_result::Result as ResponseAnswer;
use talon_proto::*;
use tokio_stream::StreamExt;
use tonic::codegen::BoxStream;
use tonic::{Request, Response, Streaming};

use crate::noop::{Answer, Noop};

#[tonic::async_trait]
impl HttpHooks for Noop {
    type EvaluateHttpRequestHookStream = BoxStream<HttpRequestHookResult>;

    async fn evaluate_http_request_hook(
        &self,
        request: Request<Streaming<HttpRequestHookEvent>>,
    ) -> Answer<Self::EvaluateHttpRequestHookStream> {
        let events = request.into_inner().map_while(|message| message.ok()?.event);
        let answers = events.filter_map(|event| match event {
            RequestEvent::Preflight(preflight) => {
                Some(RequestAnswer::PreflightResult(inspect(preflight.limits)))
            }
            RequestEvent::WholeBody(_) => Some(RequestAnswer::WholeBodyResult(unchanged())),
            _ => None,
        });
        let results =
            answers.take(2).map(|answer| Ok(HttpRequestHookResult { result: Some(answer) }));
        Ok(Response::new(Box::pin(results)))
    }

    type EvaluateHttpResponseHookStream = BoxStream<HttpResponseHookResult>;

    async fn evaluate_http_response_hook(
        &self,
        request: Request<Streaming<HttpResponseHookEvent>>,
    ) -> Answer<Self::EvaluateHttpResponseHookStream> {
        let events = request.into_inner().map_while(|message| message.ok()?.event);
        let mut is_duplex = false;
        let answers = events.filter_map(move |event| match event {
            ResponseEvent::Preflight(preflight) => {
                is_duplex = whole_bytes_max(preflight.limits) == 0;
                Some(ResponseAnswer::PreflightResult(inspect(preflight.limits)))
            }
            ResponseEvent::Begin(_) => {
                is_duplex.then(|| ResponseAnswer::OutputStart(Default::default()))
            }
            ResponseEvent::WholeBody(_) => Some(ResponseAnswer::WholeBodyResult(unchanged())),
            ResponseEvent::InputChunk(chunk) => {
                Some(ResponseAnswer::OutputChunk(HttpOutputChunk { data: chunk.data }))
            }
            ResponseEvent::InputEnd(_) => Some(ResponseAnswer::Finish(Default::default())),
            ResponseEvent::SessionEnd(_) => None,
        });
        let results = answers.map(|answer| Ok(HttpResponseHookResult { result: Some(answer) }));
        Ok(Response::new(Box::pin(results)))
    }
}

fn whole_bytes_max(limits: Option<HttpBodyLimits>) -> u64 {
    limits.unwrap_or_default().max_whole_body_bytes
}

/// Asks for the whole body where that is offered, and otherwise for duplex mode.
fn inspect(limits: Option<HttpBodyLimits>) -> HttpPreflightResult {
    let mode = match whole_bytes_max(limits) {
        0 => http_inspect::Mode::Duplex(HttpDuplexMode {}),
        max_body_bytes => http_inspect::Mode::WholeBody(HttpWholeBodyMode { max_body_bytes }),
    };
    let decision = http_preflight_result::Decision::Inspect(HttpInspect { mode: Some(mode) });
    HttpPreflightResult { decision: Some(decision), ..Default::default() }
}

fn unchanged() -> HttpWholeBodyResult {
    let body = http_whole_body_result::Body::Unchanged(HttpUnchanged {});
    HttpWholeBodyResult { body: Some(body), ..Default::default() }
}
