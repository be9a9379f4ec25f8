//! Gives each kind of event its invocation type and its evidence id.

use talon_domain::denial::IdentityFailure;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{LogId, Seq};

use super::{access, custody};

/// The `invocation_type` of an event's evidence, or `None` if the event has no evidence.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
pub(super) fn invocation_type(event: &Event) -> Option<&'static str> {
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
        Event::CallDecided(decided)
            if decided.call.route.is_some_and(|route| route.counts_tokens()) =>
        {
            "gateway_count_tokens"
        }
        Event::IdentityRefused {
            failure: IdentityFailure::ApiKey | IdentityFailure::SignIn,
            ..
        } => "authentication_failure",
        Event::CallDecided(_) | Event::IdentityRefused { .. } => "gateway",
        Event::CallSettled(settled) if settled.is_failed_try() => "gateway_failover_attempt",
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
        Event::Intercepted(_) => "gateway_interception",
        Event::McpDecided(_) => "mcp_request",
        Event::McpReplied(_) => "mcp_response",
        Event::BudgetThresholdCrossed(_) => "budget_threshold",
        Event::CredentialIssued(_) | Event::CredentialRevoked { .. } => "credential_change",
        Event::Custody(event) => custody::invocation_type(event),
        Event::Access(event) => access::invocation_type(event)?,
        Event::WebhookSwitched { .. } | Event::WebhookSkipped { .. } => "webhook_state",
    })
}

/// The prefix of the ids of records about model calls.
const GATEWAY: &str = "gw";
/// The prefix of the ids of records about actions.
const ACTION: &str = "act";

/// The id of an entry's evidence: a prefix for the kind, the start of the log's id, and the
/// record's number.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
pub fn id_of(entry: &Entry) -> String {
    let prefix = match entry.event {
        Event::CallDecided(_)
        | Event::CallSettled(_)
        | Event::CallFailed(_)
        | Event::StrayReply(_)
        | Event::IdentityRefused { .. }
        | Event::SelfCallDecided(_) => GATEWAY,
        Event::Operation(_) | Event::ToolCallRefused(_) => ACTION,
        Event::Run(_) => "nat",
        Event::McpDecided(_) | Event::McpReplied(_) => "mcp",
        Event::Intercepted(_) => "int",
        Event::ExternalDenied { .. } => "ext",
        Event::LogCreated { .. }
        | Event::LogContinued(_)
        | Event::KeysRotated(_)
        | Event::CheckpointPublished { .. }
        | Event::GenerationPart { .. }
        | Event::GenerationActivated { .. }
        | Event::GenerationRejected(_)
        | Event::AgentDisabled { .. }
        | Event::AgentEnabled { .. }
        | Event::SubjectBound { .. }
        | Event::SubjectUnbound { .. }
        | Event::FileBindingEnded { .. }
        | Event::SecretSet(_)
        | Event::SecretDeleted { .. }
        | Event::IdentityRefusalsCounted { .. }
        | Event::AgentRefusalsCounted(_)
        | Event::SessionCompleted { .. }
        | Event::BudgetThresholdCrossed(_)
        | Event::CredentialIssued(_)
        | Event::CredentialRevoked { .. }
        | Event::Access(_)
        | Event::Custody(_)
        | Event::WebhookSwitched { .. }
        | Event::WebhookSkipped { .. }
        | Event::WebhookAdded { .. }
        | Event::WebhookDelivered { .. } => "adm",
    };
    format_id(prefix, entry.log, entry.seq)
}

/// The evidence id of a record that is known to be about a model call.
pub(super) fn gateway_id(log: LogId, seq: Seq) -> String {
    format_id(GATEWAY, log, seq)
}

/// The evidence id of a record that is known to be about an operation.
pub(crate) fn action_id(log: LogId, seq: Seq) -> String {
    format_id(ACTION, log, seq)
}

fn format_id(prefix: &str, log: LogId, seq: Seq) -> String {
    let log_start = u32::from_be_bytes(std::array::from_fn(|index| log.0[index]));
    format!("{prefix}_{log_start:08x}_{seq}")
}

/// The record's number in an evidence id. The rest of the id is not checked.
pub(super) fn seq_in(id: &str) -> Option<Seq> {
    let (_, seq) = id.rsplit_once('_')?;
    seq.parse().ok()
}
