//! The second version of the request hook. Its outcome is given in the first version's form.

use talon_proto::http_hooks_client::HttpHooksClient;
use talon_proto::http_preflight_result::Decision as PreflightDecision;
use talon_proto::http_request_hook_event::Event;
use talon_proto::http_request_hook_result::Result as Answer;
use talon_proto::http_whole_body_result::Body;
use talon_proto::{HttpBodyUnavailableReason as Reason, MiddlewareSessionEndReason as End, *};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::transport::Channel;
use tonic::{Code, Status, Streaming};

use crate::contract::{BodyOffer, MESSAGE_BYTES_MAX, diagnostics_failure, with_token};

const VIOLATION: &str = "middleware_lifecycle_violation";

/// The stream of one request. An error from a method is the code of the stage's failure.
struct RequestStream {
    events: mpsc::UnboundedSender<HttpRequestHookEvent>,
    results: Streaming<HttpRequestHookResult>,
}

/// Takes a request through the hook.
pub(crate) async fn evaluate(
    channel: Channel,
    evaluation: HttpRequestEvaluation,
    limit_bytes: u64,
    token: Option<&str>,
) -> Result<HttpRequestResult, &'static str> {
    let (events, sent) = mpsc::unbounded_channel();
    let mut client = HttpHooksClient::new(channel).max_decoding_message_size(MESSAGE_BYTES_MAX);
    let request = with_token(UnboundedReceiverStream::new(sent), token);
    let offer = body_offer(&evaluation, limit_bytes);
    let preflight = Event::Preflight(preflight(&evaluation, &offer).into());
    // The receiver is in the request, so this cannot fail.
    events.send(HttpRequestHookEvent { event: Some(preflight) }).ok();
    let opened = client.evaluate_http_request_hook(request).await.map_err(failure_of)?;
    let mut stream = RequestStream { events, results: opened.into_inner() };

    let result = stream.follow(evaluation, &offer).await;
    let reason = match &result {
        Ok(result) if result.decision() == Decision::Allow => End::Normal,
        Ok(_) => End::MiddlewareDenial,
        Err(_) => End::MiddlewareFailure,
    };
    stream.show(Event::SessionEnd(MiddlewareSessionEnd { reason: reason.into() }));
    result
}

fn body_offer(evaluation: &HttpRequestEvaluation, limit_bytes: u64) -> BodyOffer {
    let names_an_encoding =
        |header: &HttpHeader| header.name == "content-encoding" && header.value != "identity";
    let reason = if evaluation.headers.iter().any(names_an_encoding) {
        Some(Reason::Encoded)
    } else {
        (evaluation.body.len() as u64 > limit_bytes).then_some(Reason::OverLimit)
    };
    BodyOffer::new(limit_bytes, reason)
}

fn preflight(evaluation: &HttpRequestEvaluation, offer: &BodyOffer) -> HttpRequestHookPreflight {
    HttpRequestHookPreflight {
        request: Some(HttpRequestPreflightHead {
            target: evaluation.target.clone(),
            headers: evaluation.headers.clone(),
        }),
        phase: evaluation.phase,
        context: evaluation.context.clone(),
        middleware_name: evaluation.middleware_name.clone(),
        config: evaluation.config.clone(),
        permitted_body_modes: offer.permitted(),
        unavailable_body_modes: offer.unavailable(),
        limits: Some(offer.limits()),
        declared_body_bytes: Some(evaluation.body.len() as u64),
    }
}

fn failure_of(status: Status) -> &'static str {
    match status.code() {
        Code::DeadlineExceeded => "middleware_timeout",
        Code::Unimplemented => VIOLATION,
        _ => "middleware_unavailable",
    }
}

/// A result with this decision and these diagnostics, which must be within their bounds.
fn result_of(
    decision: Decision,
    diagnostics: Option<MiddlewareDiagnostics>,
) -> Result<HttpRequestResult, &'static str> {
    let diagnostics = diagnostics.unwrap_or_default();
    if diagnostics_failure(&diagnostics).is_some() {
        return Err(VIOLATION);
    }
    let MiddlewareDiagnostics { reason, reason_code, findings, metadata } = diagnostics;
    let decision = decision.into();
    Ok(HttpRequestResult {
        decision,
        reason,
        reason_code,
        findings,
        metadata,
        ..Default::default()
    })
}

impl RequestStream {
    fn show(&self, event: Event) {
        // Talon may close the stream after its last answer, which is still there to be read.
        self.events.send(HttpRequestHookEvent { event: Some(event) }).ok();
    }

    async fn next_answer(&mut self) -> Result<Answer, &'static str> {
        let message = self.results.message().await.map_err(failure_of)?;
        message.and_then(|message| message.result).ok_or(VIOLATION)
    }

    /// Reads the answer to the preflight, and shows the body if that asks for it.
    async fn follow(
        &mut self,
        evaluation: HttpRequestEvaluation,
        offer: &BodyOffer,
    ) -> Result<HttpRequestResult, &'static str> {
        let chosen = match self.next_answer().await? {
            Answer::PreflightResult(chosen) => chosen,
            Answer::Deny(denial) => return result_of(Decision::Deny, denial.diagnostics),
            _ => return Err(VIOLATION),
        };
        let unseen = HttpRequestResult {
            header_mutations: chosen.header_mutations,
            ..result_of(Decision::Allow, chosen.diagnostics)?
        };
        let mode = match chosen.decision.ok_or(VIOLATION)? {
            PreflightDecision::ContinueWithoutBody(_) => return Ok(unseen),
            PreflightDecision::Inspect(inspect) => inspect.mode.filter(|mode| offer.allows(mode)),
        };
        // OpenShell has a duplex mode for requests too. Talon never asks for it, so this is stricter.
        let Some(http_inspect::Mode::WholeBody(whole)) = mode else { return Err(VIOLATION) };
        let mut result = self.show_whole(evaluation, whole.max_body_bytes).await?;
        result.header_mutations.splice(..0, unseen.header_mutations);
        Ok(result)
    }

    async fn show_whole(
        &mut self,
        evaluation: HttpRequestEvaluation,
        limit_bytes: u64,
    ) -> Result<HttpRequestResult, &'static str> {
        self.show(Event::Begin(HttpBegin { headers: evaluation.headers }));
        if evaluation.body.len() as u64 > limit_bytes {
            return Err("body_over_limit");
        }
        self.show(Event::WholeBody(HttpWholeBody { data: evaluation.body, trailers: Vec::new() }));
        let answer = match self.next_answer().await? {
            Answer::WholeBodyResult(answer) if answer.trailer_mutations.is_empty() => answer,
            Answer::Deny(denial) => return result_of(Decision::Deny, denial.diagnostics),
            _ => return Err(VIOLATION),
        };
        let unchanged = HttpRequestResult {
            header_mutations: answer.header_mutations,
            ..result_of(Decision::Allow, answer.diagnostics)?
        };
        match answer.body.ok_or(VIOLATION)? {
            Body::Unchanged(_) => Ok(unchanged),
            Body::Replacement(body) if body.len() as u64 > limit_bytes => Err("body_over_limit"),
            Body::Replacement(body) => Ok(HttpRequestResult { body, has_body: true, ..unchanged }),
        }
    }
}
