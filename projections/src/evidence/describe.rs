//! Starts an evidence record with what all kinds share, and hands it to the code for its kind.

use talon_domain::event::{Entry, Event};
use talon_domain::ids::LogId;

use super::handling;
use super::kind::{id_of, invocation_type};
use super::record::{Evidence, LogPlace, SessionPlace};
use crate::text::or_empty;

/// The annotation of a secret that has only been encrypted again.
pub(super) const SAME_VALUE: &str = "same_value_encrypted_again";

impl Evidence {
    /// The evidence of an entry, or `None` for the log's own bookkeeping.
    pub fn of(entry: &Entry) -> Option<Self> {
        let about = entry.event.about();
        let (tenant, agent) = about.owner.unzip();
        let id = id_of(entry);
        let mut evidence = Self {
            correlation_id: id.clone(),
            id,
            session_id: or_empty(about.session.map(|(_, asserted)| asserted)),
            session: about
                .session
                .map(|(place, _)| SessionPlace { id: place.id, sequence: place.ordinal }),
            timestamp: entry.time,
            tenant_id: or_empty(tenant),
            agent_id: or_empty(agent),
            changed_by: or_empty(entry.by),
            invocation_type: invocation_type(&entry.event)?.into(),
            signature: format!("hmac-sha256:{}", entry.mac),
            log: LogPlace { id: entry.log.to_string(), sequence: entry.seq },
            ..Self::default()
        };
        evidence.describe(&entry.event, entry.log);
        evidence.classification.handling = handling::of(&entry.event);
        Some(evidence)
    }

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn describe(&mut self, event: &Event, log: LogId) {
        match event {
            Event::CallDecided(decided) => self.describe_call(decided, log),
            Event::CallSettled(settled) => self.describe_settlement(settled, log),
            Event::CallFailed(failed) => self.describe_giving_up(failed, log),
            Event::StrayReply(stray) => self.describe_stray_reply(stray),
            Event::SelfCallDecided(call) => self.describe_self_call(call),
            Event::Intercepted(interception) => self.describe_interception(interception),
            Event::McpDecided(decided) => self.describe_mcp_request(decided),
            Event::McpReplied(replied) => self.describe_mcp_reply(replied),
            Event::IdentityRefused { failure, sandbox, key } => {
                self.describe_refusal(*failure, sandbox.as_ref());
                self.key = key.map(Into::into);
            }
            Event::Operation(event) => self.describe_action(event),
            Event::Run(event) => self.describe_run(event),
            Event::ToolCallRefused(refused) => self.describe_tool_refusal(refused),
            Event::ExternalDenied { denial, .. } => self.describe_external(denial),
            Event::IdentityRefusalsCounted { since, counts } => {
                self.describe_identity_counts(*since, counts)
            }
            Event::AgentRefusalsCounted(counted) => self.describe_agent_counts(counted),
            Event::BudgetThresholdCrossed(threshold) => self.describe_threshold(threshold),
            Event::GenerationActivated { generation, .. } => self.describe_activation(*generation),
            Event::GenerationRejected(rejection) => self.describe_rejection(rejection),
            Event::KeysRotated(rotation) => self.describe_rotation(rotation),
            Event::LogContinued(succession) => self.describe_succession(succession),
            Event::SessionCompleted { asserted, .. } => {
                self.describe_change("session_completed", asserted)
            }
            Event::CredentialIssued(credential) => self.describe_credential(credential),
            Event::CredentialRevoked { id, name } => {
                self.describe_change("credential_revoked", format!("{name} ({id})"))
            }
            Event::Custody(event) => self.describe_custody(event),
            Event::Access(event) => self.describe_access(event),
            Event::WebhookSwitched { name, paused: true } => {
                self.describe_change("webhook_paused", name)
            }
            Event::WebhookSwitched { name, paused: false } => {
                self.describe_change("webhook_resumed", name)
            }
            Event::WebhookSkipped { name, through } => {
                self.describe_change("webhook_skipped", format!("{name} through record {through}"))
            }
            Event::AgentDisabled { .. } => self.describe_change("agent_disabled", ""),
            Event::AgentEnabled { .. } => self.describe_change("agent_enabled", ""),
            Event::SubjectBound { subject, .. } => self.describe_change("subject_bound", subject),
            Event::SubjectUnbound { subject, .. } => {
                self.describe_change("subject_unbound", subject)
            }
            Event::SecretSet(secret) => {
                self.describe_change("secret_set", &secret.name);
                if secret.resealed {
                    self.gateway_annotations.push(SAME_VALUE.into());
                }
            }
            Event::SecretDeleted { name } => self.describe_change("secret_deleted", name),
            // These have no invocation type, and so no evidence.
            Event::LogCreated { .. }
            | Event::CheckpointPublished { .. }
            | Event::FileBindingEnded { .. }
            | Event::GenerationPart { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => {}
        }
    }
}
