//! Those who can call Talon's own routes.

use talon_domain::access::{Credential, Role, Scope, UsedKey};
use talon_domain::ids::{Owner, RuntimeRef};

use crate::admission::share::Party;

/// An agent, known by its key or by one of its sandboxes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Acting {
    pub owner: Owner,
    /// The sandbox that it calls from, if it was known by that.
    pub sandbox: Option<RuntimeRef>,
    /// The key that it has presented, if it was known by that.
    pub key: Option<UsedKey>,
}

/// Who someone is. Anyone can make one, so it proves nothing: a [`VerifiedCaller`] does.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Principal {
    /// The holder of the admin key.
    Admin,
    Agent(Acting),
    /// An approver, or the holder of a read-only key.
    Holder(Credential),
}

/// The kinds of caller that the rules of access tell apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CallerKind {
    Admin,
    /// The holder of a read-only key for every tenant.
    Auditor,
    /// The holder of a read-only key for one tenant.
    TenantReader,
    Approver,
    Agent,
}

/// A principal whose key, cookie or assertion Talon has checked. Only the access service makes one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifiedCaller(Principal);

impl VerifiedCaller {
    /// Only the access service may call this, once it has checked the principal.
    pub(crate) fn checked(principal: Principal) -> Self {
        Self(principal)
    }

    /// Who it is, for showing and recording. What it may do is for [`permit`](Self::permit) to say.
    pub fn principal(&self) -> &Principal {
        &self.0
    }

    /// Which of the rules' kinds it is of.
    pub fn kind(&self) -> CallerKind {
        match &self.0 {
            Principal::Admin => CallerKind::Admin,
            Principal::Agent(_) => CallerKind::Agent,
            Principal::Holder(credential) => match credential.role {
                Role::Approver { .. } => CallerKind::Approver,
                Role::Reader { tenant: None } => CallerKind::Auditor,
                Role::Reader { tenant: Some(_) } => CallerKind::TenantReader,
            },
        }
    }

    /// The party whose share its requests count against.
    pub fn party(&self) -> Party {
        match &self.0 {
            Principal::Admin => Party::Operator,
            Principal::Agent(acting) => Party::Agent(acting.owner.agent.clone()),
            Principal::Holder(credential) => Party::Holder(credential.id),
        }
    }

    /// All whose objects it may see.
    pub(super) fn scope(&self) -> Scope {
        match &self.0 {
            Principal::Admin => Scope::default(),
            Principal::Agent(Acting { owner, .. }) => Scope::of(&owner.tenant, &owner.agent),
            Principal::Holder(credential) => {
                Scope { tenant: credential.role.tenant().cloned(), agent: None }
            }
        }
    }
}
