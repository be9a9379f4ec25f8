//! Translates the runtime's decision into the interceptor's result.

use talon_domain::event::{Entry, Event};
use talon_domain::interception::{
    Interception, InterceptionDenial, InterceptionStage, InterceptionVerdict,
};
use talon_projections::evidence;
use talon_proto::interceptor::{InterceptorResult, JsonPatch};
use talon_proto::protobuf_of;
use talon_runtime::Undecided;

use super::call::InterceptedCall;
use crate::openshell::policy::PolicyFindings;

/// The denial of a call that never came to a verdict.
pub(super) fn of_undecided(undecided: &Undecided) -> InterceptorResult {
    let status = match undecided {
        Undecided::Unidentified { .. } => "PERMISSION_DENIED",
        // A supervisor tries again after this one.
        _ => "UNAVAILABLE",
    };
    denied(status, format!("Talon: {}: {}", undecided.code(), undecided.message()))
}

/// The result for a decided call. One that has no record needed no amendment.
pub(super) fn of_decision(
    entry: Option<&Entry>,
    call: &InterceptedCall,
    findings: PolicyFindings,
) -> InterceptorResult {
    let allowed = InterceptorResult { allowed: true, ..InterceptorResult::default() };
    let Some(entry) = entry else { return allowed };
    let Event::Intercepted(interception) = &entry.event else {
        return of_undecided(&Undecided::LogUnavailable);
    };
    let evidence_id = evidence::id_of(entry);
    let mut result = match interception.verdict {
        // The gateway takes no denial after the commit. The sandbox simply stays unbound.
        _ if interception.call.stage == InterceptionStage::Committed => allowed,
        InterceptionVerdict::Denied(denial) => {
            of_denial(denial, interception, &findings, &evidence_id)
        }
        InterceptionVerdict::Amended => InterceptorResult {
            patches: amendment(call, findings).into_iter().collect(),
            ..allowed
        },
        InterceptionVerdict::Allowed
        | InterceptionVerdict::Bound
        | InterceptionVerdict::Unbound => allowed,
    };
    result.log_annotations.insert("talon_evidence_id".into(), evidence_id);
    result
}

fn denied(status: &str, reason: String) -> InterceptorResult {
    InterceptorResult { reason, status_code: status.into(), ..InterceptorResult::default() }
}

fn of_denial(
    denial: InterceptionDenial,
    interception: &Interception,
    findings: &PolicyFindings,
    evidence_id: &str,
) -> InterceptorResult {
    let mut sentences = vec![format!("Talon: {denial} ({evidence_id})")];
    for words in denial.explain(&interception.call) {
        sentences.push(format!("{}; {}", words.reason, words.fix));
    }
    // A supervisor whose policy gets this status waits for a better one. Any other ends its sandbox.
    let mut status = "FAILED_PRECONDITION";
    if denial == InterceptionDenial::ClaimNotAllowed {
        status = "PERMISSION_DENIED";
    } else if !findings.culprits.is_empty() {
        let culprits: Vec<_> = findings.culprits.iter().map(String::as_str).collect();
        sentences.push(format!("look at {}", culprits.join(", ")));
    }
    denied(status, sentences.join(": "))
}

/// Adding a member replaces any that is there, so one patch serves a policy with or without entries.
fn amendment(call: &InterceptedCall, findings: PolicyFindings) -> Option<JsonPatch> {
    Some(JsonPatch {
        op: "add".into(),
        path: format!("{}/networkMiddlewares", call.policy_pointer()?),
        value: Some(protobuf_of(findings.amended_entries?)),
        from: String::new(),
    })
}
