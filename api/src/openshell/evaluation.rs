//! Translates an evaluation and its result. A result that breaks OpenShell's bounds counts as a
//! failure, which `fail_open` lets through, so nothing of the caller's is ever put into one.

use std::collections::BTreeMap;

use axum::http::HeaderMap;
use talon_config::OpenShell;
use talon_domain::{CallDecided, Denial, Entry, Event, Method, PiiAction, Tier};
use talon_projections::evidence;
use talon_proto::header_mutation::Operation;
use talon_proto::{
    Decision, ExistingHeaderAction, FINDINGS_MAX, Finding, HeaderMutation, HttpRequestEvaluation,
    HttpRequestResult, SupervisorMiddlewarePhase, WriteHeader,
};
use talon_runtime::{ASSERTION_HEADER, Answer, DelegatedRequest, HttpRequest, Undecided};
use tonic::Request;

const REASON_BYTES_MAX: usize = 4096;

pub(super) fn authorization<T>(request: &Request<T>) -> Option<String> {
    authorization_in(request.metadata().as_ref()).map(Into::into)
}

/// Two values, or one that is not text, are malformed and not missing, and so give an empty text.
pub(super) fn authorization_in(headers: &HeaderMap) -> Option<&str> {
    let mut values = headers.get_all("authorization").iter();
    let first = values.next()?.to_str().unwrap_or_default();
    Some(if values.next().is_none() { first } else { "" })
}

/// The other phases name their target in the same way, and come through here with no body.
pub(super) fn request(
    evaluation: HttpRequestEvaluation,
    authorization: Option<String>,
    settings: &OpenShell,
) -> DelegatedRequest {
    let wrong_phase = evaluation.phase() != SupervisorMiddlewarePhase::PreCredentials;
    let (context, target) =
        (evaluation.context.unwrap_or_default(), evaluation.target.unwrap_or_default());
    let headers: Vec<_> = evaluation.headers.into_iter().map(|it| (it.name, it.value)).collect();

    // OpenShell hides `Upgrade`, but not the key that a WebSocket's opening request must carry.
    let opens_socket = |name: &str| {
        ["sec-websocket-key", "upgrade"].iter().any(|it| name.eq_ignore_ascii_case(it))
    };
    let is_upgrade = matches!(&*target.scheme, "ws" | "wss")
        || headers.iter().any(|(name, _)| opens_socket(name));
    let method = match &*target.method {
        _ if is_upgrade => Method::Upgrade,
        "GET" => Method::Get,
        "POST" => Method::Post,
        _ => Method::Other,
    };
    DelegatedRequest {
        authorization,
        sandbox: context.sandbox_id,
        request_id: context.request_id,
        registration: evaluation.middleware_name,
        limit_bytes: settings.max_payload_bytes,
        hooks: settings.hooks,
        wrong_phase,
        host: target.host,
        port: target.port,
        http: HttpRequest {
            method,
            path: target.path,
            query: target.query,
            headers,
            body_bytes: evaluation.body.len() as u64,
            body: evaluation.body,
        },
    }
}

pub(super) fn result(answer: Answer) -> HttpRequestResult {
    match answer {
        Answer::Decided { entry, replacement } => match &entry.event {
            Event::CallDecided(decided) => labelled(verdict(decided, replacement), Some(&entry)),
            _ => result(Answer::Undecided(Undecided::LogUnavailable)),
        },
        Answer::SelfCall { entry, assertion } => {
            labelled(self_call(&entry, assertion), Some(&entry))
        }
        Answer::UnrecordedSelfCall { assertion } => labelled(with_assertion(assertion), None),
        Answer::Undecided(undecided) => refusal(&undecided),
    }
}

pub(super) fn refusal(undecided: &Undecided) -> HttpRequestResult {
    labelled(denied(undecided.code(), undecided.message()), undecided.entry())
}

fn denied(code: &str, mut reason: String) -> HttpRequestResult {
    reason.truncate(reason.floor_char_boundary(REASON_BYTES_MAX));
    let (decision, reason_code) = (Decision::Deny.into(), code.into());
    HttpRequestResult { decision, reason_code, reason, ..HttpRequestResult::default() }
}

fn self_call(entry: &Entry, assertion: Option<String>) -> HttpRequestResult {
    let Some(value) = assertion else {
        let denial = if let Event::SelfCallDecided(call) = &entry.event {
            call.denial.as_ref()
        } else {
            None
        };
        let denial = denial.unwrap_or(&Denial::NotAnAgentRoute);
        return denied(denial.code(), denial.explain(None, "").reason);
    };
    with_assertion(value)
}

fn with_assertion(value: String) -> HttpRequestResult {
    // Overwriting, so that nothing that the sandbox put there arrives.
    let header_mutations = vec![overwrite(ASSERTION_HEADER, value)];
    HttpRequestResult {
        decision: Decision::Allow.into(),
        header_mutations,
        ..HttpRequestResult::default()
    }
}

fn overwrite(name: &str, value: String) -> HeaderMutation {
    let (name, on_existing) = (name.into(), ExistingHeaderAction::Overwrite.into());
    HeaderMutation { operation: Some(Operation::Write(WriteHeader { name, value, on_existing })) }
}

fn verdict(decided: &CallDecided, replacement: Option<Vec<u8>>) -> HttpRequestResult {
    let (verdict, findings) = (&decided.verdict, findings(decided));
    let Some(denial) = verdict.denials.first() else {
        let (decision, has_body) = (Decision::Allow.into(), replacement.is_some());
        let body = replacement.unwrap_or_default();
        // OpenShell does not show the body of a compressed response.
        let uncompressed =
            decided.call.settles().then(|| overwrite("accept-encoding", "identity".into()));
        return HttpRequestResult {
            decision,
            has_body,
            body,
            findings,
            header_mutations: Vec::from_iter(uncompressed),
            ..HttpRequestResult::default()
        };
    };
    let provider = verdict.destination.as_ref().map(|destination| &destination.provider);
    HttpRequestResult {
        findings,
        ..denied(denial.code(), denial.message(provider, verdict.currency()))
    }
}

/// One for each entity type. It is `redacted` only if no match of that type left.
fn findings(decided: &CallDecided) -> Vec<Finding> {
    let Some(content) = decided.call.body.content() else { return Vec::new() };
    let mut types = BTreeMap::new();
    for (finding, action) in decided.verdict.findings(content) {
        if decided.verdict.reports(finding) {
            let (count, tier, redacted) =
                types.entry(&finding.entity).or_insert((0u32, finding.tier, true));
            (*count, *tier) = (count.saturating_add(finding.count), finding.tier.max(*tier));
            *redacted &= action == PiiAction::Redact && decided.verdict.allowed();
        }
    }
    let finding = |(entity, (count, tier, redacted))| Finding {
        r#type: format!("talon.pii.{entity}"),
        label: if redacted { "redacted" } else { "detected" }.into(),
        count,
        severity: if tier == Tier::Confidential { "high" } else { "low" }.into(),
        ..Finding::default()
    };
    types.into_iter().take(FINDINGS_MAX).map(finding).collect()
}

fn labelled(mut result: HttpRequestResult, entry: Option<&Entry>) -> HttpRequestResult {
    let decision = if result.decision() == Decision::Allow { "allow" } else { "deny" };
    let agent =
        entry.and_then(|entry| entry.event.about().owner).map(|(_, agent)| agent.to_string());
    let labels = [
        ("talon_decision", Some(decision.to_owned())),
        ("talon_evidence_id", entry.map(evidence::id_of)),
        ("talon_agent", agent),
    ];
    result.metadata =
        labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect();
    result
}
