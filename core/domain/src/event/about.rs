//! Says which agent, session and sandbox an event concerns.

use super::Event;
use crate::call::{InSession, Reservation, Via};
use crate::ids::{AgentName, Owner, RuntimeRef, TenantId, Token};
use crate::limits::Threshold;

/// What an event is about, which is what views file it under.
#[derive(Debug, Clone, Copy, Default)]
pub struct About<'a> {
    pub owner: Option<(&'a TenantId, &'a AgentName)>,
    /// With its asserted id.
    pub session: Option<(InSession, &'a Token)>,
    pub sandbox: Option<&'a RuntimeRef>,
    pub denial: bool,
}

impl Event {
    pub fn about(&self) -> About<'_> {
        match self {
            Self::CallDecided(it) => About {
                owner: it.caller.as_ref().map(|caller| (&caller.tenant, &caller.agent)),
                session: it.session.zip(it.call.claims.session.as_ref().map(|(id, _)| id)),
                sandbox: it.call.delegation().map(|delegation| &delegation.sandbox),
                denial: !it.verdict.allowed(),
            },
            Self::CallSettled(it) => {
                About { denial: it.reply.denial.is_some(), ..it.reservation.about(it.session) }
            }
            Self::CallFailed(it) => it.reservation.about(it.session),
            Self::StrayReply(it) => About {
                sandbox: Some(&it.request.sandbox),
                denial: it.reply.denial.is_some(),
                ..it.owner.about()
            },
            Self::SelfCallDecided(it) => About {
                owner: it.caller.as_ref().map(|caller| (&caller.tenant, &caller.agent)),
                session: None,
                sandbox: Some(&it.delegation.sandbox),
                denial: it.denial.is_some(),
            },
            Self::Operation(it) => About {
                session: it.session.zip(it.intent.session.as_ref()),
                sandbox: it.change.judged().and_then(|judged| judged.sandbox.as_ref()),
                denial: it.refusal().is_some(),
                ..it.intent.owner.about()
            },
            Self::Run(it) => {
                About { session: Some((it.session, &it.task.session)), ..it.task.owner.about() }
            }
            Self::ToolCallRefused(it) => About { denial: true, ..it.owner.about() },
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
            Self::FileBindingEnded { owner, .. }
            | Self::AgentDisabled { owner }
            | Self::AgentEnabled { owner, .. }
            | Self::SubjectBound { owner, .. }
            | Self::SubjectUnbound { owner, .. }
            | Self::BudgetThresholdCrossed(Threshold { owner, .. }) => owner.about(),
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
            | Self::WebhookAdded { .. }
            | Self::WebhookDelivered { .. } => About::default(),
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
        let sandbox = if let Via::Sandbox(it) = &self.via { Some(&it.sandbox) } else { None };
        About { session: place.zip(self.session.as_ref()), sandbox, ..self.owner.about() }
    }
}
