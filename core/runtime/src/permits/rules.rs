//! Who may do what. Each permit is a type with one rule, and only that rule makes one.
//!
//! The routes' entries in the OpenAPI document are derived from the same rules.

use talon_domain::access::{Actor, Administrator, Credential, Role, Scope};
use talon_domain::action::{Intent, Operation, OperationRefusal};
use talon_domain::command::Command;
use talon_domain::ids::{Group, Owner, TenantId};

use self::AccessDenied::{
    AdminKeyRequired, AgentRequired, ApproverRequired, KeyRequired, SignInRequired,
};
use self::private::FromReadPermit;
use super::caller::CallerKind::{self, Admin, Agent, Approver, Auditor, Person, TenantReader};
use super::caller::{Acting, Principal, SignedInPerson, VerifiedCaller};

/// Who gets a permit, and what the others are told.
#[derive(Debug, Clone, Copy)]
pub struct AccessRule {
    /// The kinds of caller that get it.
    pub allows: &'static [CallerKind],
    /// The answer to a request with no key that Talon knows.
    pub without_key: AccessDenied,
    /// The answer to a caller of any other kind.
    pub with_other_key: AccessDenied,
}

/// Why a caller gets no permit. Each message says which key would do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AccessDenied {
    #[error("send the admin key, an agent's key or another credential as a bearer token")]
    KeyRequired,
    #[error(
        "send the admin key (TALON_ADMIN_KEY, or keys/admin.key in the data directory) \
         as a bearer token or in X-Talon-Admin-Key"
    )]
    AdminKeyRequired,
    #[error("send an agent's key as a bearer token, or call from a bound sandbox")]
    AgentRequired,
    #[error("{}", OperationRefusal::NotAuthorized)]
    ApproverRequired,
    #[error(
        "sign in with `talon login`; a sign-in ends after 12 hours, or with the rights behind it"
    )]
    SignInRequired,
    #[error(
        "none of your groups has the role that this takes; `talon whoami` shows your rights and keys, \
         and `talon agents keys` takes --mine for your own"
    )]
    RoleRequired,
}

impl AccessDenied {
    /// The reason code for the caller. It is stable across releases.
    pub fn code(self) -> &'static str {
        match self {
            Self::KeyRequired => "invalid_agent_key",
            Self::AdminKeyRequired => "admin_key_required",
            Self::AgentRequired => "agent_identity_required",
            Self::ApproverRequired => OperationRefusal::NotAuthorized.code(),
            Self::SignInRequired => "sign_in_required",
            Self::RoleRequired => "role_required",
        }
    }
}

/// Proof that a caller may use a group of the services' methods. No other crate can implement it.
pub trait Permit: FromReadPermit + Clone + Send + Sync + 'static {
    /// Who gets it.
    const RULE: AccessRule;

    /// Whoever holds any permit may also read what is in their scope.
    fn read(&self) -> &ReadPermit;

    /// The permit of a request's caller, who is `None` if it showed no key that Talon knows.
    fn of(caller: Option<&VerifiedCaller>) -> Result<Self, AccessDenied> {
        let caller = caller.ok_or(Self::RULE.without_key)?;
        if !Self::RULE.allows.iter().any(|kind| caller.is_a(*kind)) {
            let could_have_the_role = caller.is_a(Person) && Self::RULE.allows != [Agent];
            return Err(if could_have_the_role {
                AccessDenied::RoleRequired
            } else {
                Self::RULE.with_other_key
            });
        }
        let read = ReadPermit {
            caller: caller.clone(),
            scope: caller.scope(),
            approver: caller.first_approver_credential().map(Box::new),
        };
        Ok(Self::from_read_permit(private::Allowed(read)))
    }
}

mod private {
    /// The read permit of a caller whom another permit's rule has allowed.
    pub struct Allowed(pub(super) super::ReadPermit);

    pub trait FromReadPermit: Sized {
        fn from_read_permit(allowed: Allowed) -> Self;
    }
}

