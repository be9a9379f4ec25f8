//! The request hook. Talon asks for the whole body, and answers once with its decision.

use std::time::Duration;

use bytes::Bytes;
use talon_proto::http_inspect::Mode;
use talon_proto::http_preflight_result::Decision as PreflightDecision;
use talon_proto::http_request_hook_event::Event;
use talon_proto::http_request_hook_result::Result as HookAnswer;
use talon_proto::http_whole_body_result::Body;
use talon_proto::{
    Decision, HttpBodyMode, HttpDenial, HttpInspect, HttpPreflightResult, HttpRequestEvaluation,
    HttpRequestHookEvent, HttpRequestHookPreflight, HttpRequestHookResult, HttpRequestResult,
    HttpUnchanged, HttpWholeBodyMode, HttpWholeBodyResult, MiddlewareDiagnostics,
};
use talon_runtime::DelegatedRequest;
use tokio::time::timeout;
use tonic::Status;

use crate::openshell::hook_stream::HookStream;
use crate::openshell::middleware::Middleware;
use crate::openshell::result;

/// OpenShell gives up on gathering a body after 120 s.
const BODY_TIMEOUT: Duration = Duration::from_secs(130);
const BODY_WITHHELD: &str =
    "Talon must see the whole body; give the registration and Talon the same max_payload_bytes";

type RequestEvents = HookStream<HttpRequestHookEvent, HttpRequestHookResult>;

/// Answers the events of one request, from its preflight to Talon's decision.
pub(super) async fn govern(
    middleware: Middleware,
    mut stream: RequestEvents,
    authorization: Option<String>,
) {
    let first = stream.first().await.and_then(|first| first.event);
    let Some(Event::Preflight(preflight)) = first else { return give_up(stream).await };
    let offers_body = preflight.permitted_body_modes().any(|mode| mode == HttpBodyMode::WholeBody);
    let mut request = without_its_body(*preflight, authorization, &middleware);
    if !offers_body && !request.is_denied_by_its_head() {
        return stream.fail(Status::failed_precondition(BODY_WITHHELD)).await;
    }
    if offers_body {
        send(&mut stream, ask_for_whole_body(request.limit_bytes)).await;
        let Ok(Some(body)) = timeout(BODY_TIMEOUT, read_body(&mut stream)).await else {
            return give_up(stream).await;
        };
        request.http.body_bytes = body.len() as u64;
        request.http.body = body;
    }
    let judging = middleware.talon.calls().judge_delegated(request);
    let Some(answer) = stream.unless_gone(judging).await else { return };
    let result = result::of_answer(answer);
    if !offers_body && result.decision() == Decision::Allow {
        return stream.fail(Status::failed_precondition(BODY_WITHHELD)).await;
    }
    send(&mut stream, last_answer(result)).await;
}

fn without_its_body(
    preflight: HttpRequestHookPreflight,
    authorization: Option<String>,
    middleware: &Middleware,
) -> DelegatedRequest {
    let declared_bytes = preflight.declared_body_bytes.unwrap_or(0);
    let head = preflight.request.unwrap_or_default();
    let evaluation = HttpRequestEvaluation {
        phase: preflight.phase,
        context: preflight.context,
        target: head.target,
        headers: head.headers,
        middleware_name: preflight.middleware_name,
        ..Default::default()
    };
    let limits = preflight.limits.unwrap_or_default();
    let mut request = super::delegated(evaluation, &limits, authorization, &middleware.settings);
    request.http.body_bytes = declared_bytes;
    request
}

fn ask_for_whole_body(max_body_bytes: u64) -> HookAnswer {
    let mode = Some(Mode::WholeBody(HttpWholeBodyMode { max_body_bytes }));
    HookAnswer::PreflightResult(HttpPreflightResult {
        decision: Some(PreflightDecision::Inspect(HttpInspect { mode })),
        ..Default::default()
    })
}

/// Gives `None` if anything but `begin` and then the body comes.
async fn read_body(stream: &mut RequestEvents) -> Option<Bytes> {
    let Event::Begin(_) = stream.next().await?.event? else { return None };
    let Event::WholeBody(body) = stream.next().await?.event? else { return None };
    Some(body.data)
}

/// Ends a call that has not brought the event that was due.
async fn give_up(mut stream: RequestEvents) {
    match stream.undecided().map(result::of_undecided) {
        Some(denial) => send(&mut stream, last_answer(denial)).await,
        None => stream.fail_as_out_of_order().await,
    }
}

/// Says in this version's words what the first version's result says.
fn last_answer(result: HttpRequestResult) -> HookAnswer {
    let is_allowed = result.decision() == Decision::Allow;
    let HttpRequestResult { reason, reason_code, findings, metadata, header_mutations, .. } =
        result;
    let diagnostics = Some(MiddlewareDiagnostics { reason, reason_code, findings, metadata });
    if !is_allowed {
        return HookAnswer::Deny(HttpDenial { diagnostics });
    }
    let body = if result.has_body {
        Body::Replacement(result.body)
    } else {
        Body::Unchanged(HttpUnchanged {})
    };
    HookAnswer::WholeBodyResult(HttpWholeBodyResult {
        body: Some(body),
        header_mutations,
        trailer_mutations: Vec::new(),
        diagnostics,
    })
}

async fn send(stream: &mut RequestEvents, answer: HookAnswer) {
    stream.answer(HttpRequestHookResult { result: Some(answer) }).await;
}
