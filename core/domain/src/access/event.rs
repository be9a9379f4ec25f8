//! The events of agents' keys, and of people who sign in. A person is only ever an opaque id.

use serde::{Deserialize, Serialize};

use super::{AgentKey, Confirmation, Rights, UsedKey};
use crate::choices::choices;
use crate::ids::{CredentialId, Digest, OpaqueId, Owner, PersonId};
use crate::time::Timestamp;

/// A change in who may do what.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum AccessEvent {
    KeyIssued(AgentKey),
    KeyRevoked {
        owner: Owner,
        key: UsedKey,
    },
    SignedIn(NewSignIn),
    /// One cookie or token no longer works. `sign_in` is a keyed digest of it.
    SignedOut {
        sign_in: Digest,
        who: SignedInAs,
    },
    /// The person's groups, or what the configuration maps them to, have changed.
    RightsChanged {
        person: PersonId,
        rights: Rights,
    },
    /// The identity provider has been asked about these people again, and has answered.
    RightsConfirmed {
        people: Vec<PersonId>,
        confirmed: Confirmation,
    },
    /// The identity provider no longer vouches for the person, whose rights and sign-ins have ended.
    RightsLapsed {
        person: PersonId,
    },
    /// An administrator has ended the person's sign-ins and taken their rights.
    Offboarded {
        person: PersonId,
    },
    /// The name behind this id is being erased, and the id is never given out again.
    NameErased {
        id: OpaqueId,
    },
}

/// A sign-in through the identity provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NewSignIn {
    pub person: PersonId,
    pub rights: Rights,
    pub confirmed: Confirmation,
    pub channel: SignInChannel,
    /// The nonce in the provider's ID token, which signs in only once.
    pub nonce: Digest,
    pub expires_at: Timestamp,
}

choices! {
    /// What someone has signed in to.
    SignInChannel {
        #[default]
        Console = "console",
        CommandLine = "command_line",
    }
}

/// Whose a sign-in is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignedInAs {
    AdminKey,
    Credential(CredentialId),
    Person(PersonId),
}

impl AccessEvent {
    /// The agent that the event is about, if it is about one.
    pub fn owner(&self) -> Option<&Owner> {
        match self {
            Self::KeyIssued(AgentKey { owner, .. }) | Self::KeyRevoked { owner, .. } => Some(owner),
            Self::SignedIn(_)
            | Self::SignedOut { .. }
            | Self::RightsChanged { .. }
            | Self::RightsConfirmed { .. }
            | Self::RightsLapsed { .. }
            | Self::Offboarded { .. }
            | Self::NameErased { .. } => None,
        }
    }
}
