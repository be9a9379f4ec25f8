//! The facts that a log holds. Their serialised names are the stored format.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::policy::choices;
use crate::{
    AgentName, CallDecided, Digest, IdentityFailure, InSession, LogId, Mac, RuntimeRef, SecretName,
    Seq, Subject, TenantId, Timestamp, Token,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Event {
    /// The first record. It lets a holder of the signing key alone check the checkpoints.
    LogCreated {
        verifier_key: String,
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
    SecretSet(Secret),
    SecretDeleted {
        name: SecretName,
    },
    CallDecided(Box<CallDecided>),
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
    SessionCompleted {
        owner: Owner,
        session: InSession,
        asserted: Token,
        by: Actor,
    },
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
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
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

impl Event {
    /// The tenant and agent that the event is about.
    pub fn owner(&self) -> Option<(&TenantId, &AgentName)> {
        match self {
            Self::CallDecided(decided) => decided.caller.as_ref().map(|it| (&it.tenant, &it.agent)),
            Self::AgentDisabled { owner }
            | Self::AgentEnabled { owner, .. }
            | Self::SubjectBound { owner, .. }
            | Self::SubjectUnbound { owner, .. }
            | Self::SessionCompleted { owner, .. } => Some((&owner.tenant, &owner.agent)),
            Self::LogCreated { .. }
            | Self::GenerationPart { .. }
            | Self::GenerationActivated { .. }
            | Self::GenerationRejected(_)
            | Self::SecretSet(_)
            | Self::SecretDeleted { .. }
            | Self::IdentityRefused { .. }
            | Self::IdentityRefusalsCounted { .. } => None,
        }
    }
}
