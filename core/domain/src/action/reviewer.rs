//! The person behind a decision on an operation.

use serde::{Deserialize, Serialize};

use crate::access::Credential;
use crate::ids::{CredentialId, Group, PersonName};
use crate::state::Rows;

/// An approver, as their credential described them when they acted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reviewer {
    pub credential: CredentialId,
    pub name: PersonName,
    pub groups: Vec<Group>,
}

impl Reviewer {
    /// A yes from a credential that has since been revoked no longer counts.
    pub(crate) fn stands(&self, state: &mut impl Rows) -> bool {
        state
            .get(&Credential::key(self.credential))
            .is_some_and(|credential| credential.is_active())
    }
}
