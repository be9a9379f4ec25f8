//! The person behind a decision on an operation.

use serde::{Deserialize, Serialize};

use super::OperationRefusal;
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

    /// The reviewer as their earlier yes counts now. It no longer counts if their credential has been
    /// revoked, nor for a group that they have left.
    pub(crate) fn as_they_stand(&self, tenant: &TenantId, state: &mut impl Rows) -> Option<Self> {
        let Some(person) = self.person() else {
            let credential = state.get(&Credential::key(self.credential))?;
            return credential.is_active().then(|| self.clone());
        };
        let standing = state.get(&Standing::key(person))?;
        let groups_now = standing.rights.approves.get(tenant)?;
        let mut reviewer = self.clone();
        reviewer.groups.retain(|group| groups_now.contains(group));
        (!reviewer.groups.is_empty()).then_some(reviewer)
    }
}
