//! The person behind a decision on an operation.

use serde::{Deserialize, Serialize};

use super::{Decision, Intent, OperationRefusal};
use crate::access::{Credential, Role, Standing};
use crate::ids::{CredentialId, Group, PersonId, PersonName, TenantId};
use crate::state::Rows;
use crate::time::Timestamp;

/// An approver, as their credential or their sign-in described them when they acted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reviewer {
    pub credential: CredentialId,
    /// For someone who has signed in through the identity provider, this is their opaque id.
    pub name: PersonName,
    pub groups: Vec<Group>,
}

impl Reviewer {
    /// The opaque id of a reviewer who has signed in through the identity provider.
    pub fn person(&self) -> Option<PersonId> {
        let person: PersonId = self.name.as_str().parse().ok()?;
        (person.credential() == self.credential).then_some(person)
    }

    /// Checks that a credential or a signed-in person is an approver of a tenant now. An approver of
    /// another tenant is told that there is no such operation.
    pub(super) fn of_tenant(
        id: CredentialId,
        tenant: &TenantId,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Result<Self, OperationRefusal> {
        let credential = match state.get(&Standing::key_of_reviewer(id)) {
            Some(standing) if standing.is_confirmed(now) => {
                standing.rights.approver_in(tenant, standing.person)
            }
            Some(_) => None,
            None => state.get(&Credential::key(id)).filter(|credential| credential.works_at(now)),
        };
        let Some(Credential { name, role: Role::Approver { tenant: own, groups }, .. }) =
            credential
        else {
            return Err(OperationRefusal::NotAuthorized);
        };
        if own != *tenant {
            return Err(OperationRefusal::NotFound);
        }
        Ok(Self { credential: id, name, groups })
    }
}

impl Decision {
    /// The reviewer as their yes counts now, or `None` if it no longer does. It stops counting for good once
    /// their credential is revoked, and for a group once they have left that, even if they come back.
    pub(super) fn counts_as(&self, intent: &Intent, state: &mut impl Rows) -> Option<Reviewer> {
        let mut reviewer = self.by.clone();
        let Some(person) = reviewer.person() else {
            let credential = state.get(&Credential::key(reviewer.credential))?;
            return credential.is_active().then_some(reviewer);
        };
        let standing = state.get(&Standing::key(person))?;
        reviewer
            .groups
            .retain(|group| standing.has_approved_since(&intent.owner.tenant, group, self.at));
        intent.admits(&reviewer.groups).then_some(reviewer)
    }
}
