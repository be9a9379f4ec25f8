//! Says which agent, session, sandbox, operation and run an event concerns.

use super::Event;
use crate::action::OperationEvent;
use crate::call::{InSession, Reservation};
use crate::ids::{AgentName, Owner, RunId, RuntimeRef, TenantId, Token};
use crate::limits::Threshold;

/// What an event is about, which is what views file it under.
#[derive(Debug, Clone, Copy, Default)]
pub struct About<'a> {
    pub owner: Option<(&'a TenantId, &'a AgentName)>,
    /// The event's place in its session, with that session's asserted id.
    pub session: Option<(InSession, &'a Token)>,
    pub sandbox: Option<&'a RuntimeRef>,
    /// Whether the event records that something was denied or refused.
    pub denial: bool,
}

impl Event {
    /// The agent, session and sandbox that this event concerns.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn about(&self) -> About<'_> {
        match self {
            Self::CallDecided(decided) => About {
                owner: decided.caller.as_ref().map(|caller| (&caller.tenant, &caller.agent)),
                session: decided.session.zip(decided.call.claims.asserted_session()),
                sandbox: decided.call.delegation().map(|delegation| &delegation.sandbox),
                denial: !decided.verdict.allowed(),
            },
            Self::CallSettled(settled) => About {
                denial: settled.reply.denial.is_some(),
                ..settled.reservation.about(settled.session)
            },
            Self::CallFailed(failed) => failed.reservation.about(failed.session),
            Self::StrayReply(stray) => About {
                sandbox: Some(&stray.request.sandbox),
                denial: stray.reply.denial.is_some(),
                ..stray.owner.about()
            },
            Self::SelfCallDecided(call) => About {
                owner: call.caller.as_ref().map(|caller| (&caller.tenant, &caller.agent)),
                session: None,
                sandbox: Some(&call.delegation.sandbox),
                denial: call.denial.is_some(),
            },
            Self::Intercepted(interception) => About {
                sandbox: interception.call.sandbox.as_ref(),
                denial: interception.denial().is_some(),
                ..interception.owner.as_ref().map(Owner::about).unwrap_or_default()
            },
            Self::McpDecided(decided) => About {
                owner: decided.caller.as_ref().map(|caller| (&caller.tenant, &caller.agent)),
                session: None,
                sandbox: Some(&decided.request.delegation.sandbox),
                denial: !decided.verdict.denials.is_empty(),
            },
            Self::McpReplied(replied) => About {
                sandbox: Some(&replied.request.sandbox),
                denial: replied.reply.denial.is_some(),
                ..replied.owner.about()
            },
            Self::Operation(event) => About {
                session: event.session.zip(event.intent.session.as_ref()),
                sandbox: event.change.judged().and_then(|judged| judged.sandbox.as_ref()),
                denial: event.refusal().is_some(),
                ..event.intent.owner.about()
            },
            Self::Run(event) => About {
                session: Some((event.session, &event.task.session)),
                ..event.task.owner.about()
            },
            Self::ToolCallRefused(refused) => About { denial: true, ..refused.owner.about() },
            Self::AgentRefusalsCounted(counted) => About {
                session: counted.session.as_ref().map(|(place, asserted)| (*place, asserted)),
                denial: true,
                ..counted.owner.about()
            },
            Self::SessionCompleted { owner, session, asserted, .. } => {
                About { session: Some((*session, asserted)), ..owner.about() }
            }
            Self::ExternalDenied { owner, denial } => {
                About { sandbox: Some(&denial.sandbox), denial: true, ..owner.about() }
            }
            Self::BudgetThresholdCrossed(Threshold { spans_tenants: true, .. }) => About::default(),
            Self::FileBindingEnded { owner, .. }
            | Self::AgentDisabled { owner }
            | Self::AgentEnabled { owner, .. }
            | Self::SubjectBound { owner, .. }
            | Self::SubjectUnbound { owner, .. }
            | Self::BudgetThresholdCrossed(Threshold { owner, .. }) => owner.about(),
            Self::Access(event) => event.owner().map(Owner::about).unwrap_or_default(),
            Self::IdentityRefused { sandbox, .. } => {
                About { sandbox: sandbox.as_ref(), denial: true, ..About::default() }
            }
            Self::IdentityRefusalsCounted { .. } => About { denial: true, ..About::default() },
            Self::LogCreated { .. }
            | Self::LogContinued(_)
            | Self::KeysRotated(_)
            | Self::CheckpointPublished { .. }
            | Self::GenerationPart { .. }
            | Self::GenerationActivated { .. }
            | Self::GenerationRejected(_)
            | Self::SecretSet(_)
            | Self::SecretDeleted { .. }
            | Self::CredentialIssued(_)
            | Self::CredentialRevoked { .. }
            | Self::Custody(_)
            | Self::WebhookSwitched { .. }
            | Self::WebhookSkipped { .. }
            | Self::WebhookAdded { .. }
            | Self::WebhookDelivered { .. } => About::default(),
        }
    }

    /// The step in an operation's life that this event records, if it records one.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn operation(&self) -> Option<&OperationEvent> {
        match self {
            Self::Operation(event) => Some(event),
            Self::LogCreated { .. }
            | Self::LogContinued(_)
            | Self::KeysRotated(_)
            | Self::CheckpointPublished { .. }
            | Self::GenerationPart { .. }
            | Self::GenerationActivated { .. }
            | Self::GenerationRejected(_)
            | Self::AgentDisabled { .. }
            | Self::AgentEnabled { .. }
            | Self::SubjectBound { .. }
            | Self::SubjectUnbound { .. }
            | Self::FileBindingEnded { .. }
            | Self::ExternalDenied { .. }
            | Self::SecretSet(_)
            | Self::SecretDeleted { .. }
            | Self::CallDecided(_)
            | Self::CallSettled(_)
            | Self::CallFailed(_)
            | Self::StrayReply(_)
            | Self::IdentityRefused { .. }
            | Self::IdentityRefusalsCounted { .. }
            | Self::AgentRefusalsCounted(_)
            | Self::SessionCompleted { .. }
            | Self::BudgetThresholdCrossed(_)
            | Self::Run(_)
            | Self::ToolCallRefused(_)
            | Self::SelfCallDecided(_)
            | Self::Intercepted(_)
            | Self::McpDecided(_)
            | Self::McpReplied(_)
            | Self::CredentialIssued(_)
            | Self::CredentialRevoked { .. }
            | Self::Access(_)
            | Self::Custody(_)
            | Self::WebhookSwitched { .. }
            | Self::WebhookSkipped { .. }
            | Self::WebhookAdded { .. }
            | Self::WebhookDelivered { .. } => None,
        }
    }

    /// The run whose status this event may change.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn run(&self) -> Option<RunId> {
        match self {
            Self::Run(event) => Some(event.task.id),
            Self::Operation(event) => event.intent.run,
            Self::LogCreated { .. }
            | Self::LogContinued(_)
            | Self::KeysRotated(_)
            | Self::CheckpointPublished { .. }
            | Self::GenerationPart { .. }
            | Self::GenerationActivated { .. }
            | Self::GenerationRejected(_)
            | Self::AgentDisabled { .. }
            | Self::AgentEnabled { .. }
            | Self::SubjectBound { .. }
            | Self::SubjectUnbound { .. }
            | Self::FileBindingEnded { .. }
            | Self::ExternalDenied { .. }
            | Self::SecretSet(_)
            | Self::SecretDeleted { .. }
            | Self::CallDecided(_)
            | Self::CallSettled(_)
            | Self::CallFailed(_)
            | Self::StrayReply(_)
            | Self::IdentityRefused { .. }
            | Self::IdentityRefusalsCounted { .. }
            | Self::AgentRefusalsCounted(_)
            | Self::SessionCompleted { .. }
            | Self::BudgetThresholdCrossed(_)
            | Self::ToolCallRefused(_)
            | Self::SelfCallDecided(_)
            | Self::Intercepted(_)
            | Self::McpDecided(_)
            | Self::McpReplied(_)
            | Self::CredentialIssued(_)
            | Self::CredentialRevoked { .. }
            | Self::Access(_)
            | Self::Custody(_)
            | Self::WebhookSwitched { .. }
            | Self::WebhookSkipped { .. }
            | Self::WebhookAdded { .. }
            | Self::WebhookDelivered { .. } => None,
        }
    }
}

impl Owner {
    fn about(&self) -> About<'_> {
        About { owner: Some((&self.tenant, &self.agent)), ..About::default() }
    }
}

impl Reservation {
    fn about(&self, place: Option<InSession>) -> About<'_> {
        let sandbox = self.sandbox_request().map(|request| &request.sandbox);
        About { session: place.zip(self.session.as_ref()), sandbox, ..self.owner.about() }
    }
}
