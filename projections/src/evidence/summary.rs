//! Shortens an evidence record to a kind and one line, for lists and timelines.

use talon_domain::call::Ending;
use talon_domain::ids::OpaqueId;

use super::describe::SAME_VALUE;
use super::handling::Handling;
use super::record::{ActionLifecycle, Evidence, ResponseFacts, RunLifecycle};
use crate::names::{Names, name_in};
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

    /// Who made an administrative change, by name where that is known.
    pub fn administrator(&self) -> Option<&str> {
        (!self.changed_by.is_empty()).then(|| name_in(&self.names, &self.changed_by))
    }

    /// The name behind one of the record's opaque ids, or else the id.
    pub fn name_of(&self, id: impl Into<OpaqueId>) -> String {
        name_in(&self.names, &id.into().to_string()).into()
    }

    /// The key's id, with its holder if it has one. It is empty if the record names no key.
    pub fn key_and_holder(&self) -> String {
        let Some(key) = &self.key else { return String::new() };
        match key.holder {
            Some(holder) => {
                format!("{}, held by {}", key.id, self.name_of(holder))
            }
            None => key.id.to_string(),
        }
    }

    /// Whether this was done with any of the data that was found.
    pub fn handled(&self, handling: Handling) -> bool {
        self.classification.handling.iter().any(|data| data.handling == handling)
    }

    /// One line that says what happened. It is for people, and programs should not parse it.
    pub fn summary(&self) -> String {
        if let Some(step) = &self.action_lifecycle {
            return step.summary(&self.names);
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
            Some(change) => name_in(&self.names, &change.subject),
            None => &self.execution.model_used,
        };
        let failover = self.failover.as_ref();
        let later_try = failover
            .and_then(|failover| failover.role.strip_suffix("_decision"))
            .unwrap_or_default();
        let redacted = match (self.classification.pii_redacted, self.handled(Handling::InClear)) {
            (true, true) => "partly redacted",
            (true, false) => "redacted",
            (false, _) => "",
        };
        let is_resealed = self.gateway_annotations.iter().any(|note| note == SAME_VALUE);
        let same = if is_resealed { "(the same value, encrypted again)" } else { "" };
        let by = or_empty(self.administrator().map(|name| format!("by {name}")));
        join_words(&[
            &self.agent_id,
            &action,
            &decision.reason_code,
            subject,
            later_try,
            redacted,
            same,
            &by,
        ])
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
    fn summary(&self, names: &Names) -> String {
        let reviewer =
            self.reviewer_principal.as_ref().map(|reviewer| name_in(names, reviewer.as_str()));
        let by = or_empty(reviewer.map(|name| format!("by {name}")));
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
