//! Evidence: what a record of the log says, under the field names that auditors' tools know.
//!
//! An evidence record follows from one log record alone, so only an index is stored.

mod administration;
mod call;
mod index;
mod record;

pub use index::{Filter, Index, Order};
pub use record::*;
use talon_domain::{Entry, Event, Seq};

impl Evidence {
    /// `None` for the log's own bookkeeping.
    pub fn of(entry: &Entry) -> Option<Self> {
        let (tenant, agent) = entry.event.owner().unzip();
        let id = id_of(entry);
        let mut evidence = Self {
            correlation_id: id.clone(),
            id,
            timestamp: entry.time,
            tenant_id: tenant.map(ToString::to_string).unwrap_or_default(),
            agent_id: agent.map(ToString::to_string).unwrap_or_default(),
            invocation_type: invocation_type(&entry.event)?.into(),
            signature: format!("hmac-sha256:{}", entry.mac),
            log: LogPlace { id: entry.log.to_string(), sequence: entry.seq },
            ..Self::default()
        };
        match &entry.event {
            Event::CallDecided(decided) => evidence.describe_call(decided),
            Event::IdentityRefused { failure, sandbox } => {
                evidence.describe_refusal(*failure, sandbox.as_ref())
            }
            event => evidence.describe_administration(event),
        }
        Some(evidence)
    }

    /// One line for a list.
    pub fn summary(&self) -> String {
        let decision = &self.policy_decision;
        let redacted = self.classification.input_pii_redacted.then_some("redacted");
        let subject = self.change.as_ref().map_or(&self.execution.model_used, |it| &it.subject);
        let words = [&self.agent_id, &decision.action, &decision.reason_code, subject];
        let words =
            words.into_iter().map(String::as_str).chain(redacted).filter(|it| !it.is_empty());
        words.collect::<Vec<_>>().join(" ")
    }
}

/// A prefix for the kind, the start of the log's id, and the record's number.
pub fn id_of(entry: &Entry) -> String {
    let is_call = matches!(entry.event, Event::CallDecided(_) | Event::IdentityRefused { .. });
    let log = u32::from_be_bytes(std::array::from_fn(|at| entry.log.0[at]));
    format!("{}_{log:08x}_{}", if is_call { "gw" } else { "adm" }, entry.seq)
}

pub(crate) fn seq_in(id: &str) -> Option<Seq> {
    id.rsplit_once('_')?.1.parse().ok()
}

pub(crate) fn invocation_type(event: &Event) -> Option<&'static str> {
    Some(match event {
        Event::LogCreated { .. } | Event::GenerationPart { .. } => return None,
        Event::CallDecided(it) if it.call.route.is_some_and(|route| route.counts_tokens()) => {
            "gateway_count_tokens"
        }
        Event::CallDecided(_) | Event::IdentityRefused { .. } => "gateway",
        Event::IdentityRefusalsCounted { .. } => "identity_failures",
        Event::GenerationActivated { .. } | Event::GenerationRejected(_) => "config_reload",
        Event::AgentDisabled { .. } | Event::AgentEnabled { .. } => "agent_state",
        Event::SubjectBound { .. } | Event::SubjectUnbound { .. } => "workload_binding",
        Event::SecretSet(_) | Event::SecretDeleted { .. } => "secret_change",
        Event::SessionCompleted { .. } => "session_lifecycle",
    })
}
