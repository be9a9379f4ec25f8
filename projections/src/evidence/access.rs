//! The evidence of keys, credentials and sign-ins. It holds people only as opaque ids.

use talon_domain::access::{AccessEvent, Credential, NewSignIn, Rights, SignedInAs, UsedKey};
use talon_domain::ids::{AgentKeyId, PersonId};
use talon_domain::time::Timestamp;

use super::record::{Change, Evidence};
use crate::views::views;

views! {
    /// One of an agent's keys.
    struct KeyRef {
        id: AgentKeyId,
        /// The person that it was issued to.
        #[optional]
        holder: Option<PersonId>,
    }
}

impl From<UsedKey> for KeyRef {
    fn from(UsedKey { id, holder }: UsedKey) -> Self {
        Self { id, holder }
    }
}

/// The `invocation_type` of an event's evidence, or `None` if it only says that nothing has changed.
pub(super) fn invocation_type(event: &AccessEvent) -> Option<&'static str> {
    match event {
        AccessEvent::KeyIssued(_) | AccessEvent::KeyRevoked { .. } => Some("agent_key_change"),
        AccessEvent::SignedIn(_) | AccessEvent::SignedOut { .. } => Some("sign_in"),
        AccessEvent::RightsChanged { .. }
        | AccessEvent::RightsLapsed { .. }
        | AccessEvent::Offboarded { .. }
        | AccessEvent::NameErased { .. } => Some("person_change"),
        AccessEvent::RightsConfirmed { .. } => None,
    }
}

impl Evidence {
    pub(super) fn describe_credential(&mut self, credential: &Credential) {
        let Credential { id, name, expires_at, .. } = credential;
        self.describe_grant("credential_issued", format!("{name} ({id})"), None, *expires_at);
    }

    pub(super) fn describe_access(&mut self, event: &AccessEvent) {
        match event {
            AccessEvent::KeyIssued(key) => {
                self.describe_grant("agent_key_issued", key.id(), None, key.expires_at);
                self.key = Some(KeyRef { id: key.id(), holder: key.holder });
            }
            AccessEvent::KeyRevoked { key, .. } => {
                self.describe_change("agent_key_revoked", key.id);
                self.key = Some((*key).into());
            }
            AccessEvent::SignedIn(NewSignIn { person, rights, channel, expires_at, .. }) => {
                let action = format!("signed_in_to_{channel}");
                self.describe_grant(&action, person, Some(rights), Some(*expires_at));
            }
            AccessEvent::SignedOut { who, .. } => {
                let subject = match who {
                    SignedInAs::AdminKey => "admin_key".to_owned(),
                    SignedInAs::Credential(id) => id.to_string(),
                    SignedInAs::Person(person) => person.to_string(),
                };
                self.describe_change("signed_out", subject);
            }
            AccessEvent::RightsChanged { person, rights } => {
                self.describe_grant("rights_changed", person, Some(rights), None);
            }
            AccessEvent::RightsLapsed { person } => self.describe_change("rights_lapsed", person),
            AccessEvent::Offboarded { person } => self.describe_change("offboarded", person),
            AccessEvent::NameErased { id } => self.describe_change("name_erased", id),
            AccessEvent::RightsConfirmed { .. } => {}
        }
    }

    fn describe_grant(
        &mut self,
        action: &str,
        subject: impl ToString,
        rights: Option<&Rights>,
        expires_at: Option<Timestamp>,
    ) {
        self.allow(action);
        self.change = Some(Change {
            rights: rights.cloned(),
            expires_at,
            ..Change::about(subject.to_string())
        });
    }
}
