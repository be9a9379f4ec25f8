//! The facts that a log holds. Their serialised names are the stored format.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use smol_str::SmolStr;

use crate::policy::choices;
use crate::{
    ActionName, AgentName, CallDecided, CallFailed, CallSettled, CountedRefusals, Credential,
    CredentialId, Digest, ExternalDenial, IdentityFailure, InSession, KeyId, Label, LogId, Mac,
    OperationEvent, PersonName, Reservation, RunEvent, RuntimeRef, SecretName, SelfCall, Seq,
    StrayReply, Subject, TenantId, Threshold, Timestamp, Token, Via,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    /// The first record. It lets a holder of the signing key alone check the checkpoints.
    LogCreated {
        verifier_key: String,
    },
    /// The first record of a successor log, which carries its predecessor's records on.
    LogContinued(Box<Succession>),
    KeysRotated(Rotation),
    /// For the webhooks that keep checkpoints elsewhere.
    CheckpointPublished {
        note: String,
    },
    /// A piece of the generation that the next `GenerationActivated` puts in force.
    GenerationPart {
        bytes: ByteBuf,
    },
    GenerationActivated {
        generation: Digest,
        parts: u64,
        agents: u64,
    },
    /// The files are broken, and the generation in force stays.
    GenerationRejected(Rejection),
    AgentDisabled {
        owner: Owner,
    },
    /// `overrides_file`: the agent's file says `enabled: false`.
    AgentEnabled {
        owner: Owner,
        overrides_file: bool,
    },
    SubjectBound {
        owner: Owner,
        subject: Subject,
    },
    SubjectUnbound {
        owner: Owner,
        subject: Subject,
    },
    /// No agent's file binds the subject any more.
    FileBindingEnded {
        owner: Owner,
        subject: Subject,
    },
    ExternalDenied {
        owner: Owner,
        denial: Box<ExternalDenial>,
    },
    SecretSet(Secret),
    SecretDeleted {
        name: SecretName,
    },
    CallDecided(Box<CallDecided>),
    CallSettled(Box<CallSettled>),
    CallFailed(Box<CallFailed>),
    StrayReply(Box<StrayReply>),
    /// `sandbox` is known only if the token's signature held.
    IdentityRefused {
        failure: IdentityFailure,
        sandbox: Option<RuntimeRef>,
    },
    /// Refusals that came too fast to get a record each.
    IdentityRefusalsCounted {
        since: Timestamp,
        counts: BTreeMap<IdentityFailure, u64>,
    },
    /// The same for an agent that is disabled or over its rate limit.
    AgentRefusalsCounted(Box<CountedRefusals>),
    SessionCompleted {
        owner: Owner,
        session: InSession,
        asserted: Token,
        by: Actor,
    },
    BudgetThresholdCrossed(Threshold),
    Operation(Box<OperationEvent>),
    Run(Box<RunEvent>),
    ToolCallRefused(ToolCallRefused),
    SelfCallDecided(Box<SelfCall>),
    CredentialIssued(Credential),
    CredentialRevoked {
        id: CredentialId,
        name: PersonName,
    },
    /// A webhook is told of what follows this record.
    WebhookAdded {
        name: Label,
    },
    WebhookDelivered {
        name: Label,
        through: Seq,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Succession {
    pub verifier_key: String,
    /// The predecessor's last checkpoint, unless it was lost too.
    pub checkpoint: Option<String>,
    /// `None` after a restore, which cannot know what followed its backup.
    pub loss: Option<Loss>,
}

/// Records of the predecessor that an operator gave up.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Loss {
    pub first: Seq,
    /// The last that is known to have existed. Less than `first` if none is.
    pub last: Seq,
    /// Of the operator's reason, which is kept with the damaged files.
    pub reason: Digest,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rotation {
    pub rotated: BTreeSet<KeyKind>,
    /// Those in force from here on.
    pub chain_key: KeyId,
    pub verifier_key: String,
}

/// An MCP message that led to no step of an operation.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCallRefused {
    pub owner: Owner,
    pub code: SmolStr,
    /// Only one of the catalog's. Any other name is the caller's own text.
    pub action: Option<ActionName>,
}

/// An event in its place in a log.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub log: LogId,
    pub seq: Seq,
    pub time: Timestamp,
    pub mac: Mac,
    pub event: Event,
}

/// The agent that something belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Owner {
    pub tenant: TenantId,
    pub agent: AgentName,
}

choices! {
    /// The kind of credential behind a command.
    Actor {
        #[default]
        Admin = "admin",
        Agent = "agent",
    }
    KeyKind {
        #[default]
        Chain = "chain",
        Checkpoint = "checkpoint",
        Vault = "vault",
    }
}

/// Where the files are broken. The messages stay out of the log, since they may quote a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// Of the messages, so that one broken state is recorded once.
    pub digest: Digest,
    pub places: Vec<Place>,
}

impl Rejection {
    pub const PLACES_MAX: usize = 10;
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub file: String,
    pub line: Option<u64>,
}

/// A vault entry, without its value.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Secret {
    pub name: SecretName,
    /// Names the sealed value.
    pub sealed: Digest,
    /// A keyed digest of the value, by which a presented agent key is recognised.
    pub fingerprint: Digest,
    /// Who may use it. An empty list sets no limit.
    pub tenants: Vec<TenantId>,
    pub agents: Vec<AgentName>,
}

impl Secret {
    pub fn permits(&self, owner: &Owner) -> bool {
        (self.tenants.is_empty() || self.tenants.contains(&owner.tenant))
            && (self.agents.is_empty() || self.agents.contains(&owner.agent))
    }
}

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
