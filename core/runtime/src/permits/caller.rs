//! Those who can call Talon's own routes.

use talon_domain::access::{Administrator, Credential, Rights, Role, Scope, UsedKey};
use talon_domain::ids::{Owner, PersonId, RuntimeRef, TenantId};
use talon_domain::time::Timestamp;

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
    /// Someone who has signed in through the identity provider.
    Person(SignedInPerson),
}

/// One sign-in of a person's, with the rights that they have now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SignedInPerson {
    pub id: PersonId,
    pub rights: Rights,
    /// When this sign-in ends, if nothing ends it sooner.
    pub expires_at: Timestamp,
}

impl SignedInPerson {
    /// Whether they see every tenant at once.
    pub fn sees_all_tenants(&self) -> bool {
        self.rights.admin || self.rights.reads_all
    }

    /// Whether they may see any view, and not only their own keys.
    pub fn sees_views(&self) -> bool {
        self.sees_all_tenants() || !self.rights.tenants().is_empty()
    }

    fn is_a(&self, kind: CallerKind) -> bool {
        match kind {
            CallerKind::Admin => self.rights.admin,
            CallerKind::Auditor => self.rights.reads_all,
            CallerKind::TenantReader => !self.rights.reads.is_empty(),
            CallerKind::Approver => !self.rights.approves.is_empty(),
            CallerKind::Person => true,
            CallerKind::Agent => false,
        }
    }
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
    /// Anyone who has signed in through the identity provider. Their roles make them of other kinds too.
    Person,
}

/// A principal whose key, cookie or assertion Talon has checked. Only the access service makes one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifiedCaller {
    principal: Principal,
    /// The tenant that a person with several has chosen to work in.
    chosen_tenant: Option<TenantId>,
}

impl VerifiedCaller {
    /// Only the access service may call this, once it has checked the principal.
    pub(crate) fn checked(principal: Principal) -> Self {
        Self { principal, chosen_tenant: None }
    }

    /// Who it is, for showing and recording. What it may do is for [`permit`](Self::permit) to say.
    pub fn principal(&self) -> &Principal {
        &self.principal
    }

    /// The person, if the caller has signed in through the identity provider.
    pub fn person(&self) -> Option<&SignedInPerson> {
        match &self.principal {
            Principal::Person(person) => Some(person),
            Principal::Admin | Principal::Agent(_) | Principal::Holder(_) => None,
        }
    }

    /// The tenants that the caller can choose between. A person who does not see all tenants sees one of
    /// their own at a time.
    pub fn tenants_to_choose(&self) -> Vec<&TenantId> {
        match self.person() {
            Some(person) if !person.sees_all_tenants() => Vec::from_iter(person.rights.tenants()),
            _ => Vec::new(),
        }
    }

    /// The same caller at work in another of their tenants, or `None` if it is not one of those.
    pub fn in_tenant(&self, tenant: &TenantId) -> Option<Self> {
        let is_theirs = self.tenants_to_choose().contains(&tenant);
        is_theirs.then(|| Self { chosen_tenant: Some(tenant.clone()), ..self.clone() })
    }

    /// Which of the rules' kinds it is of. See also [`is_a`](Self::is_a).
    pub fn kind(&self) -> CallerKind {
        match &self.principal {
            Principal::Admin => CallerKind::Admin,
            Principal::Agent(_) => CallerKind::Agent,
            Principal::Holder(credential) => match credential.role {
                Role::Approver { .. } => CallerKind::Approver,
                Role::Reader { tenant: None } => CallerKind::Auditor,
                Role::Reader { tenant: Some(_) } => CallerKind::TenantReader,
            },
            Principal::Person(_) => CallerKind::Person,
        }
    }

    /// Whether it counts as this kind of caller. A person counts as one kind for each of their roles.
    pub fn is_a(&self, kind: CallerKind) -> bool {
        self.person().map_or(self.kind() == kind, |person| person.is_a(kind))
    }

    /// The party whose share its requests count against.
    pub fn party(&self) -> Party {
        match &self.principal {
            Principal::Admin => Party::Operator,
            Principal::Agent(acting) => Party::Agent(acting.owner.agent.clone()),
            Principal::Holder(credential) => Party::Holder(credential.id),
            Principal::Person(person) if person.rights.admin => Party::Operator,
            Principal::Person(person) => Party::Holder(person.id.credential()),
        }
    }

    /// Who the log is to name for a change that this caller makes, if it may administer.
    pub(super) fn administrator(&self) -> Option<Administrator> {
        match self.person() {
            _ if !self.is_a(CallerKind::Admin) => None,
            Some(person) => Some(Administrator::Person(person.id)),
            None => Some(Administrator::AdminKey),
        }
    }

    /// The credential with which it reviews a tenant's operations, if it is an approver there.
    pub(super) fn approver_in(&self, tenant: &TenantId) -> Option<Credential> {
        match &self.principal {
            Principal::Holder(credential) => match &credential.role {
                Role::Approver { tenant: own, .. } if own == tenant => Some(credential.clone()),
                Role::Approver { .. } | Role::Reader { .. } => None,
            },
            Principal::Person(person) => person.rights.approver_in(tenant, person.id),
            Principal::Admin | Principal::Agent(_) => None,
        }
    }

    pub(super) fn first_approver_credential(&self) -> Option<Credential> {
        let tenant = match &self.principal {
            Principal::Holder(credential) => credential.role.tenant(),
            Principal::Person(person) => person.rights.approves.keys().next(),
            Principal::Admin | Principal::Agent(_) => None,
        };
        self.approver_in(tenant?)
    }

    /// All whose objects it may see.
    pub(super) fn scope(&self) -> Scope {
        match &self.principal {
            Principal::Admin => Scope::default(),
            Principal::Agent(Acting { owner, .. }) => Scope::of(&owner.tenant, &owner.agent),
            Principal::Holder(credential) => {
                Scope { tenant: credential.role.tenant().cloned(), agent: None }
            }
            Principal::Person(person) if person.sees_all_tenants() => Scope::default(),
            Principal::Person(person) => {
                let first = person.rights.tenants().first().copied();
                let tenant = self.chosen_tenant.as_ref().or(first).cloned();
                Scope { tenant: Some(tenant.unwrap_or_else(TenantId::of_no_one)), agent: None }
            }
        }
    }
}
