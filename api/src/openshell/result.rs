//! Translates the runtime's answer into OpenShell's result. A result that breaks OpenShell's bounds
//! counts as a failure, which `fail_open` lets through, so nothing of the caller's is ever put into one.

use std::collections::BTreeMap;

use talon_domain::call::{AppLabels, CallDecided};
use talon_domain::content::Tier;
use talon_domain::denial::Denial;
use talon_domain::encoding::is_default;
use talon_domain::event::{Entry, Event};
use talon_domain::mcp::McpDecided;
use talon_domain::policy::PiiAction;
use talon_projections::evidence;
use talon_proto::header_mutation::Operation;
use talon_proto::{
    Decision, ExistingHeaderAction, FINDINGS_MAX, Finding, HeaderMutation, HttpRequestResult,
    RemoveHeader, WriteHeader,
};
use talon_runtime::{ASSERTION_HEADER, Answer, Undecided};

const REASON_BYTES_MAX: usize = 4096;

/// The result for an answer, labelled with its decision, evidence record and agent.
pub(super) fn of_answer(answer: Answer) -> HttpRequestResult {
    match answer {
        Answer::Decided { entry, replacement } => {
            let result = match &entry.event {
                Event::CallDecided(decided) => of_call(decided, replacement),
                Event::McpDecided(decided) => of_mcp_request(decided, replacement),
                _ => return of_undecided(&Undecided::LogUnavailable),
            };
            labelled(result, Some(&entry))
        }
        Answer::SelfCall { entry, assertion } => {
            let result = match assertion {
                Some(assertion) => allowed_self_call(assertion),
                None => denied_self_call(&entry),
            };
            labelled(result, Some(&entry))
        }
        Answer::UnrecordedSelfCall { assertion } => labelled(allowed_self_call(assertion), None),
        Answer::Undecided(undecided) => of_undecided(&undecided),
    }
}

/// The denial of a call that never came to a verdict.
pub(super) fn of_undecided(undecided: &Undecided) -> HttpRequestResult {
    labelled(denied(undecided.code(), undecided.message()), undecided.entry())
}

fn denied(code: &str, mut reason: String) -> HttpRequestResult {
    reason.truncate(reason.floor_char_boundary(REASON_BYTES_MAX));
    HttpRequestResult {
        decision: Decision::Deny.into(),
        reason_code: code.into(),
        reason,
        ..HttpRequestResult::default()
    }
}

fn denied_self_call(entry: &Entry) -> HttpRequestResult {
    let recorded = match &entry.event {
        Event::SelfCallDecided(call) => call.denial.as_ref(),
        _ => None,
    };
    let denial = recorded.unwrap_or(&Denial::NotAnAgentRoute);
    denied(denial.code(), denial.explain(None, "").reason)
}

fn allowed_self_call(assertion: String) -> HttpRequestResult {
    HttpRequestResult {
        decision: Decision::Allow.into(),
        // The header is overwritten, so that nothing that the sandbox put there arrives.
        header_mutations: vec![overwrite(ASSERTION_HEADER, assertion)],
        ..HttpRequestResult::default()
    }
}

fn overwrite(name: &str, value: String) -> HeaderMutation {
    let write = WriteHeader {
        name: name.into(),
        value,
        on_existing: ExistingHeaderAction::Overwrite.into(),
    };
    HeaderMutation { operation: Some(Operation::Write(write)) }
}

fn remove(name: &str) -> HeaderMutation {
    HeaderMutation { operation: Some(Operation::Remove(RemoveHeader { name: name.into() })) }
}

fn of_call(decided: &CallDecided, replacement: Option<Vec<u8>>) -> HttpRequestResult {
    let verdict = &decided.verdict;
    let findings = findings(decided);
    if let Some(denial) = verdict.denials.first() {
        let provider = verdict.destination.as_ref().map(|destination| &destination.provider);
        let message = denial.message(provider, verdict.currency());
        return HttpRequestResult { findings, ..denied(denial.code(), message) };
    }
    let mut result = HttpRequestResult { findings, ..allowed(replacement, decided.call.settles()) };
    // The names of an app's users are for Talon, and not for the provider.
    if !is_default(&decided.call.claims.labels) {
        let headers = [AppLabels::END_USER_HEADER, AppLabels::TAGS_HEADER];
        result.header_mutations.extend(headers.map(remove));
    }
    result
}

fn of_mcp_request(decided: &McpDecided, replacement: Option<Vec<u8>>) -> HttpRequestResult {
    match decided.verdict.denials.first() {
        Some(denial) => denied(denial.code(), denial.message(None, "")),
        None => allowed(replacement, decided.request.delegation.hooks.responses),
    }
}

fn allowed(replacement: Option<Vec<u8>>, reads_the_response: bool) -> HttpRequestResult {
    let mut header_mutations = Vec::new();
    if reads_the_response {
        // OpenShell does not show the body of a compressed response.
        header_mutations.push(overwrite("accept-encoding", "identity".into()));
    }
    HttpRequestResult {
        decision: Decision::Allow.into(),
        has_body: replacement.is_some(),
        body: replacement.unwrap_or_default(),
        header_mutations,
        ..HttpRequestResult::default()
    }
}

/// All the matches of one entity type.
struct EntityTotal {
    count: u32,
    highest_tier: Tier,
    /// Whether none of the matches reaches the provider as it was.
    all_redacted: bool,
}

/// Gives one finding for each entity type.
fn findings(decided: &CallDecided) -> Vec<Finding> {
    let Some(content) = decided.call.body.content() else { return Vec::new() };
    let verdict = &decided.verdict;
    let mut totals = BTreeMap::new();
    for (finding, action) in verdict.findings(content) {
        if !verdict.reports(finding) {
            continue;
        }
        let empty = EntityTotal { count: 0, highest_tier: finding.tier, all_redacted: true };
        let total = totals.entry(&finding.entity).or_insert(empty);
        total.count = total.count.saturating_add(finding.count);
        total.highest_tier = total.highest_tier.max(finding.tier);
        total.all_redacted &= action == PiiAction::Redact && verdict.allowed();
    }
    let reported = totals.into_iter().take(FINDINGS_MAX).map(|(entity, total)| Finding {
        r#type: format!("talon.pii.{entity}"),
        label: if total.all_redacted { "redacted" } else { "detected" }.into(),
        count: total.count,
        severity: if total.highest_tier == Tier::Confidential { "high" } else { "low" }.into(),
        ..Finding::default()
    });
    reported.collect()
}

/// Adds the metadata by which OpenShell's own log can be matched with Talon's evidence.
fn labelled(mut result: HttpRequestResult, entry: Option<&Entry>) -> HttpRequestResult {
    let decision = if result.decision() == Decision::Allow { "allow" } else { "deny" };
    result.metadata.insert("talon_decision".into(), decision.into());
    let Some(entry) = entry else { return result };
    result.metadata.insert("talon_evidence_id".into(), evidence::id_of(entry));
    if let Some((_tenant, agent)) = entry.event.about().owner {
        result.metadata.insert("talon_agent".into(), agent.to_string());
    }
    result
}
