//! Shortens an evidence record to a kind and one line, for lists and timelines.

use talon_domain::call::Ending;

use super::record::{ActionLifecycle, Evidence, ResponseFacts, RunLifecycle};
use crate::text::{join_words, or_empty};

impl Evidence {
    /// The step of an operation or a run, or else the invocation type.
    pub fn kind(&self) -> &str {
        if let Some(step) = &self.action_lifecycle {
            &step.event
        } else if let Some(step) = &self.run_lifecycle {
            &step.event
        } else {
            &self.invocation_type
        }
    }

    /// One line that says what happened. It is for people, and programs should not parse it.
    pub fn summary(&self) -> String {
        if let Some(step) = &self.action_lifecycle {
            return step.summary();
        }
        if let Some(step) = &self.run_lifecycle {
            return step.summary();
        }
        let decision = &self.policy_decision;
        let mut action = match &self.response {
            Some(response) => response.summary(),
            None => decision.action.clone(),
        };
        if let Some(failure) = self.execution.connect_failure {
            action += &format!(" ({failure})");
        }
        let subject = match &self.change {
            Some(change) => &change.subject,
            None => &self.execution.model_used,
        };
        let failover = self.failover.as_ref();
        let later_try = failover
            .and_then(|failover| failover.role.strip_suffix("_decision"))
            .unwrap_or_default();
        let redacted = if self.classification.pii_redacted { "redacted" } else { "" };
        join_words(&[&self.agent_id, &action, &decision.reason_code, subject, later_try, redacted])
    }
}

impl ResponseFacts {
    fn summary(&self) -> String {
        match (self.ending, self.http_status) {
            (Ending::Completed, _) => "reply".into(),
            (ending, Some(status)) => format!("reply: {ending} {status}"),
            (ending, None) => format!("reply: {ending}"),
        }
    }
}

impl ActionLifecycle {
    fn summary(&self) -> String {
        let by = or_empty(self.reviewer_principal.as_ref().map(|name| format!("by {name}")));
        let what =
            join_words(&[&self.event, &self.refusal_code, &self.decision, &by, &self.outcome_code]);
        format!("{} {}: {what} -> {}", self.action, self.operation_id, self.operation_status)
    }
}

impl RunLifecycle {
    fn summary(&self) -> String {
        let what = match &*self.event {
            "run_started" => format!("started with {} at {}", self.model, self.provider),
            "run_replied" => format!("step {}: the model replied", self.steps),
            "run_answered" => format!("step {}: a result went back", self.steps),
            "run_erased" => "checkpoints erased".into(),
            _ => self.run_status.to_string(),
        };
        if self.code.is_empty() || self.code == what {
            return format!("run {what}");
        }
        format!("run {what} ({})", self.code)
    }
}
