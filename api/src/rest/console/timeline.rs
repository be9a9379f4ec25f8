//! A record as one line: what kind of thing it is about, what happened, and that thing's own status.

use maud::{Markup, html};
use talon_domain::Money;
use talon_projections::evidence::{ActionLifecycle, Evidence};

use super::parts::{badge, clock, counted, list, rounded, sentence, words};

pub(super) struct Line {
    pub(super) kind: String,
    pub(super) title: String,
    pub(super) detail: String,
    statuses: Vec<String>,
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|it| !it.is_empty()).collect::<Vec<_>>().join(" · ")
}

impl Line {
    pub(super) fn of(record: &Evidence) -> Self {
        let (kind, title, detail, status) = match (&record.action_lifecycle, &record.run_lifecycle)
        {
            (Some(step), _) => of_an_action(step),
            (_, Some(step)) => {
                ("Run", sentence(&record.summary()), String::new(), step.run_status.to_string())
            }
            _ if record.invocation_type.starts_with("gateway") => of_a_call(record),
            _ => {
                let about = record.change.as_ref().map(|it| it.subject.clone()).unwrap_or_default();
                let detail = joined([record.policy_decision.reason_code.clone(), about]);
                let title = format!(
                    "{}: {}",
                    words(&record.invocation_type),
                    record.policy_decision.action.replace('_', " ")
                );
                ("Event", title, detail, record.status.clone())
            }
        };
        let redacted = record.classification.pii_redacted.then(|| "redacted".into());
        let recovered =
            record.failover.iter().map(|it| it.role.clone()).filter(|it| it == "recovered");
        let statuses = redacted
            .into_iter()
            .chain(recovered)
            .chain([status])
            .filter(|it| !it.is_empty())
            .collect();
        Self { kind: kind.into(), title, detail, statuses }
    }

    pub(super) fn badges(&self) -> Markup {
        html! { @for it in &self.statuses { (badge(it)) " " } }
    }
}

fn of_an_action(step: &ActionLifecycle) -> (&'static str, String, String, String) {
    let (kind, status) = match (step.event.split('_').next(), step.attempt_status) {
        _ if !step.refusal_code.is_empty() => ("Refusal", "refused".into()),
        (Some("approval"), _) => {
            ("Approval", step.approval_status.map_or("pending".into(), |it| it.to_string()))
        }
        (Some("attempt"), Some(status)) => ("Attempt", status.to_string()),
        _ => ("Operation", step.operation_status.to_string()),
    };
    let subject =
        step.plan_version.map_or(step.action.to_string(), |it| format!("plan, version {it}"));
    let by = list(step.reviewer_principal.iter().map(|it| format!("{} by {it}", step.decision)));
    let detail = joined([
        step.operation_id.to_string(),
        by,
        step.refusal_code.clone(),
        step.outcome_code.clone(),
    ]);
    (kind, format!("{}: {subject}", words(&step.event)), detail, status)
}

fn of_a_call(record: &Evidence) -> (&'static str, String, String, String) {
    let (execution, role) = (&record.execution, record.failover.as_ref().map_or("", |it| &it.role));
    let (kind, usual) = match (&*record.invocation_type, role) {
        ("gateway_failure", _) => ("Failure", "failed"),
        ("gateway_failover_attempt", _) => ("Try", "failed"),
        ("gateway_response", _) => ("Reply", "completed"),
        (_, "retry_decision") => ("Retry", "allowed"),
        (_, "fallback_decision") => ("Fallback", "allowed"),
        _ => ("Request", "allowed"),
    };
    let (found, tokens) = (&record.classification, execution.tokens.total());
    let found = list(found.pii_detected.union(&found.output_pii_types));
    let detail = joined([
        list(
            record
                .explanations
                .iter()
                .filter(|_| !record.policy_decision.allowed)
                .map(|it| sentence(&it.reason)),
        ),
        if found.is_empty() { found } else { format!("Found {found}") },
        list(
            record
                .response
                .iter()
                .filter_map(|it| it.http_status)
                .filter(|it| *it >= 300)
                .map(|it| format!("HTTP {it}")),
        ),
        if tokens > 0 { counted(tokens, "token") } else { String::new() },
        if execution.cost > Money::ZERO {
            rounded(execution.cost, &execution.currency)
        } else {
            String::new()
        },
    ]);
    let title = if execution.model_used.is_empty() {
        kind.into()
    } else {
        format!("{kind}: {}", execution.model_used)
    };
    (
        kind,
        title,
        detail,
        if record.status.is_empty() { usual.into() } else { record.status.clone() },
    )
}

pub(super) fn of(records: &[Evidence]) -> Markup {
    html! {
        ol.timeline {
            @for record in records {
                @let line = Line::of(record);
                li id=(record.id) data-kind=(line.kind) {
                    time datetime=(record.timestamp) title=(record.timestamp) { (clock(record.timestamp, "%T")) }
                    div { a href={ "/console/evidence/" (record.id) } { (line.title) } small { (line.detail) } }
                    span.statuses { (line.badges()) }
                }
            }
        }
    }
}
