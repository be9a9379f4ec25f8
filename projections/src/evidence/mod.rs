//! Evidence: what a record of the log says, under the field names that auditors' tools know.
//!
//! An evidence record follows from one log record alone, so only an index is stored.

mod action;
mod administration;
mod call;
mod external;
mod index;
mod record;
mod reply;
mod run;

pub use action::ActionLifecycle;
pub use index::{Filter, Index};
pub use record::*;
pub use run::RunLifecycle;
use talon_domain::{Ending, Entry, Event, IdentityFailure, LogId, Seq};

impl Evidence {
    /// `None` for the log's own bookkeeping.
    pub fn of(entry: &Entry) -> Option<Self> {
        let about = entry.event.about();
        let (tenant, agent) = about.owner.unzip();
        let id = id_of(entry);
        let mut evidence = Self {
            correlation_id: id.clone(),
            id,
            session_id: about.session.map(|(_, asserted)| asserted.to_string()).unwrap_or_default(),
            session: about.session.map(|(it, _)| SessionPlace { id: it.id, sequence: it.ordinal }),
            timestamp: entry.time,
            tenant_id: tenant.map(ToString::to_string).unwrap_or_default(),
            agent_id: agent.map(ToString::to_string).unwrap_or_default(),
            invocation_type: invocation_type(&entry.event)?.into(),
            signature: format!("hmac-sha256:{}", entry.mac),
            log: LogPlace { id: entry.log.to_string(), sequence: entry.seq },
            ..Self::default()
        };
        match &entry.event {
            Event::CallDecided(decided) => evidence.describe_call(decided, entry.log),
            Event::CallSettled(settled) => evidence.describe_settlement(settled, entry.log),
            Event::CallFailed(failed) => evidence.describe_giving_up(failed, entry.log),
            Event::StrayReply(stray) => evidence.describe_stray_reply(stray),
            Event::Operation(event) => evidence.describe_action(event),
            Event::Run(event) => evidence.describe_run(event),
            Event::ToolCallRefused(refused) => evidence.describe_tool_refusal(refused),
            Event::SelfCallDecided(call) => evidence.describe_self_call(call),
            Event::ExternalDenied { denial, .. } => evidence.describe_external(denial),
            Event::IdentityRefused { failure, sandbox } => {
                evidence.describe_refusal(*failure, sandbox.as_ref())
            }
            event => evidence.describe_administration(event),
        }
        Some(evidence)
    }

    /// The step of an operation or a run, or else the invocation type.
    pub fn kind(&self) -> &str {
        let of_run = self.run_lifecycle.as_ref().map(|step| &step.event);
        self.action_lifecycle
            .as_ref()
            .map(|step| &step.event)
            .or(of_run)
            .unwrap_or(&self.invocation_type)
    }

    /// One line for a list.
    pub fn summary(&self) -> String {
        if let Some(step) = &self.action_lifecycle {
            return step.summary();
        } else if let Some(step) = &self.run_lifecycle {
            return step.summary();
        }
        let decision = &self.policy_decision;
        let redacted = self.classification.pii_redacted.then_some("redacted");
        let action = match &self.response {
            Some(it) if it.ending == Ending::Completed => "reply".into(),
            Some(it) => {
                format!("reply: {} {}", it.ending, call::text(it.http_status)).trim().into()
            }
            None => decision.action.clone(),
        };
        let again = self.failover.as_ref().and_then(|it| it.role.strip_suffix("_decision"));
        let subject = self.change.as_ref().map_or(&self.execution.model_used, |it| &it.subject);
        let words = [&self.agent_id, &action, &decision.reason_code, subject];
        let words = words
            .into_iter()
            .map(String::as_str)
            .chain(again)
            .chain(redacted)
            .filter(|it| !it.is_empty());
        words.collect::<Vec<_>>().join(" ")
    }
}

/// A prefix for the kind, the start of the log's id, and the record's number.
pub fn id_of(entry: &Entry) -> String {
    let prefix = match entry.event {
        Event::CallDecided(_)
        | Event::CallSettled(_)
        | Event::CallFailed(_)
        | Event::StrayReply(_)
        | Event::IdentityRefused { .. }
        | Event::SelfCallDecided(_) => "gw",
        Event::Operation(_) | Event::ToolCallRefused(_) => "act",
        Event::Run(_) => "nat",
        Event::ExternalDenied { .. } => "ext",
        _ => "adm",
    };
    id(prefix, (entry.log, entry.seq))
}

pub(crate) fn id(prefix: &str, (log, seq): (LogId, Seq)) -> String {
    let log = u32::from_be_bytes(std::array::from_fn(|at| log.0[at]));
    format!("{prefix}_{log:08x}_{seq}")
}

pub(crate) fn seq_in(id: &str) -> Option<Seq> {
    id.rsplit_once('_')?.1.parse().ok()
}

pub(crate) fn invocation_type(event: &Event) -> Option<&'static str> {
    Some(match event {
        Event::LogCreated { .. }
        | Event::GenerationPart { .. }
        | Event::WebhookAdded { .. }
        | Event::CheckpointPublished { .. }
        | Event::FileBindingEnded { .. }
        | Event::WebhookDelivered { .. } => return None,
        Event::LogContinued(_) => "log_continued",
        Event::KeysRotated(_) => "key_rotation",
        Event::ExternalDenied { .. } => "external_runtime_event",
        Event::CallDecided(it) if it.call.route.is_some_and(|route| route.counts_tokens()) => {
            "gateway_count_tokens"
        }
        Event::IdentityRefused {
            failure: IdentityFailure::ApiKey | IdentityFailure::SignIn,
            ..
        } => "authentication_failure",
        Event::CallDecided(_) | Event::IdentityRefused { .. } => "gateway",
        Event::CallSettled(it) if it.is_failed_try() => "gateway_failover_attempt",
        Event::CallSettled(_) | Event::StrayReply(_) => "gateway_response",
        Event::CallFailed(_) => "gateway_failure",
        Event::IdentityRefusalsCounted { .. } => "identity_failures",
        Event::AgentRefusalsCounted(_) => "counted_denials",
        Event::GenerationActivated { .. } | Event::GenerationRejected(_) => "config_reload",
        Event::AgentDisabled { .. } | Event::AgentEnabled { .. } => "agent_state",
        Event::SubjectBound { .. } | Event::SubjectUnbound { .. } => "workload_binding",
        Event::SecretSet(_) | Event::SecretDeleted { .. } => "secret_change",
        Event::SessionCompleted { .. } => "session_lifecycle",
        Event::Operation(_) => "action_lifecycle",
        Event::Run(_) => "run_lifecycle",
        Event::ToolCallRefused(_) => "mcp_refusal",
        Event::SelfCallDecided(_) => "workload_assertion",
        Event::BudgetThresholdCrossed(_) => "budget_threshold",
        Event::CredentialIssued(_) | Event::CredentialRevoked { .. } => "credential_change",
    })
}
