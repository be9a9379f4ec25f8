//! An evidence record as one line: what kind of thing it is about, what happened, and that thing's own
//! status.

use maud::{Markup, html};
use talon_domain::money::Money;
use talon_projections::evidence::{ActionLifecycle, Evidence, Handling};
use talon_projections::names::{Names, name_in};

use super::markup::badge;
use super::text::{capitalized, counted, list, rounded, words};

pub(super) struct RecordLine {
    /// This is a word such as "Request" or "Approval".
    pub(super) kind: &'static str,
    pub(super) title: String,
    pub(super) detail: String,
    /// It is empty if the record has no status.
    status: String,
    /// These stand before the status, and say for example that data was redacted or that a call has recovered.
    remarks: Vec<&'static str>,
}

impl RecordLine {
    pub(super) fn of(record: &Evidence) -> Self {
        let mut line = if let Some(step) = &record.action_lifecycle {
            Self::of_an_action(step, &record.names)
        } else if let Some(step) = &record.run_lifecycle {
            let title = capitalized(&record.summary());
            Self::new("Run", title, Vec::new(), step.run_status.to_string())
        } else if record.invocation_type.starts_with("gateway") {
            Self::of_a_call(record)
        } else {
            Self::of_another_event(record)
        };
        line.add_data_and_flow(record);
        if failover_role(record) == "recovered" {
            line.remarks.push("recovered");
        }
        line
    }

    pub(super) fn badges(&self) -> Markup {
        html! {
            @for remark in &self.remarks { (badge(remark)) " " }
            @if !self.status.is_empty() { (badge(&self.status)) " " }
        }
    }

    fn add_data_and_flow(&mut self, record: &Evidence) {
        let mut details = vec![std::mem::take(&mut self.detail)];
        details.push(capitalized(&list(&record.classification.handling)));
        let traced_calls = record.flow.iter().flat_map(|flow| &flow.calls);
        for violation in traced_calls.flat_map(|call| &call.violations) {
            details.push(format!("Flow rule {}: {}", violation.rule_id, violation.effect));
        }
        self.detail = joined(details);

        let has_flow_warning = record.gateway_annotations.iter().any(|note| note == "flow_warning");
        let remarks = [
            ("in_clear", record.handled(Handling::InClear)),
            ("redacted", record.handled(Handling::Redacted)),
            ("flow_warning", has_flow_warning),
        ];
        self.remarks
            .extend(remarks.into_iter().filter_map(|(remark, applies)| applies.then_some(remark)));
    }

    fn new(kind: &'static str, title: String, details: Vec<String>, status: String) -> Self {
        Self { kind, title, detail: joined(details), status, remarks: Vec::new() }
    }

    fn of_an_action(step: &ActionLifecycle, names: &Names) -> Self {
        let subject = match step.plan_version {
            Some(version) => format!("plan, version {version}"),
            None => step.action.to_string(),
        };
        let title = format!("{}: {subject}", words(&step.event));
        let mut details = vec![step.operation_id.to_string()];
        if let Some(reviewer) = &step.reviewer_principal {
            details.push(format!("{} by {}", step.decision, name_in(names, reviewer.as_str())));
        }
        details.push(step.refusal_code.clone());
        details.push(step.outcome_code.clone());

        let about = step.event.split('_').next();
        if !step.refusal_code.is_empty() {
            Self::new("Refusal", title, details, "refused".into())
        } else if about == Some("approval") {
            let status = step.approval_status.map_or("pending".into(), |status| status.to_string());
            Self::new("Approval", title, details, status)
        } else if about == Some("attempt")
            && let Some(status) = step.attempt_status
        {
            Self::new("Attempt", title, details, status.to_string())
        } else {
            Self::new("Operation", title, details, step.operation_status.to_string())
        }
    }

    fn of_a_call(record: &Evidence) -> Self {
        let (kind, usual_status) = match (&*record.invocation_type, failover_role(record)) {
            ("gateway_failure", _) => ("Failure", "failed"),
            ("gateway_failover_attempt", _) => ("Try", "failed"),
            ("gateway_response", _) => ("Reply", "completed"),
            (_, "retry_decision") => ("Retry", "allowed"),
            (_, "fallback_decision") => ("Fallback", "allowed"),
            _ => ("Request", "allowed"),
        };
        let model = &record.execution.model_used;
        let title = if model.is_empty() { kind.into() } else { format!("{kind}: {model}") };
        let status = if record.status.is_empty() { usual_status } else { &record.status };
        Self::new(kind, title, call_details(record), status.into())
    }

    fn of_another_event(record: &Evidence) -> Self {
        let decision = &record.policy_decision;
        let title =
            format!("{}: {}", words(&record.invocation_type), decision.action.replace('_', " "));
        let mut details = vec![decision.reason_code.clone()];
        if let Some(change) = &record.change {
            details.push(name_in(&record.names, &change.subject).into());
        }
        details.extend(record.administrator().map(|name| format!("by {name}")));
        Self::new("Event", title, details, record.status.clone())
    }
}

/// The details that are empty are left out.
fn joined(mut details: Vec<String>) -> String {
    details.retain(|detail| !detail.is_empty());
    details.join(" · ")
}

fn failover_role(record: &Evidence) -> &str {
    record.failover.as_ref().map_or("", |failover| &failover.role)
}

fn call_details(record: &Evidence) -> Vec<String> {
    let mut details = Vec::new();
    if !record.policy_decision.allowed {
        let explanations = record.explanations.iter();
        details.push(list(explanations.map(|explanation| capitalized(&explanation.reason))));
    }
    if let Some(status) = record.response.as_ref().and_then(|response| response.http_status)
        && status >= 300
    {
        details.push(format!("HTTP {status}"));
    }
    let execution = &record.execution;
    if execution.tokens.total() > 0 {
        details.push(counted(execution.tokens.total(), "token"));
    }
    if execution.cost > Money::ZERO {
        details.push(rounded(execution.cost, &execution.currency));
    }
    details
}