impl VerifiedCaller {
    /// Gives the permit, if its rule allows this kind of caller.
    pub fn permit<P: Permit>(&self) -> Result<P, AccessDenied> {
        P::of(Some(self))
    }
}

/// Allows reading the views of sessions, operations, runs, costs and evidence, within a scope.
#[derive(Debug, Clone)]
pub struct ReadPermit {
    caller: VerifiedCaller,
    scope: Scope,
    /// What [`ApproverPermit::credential`] lends.
    approver: Option<Box<Credential>>,
}

impl FromReadPermit for ReadPermit {
    fn from_read_permit(allowed: private::Allowed) -> Self {
        allowed.0
    }
}

impl Permit for ReadPermit {
    const RULE: AccessRule = AccessRule {
        allows: &[Admin, Auditor, TenantReader, Approver, Agent],
        without_key: KeyRequired,
        with_other_key: KeyRequired,
    };

    fn read(&self) -> &ReadPermit {
        self
    }
}

macro_rules! permits {
    ($($(#[$doc:meta])* $name:ident $rule:tt)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone)]
        pub struct $name(ReadPermit);

        impl FromReadPermit for $name {
            fn from_read_permit(allowed: private::Allowed) -> Self {
                Self(allowed.0)
            }
        }

        impl Permit for $name {
            const RULE: AccessRule = AccessRule $rule;

            fn read(&self) -> &ReadPermit {
                &self.0
            }
        }
    )*};
}

permits! {
    /// Allows changing policy, credentials, secrets and keys, and reading the log and sealed content whole.
    AdminPermit {
        allows: &[Admin],
        without_key: AdminKeyRequired,
        with_other_key: AdminKeyRequired,
    }
    /// Allows reading what says something about every tenant: checkpoints, proofs and metrics.
    AuditPermit {
        allows: &[Admin, Auditor],
        without_key: KeyRequired,
        with_other_key: AdminKeyRequired,
    }
    /// Allows a signed export of what is in its scope, and the key that verifies one. Of other tenants, such
    /// an export shows only how many records the log has.
    SignedExportPermit {
        allows: &[Admin, Auditor, TenantReader, Approver],
        without_key: KeyRequired,
        with_other_key: AdminKeyRequired,
    }
    /// Allows an agent to establish and attempt its own operations, and to start its own runs.
    AgentPermit {
        allows: &[Agent],
        without_key: AgentRequired,
        with_other_key: AgentRequired,
    }
    /// Allows deciding approvals and reconciling outcomes. The admin key does not, so that no one
    /// approves anonymously.
    ApproverPermit {
        allows: &[Approver],
        without_key: ApproverRequired,
        with_other_key: ApproverRequired,
    }
    /// Allows completing sessions, and cancelling runs and reading their conversations, within its scope.
    AgentOrAdminPermit {
        allows: &[Admin, Agent],
        without_key: KeyRequired,
        with_other_key: AgentRequired,
    }
    /// Allows someone who has signed in to make and revoke their own keys.
    PersonPermit {
        allows: &[Person],
        without_key: SignInRequired,
        with_other_key: SignInRequired,
    }
    /// Allows following an approval, for the two sides of it.
    AgentOrApproverPermit {
        allows: &[Agent, Approver],
        without_key: AgentRequired,
        with_other_key: AgentRequired,
    }
}

impl ReadPermit {
    /// Its holder.
    pub fn caller(&self) -> &VerifiedCaller {
        &self.caller
    }

    /// Whose objects it covers.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The same permit for only the objects that are also in `wanted`. It is `None` if the caller asks
    /// for another's, so a scope never grows.
    pub fn narrowed_to(&self, wanted: Scope) -> Option<Self> {
        let scope = wanted.within(self.scope.clone())?;
        Some(Self { scope, ..self.clone() })
    }

    /// Whether it covers this agent's objects. Those that it does not cover must look as if they did
    /// not exist.
    pub fn covers(&self, owner: &Owner) -> bool {
        self.scope.holds(&owner.tenant, &owner.agent)
    }

    /// Whether its holder may see an operation's values and its reviewers' reasons. An approver sees only
    /// those that are theirs to decide, and a read-only key sees none.
    pub fn may_review(&self, intent: &Intent) -> bool {
        let sees_all_values = self.caller.is_a(Admin) || self.caller.is_a(Agent);
        (sees_all_values && self.covers(&intent.owner)) || self.may_decide(intent)
    }

    /// Whether an operation of this owner's, whose rules name these groups, belongs in its holder's inbox.
    /// An approver's has only what they may decide, and anyone else's has all that is in their scope.
    pub fn has_in_inbox(&self, owner: &Owner, groups: &[Group]) -> bool {
        let is_admitted =
            |own: Vec<Group>| groups.is_empty() || groups.iter().any(|group| own.contains(group));
        let sees_all = self.caller.is_a(Admin) || !self.caller.is_a(Approver);
        self.covers(owner)
            && (sees_all || self.approver_groups(&owner.tenant).is_some_and(is_admitted))
    }

    /// Whether its holder is one of an operation's approvers.
    pub fn may_decide(&self, intent: &Intent) -> bool {
        self.covers(&intent.owner)
            && self
                .approver_groups(&intent.owner.tenant)
                .is_some_and(|groups| intent.admits(&groups))
    }

    /// Whether its holder has signed in, and may not approve an operation because their own key asked for it.
    pub fn is_barred_as_requester(&self, operation: &Operation) -> bool {
        let Some(person) = self.caller.person() else { return false };
        let groups = self.approver_groups(&operation.intent.owner.tenant).unwrap_or_default();
        operation.barred_requesters(&groups).contains(&person.id)
    }

    fn approver_groups(&self, tenant: &TenantId) -> Option<Vec<Group>> {
        match self.caller.approver_in(tenant)?.role {
            Role::Approver { groups, .. } => Some(groups),
            Role::Reader { .. } => None,
        }
    }
}

impl AdminPermit {
    /// Who the log is to name as having made a change.
    pub(crate) fn administrator(&self) -> Administrator {
        self.0.caller.administrator().expect("the rule allows only admins")
    }
}

impl PersonPermit {
    /// The person, with their rights as they were when they were checked.
    pub fn person(&self) -> &SignedInPerson {
        self.0.caller.person().expect("the rule allows only people")
    }
}

impl AgentPermit {
    /// The agent, and the sandbox that it calls from.
    pub fn acting(&self) -> &Acting {
        match self.0.caller.principal() {
            Principal::Agent(acting) => acting,
            _ => unreachable!("the rule allows only agents"),
        }
    }

    /// The agent with its tenant.
    pub fn owner(&self) -> &Owner {
        &self.acting().owner
    }
}

impl ApproverPermit {
    /// The approver's credential, as it was when it was checked. The writer checks it again.
    ///
    /// A person has one for each tenant that they approve in. All have the same id and name, and this is
    /// the first.
    pub fn credential(&self) -> &Credential {
        self.0.approver.as_deref().expect("the rule allows only approvers")
    }

    /// The credential with which it reviews one tenant's operations, if it may.
    pub(crate) fn credential_in(&self, tenant: &TenantId) -> Option<Credential> {
        self.0.caller.approver_in(tenant)
    }
}

impl AgentOrAdminPermit {
    /// Who the log says has acted.
    pub(crate) fn actor(&self) -> Actor {
        if self.0.caller.is_a(Admin) { Actor::Admin } else { Actor::Agent }
    }

    /// Has a command's records name the holder, if that is an admin.
    pub(crate) fn attribute(&self, command: Command) -> Command {
        match self.0.caller.administrator() {
            Some(administrator) => command.by(administrator),
            None => command,
        }
    }
}
