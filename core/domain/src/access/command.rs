//! The decisions on agents' keys, and on people who sign in.

use super::fold::UsedNonce;
use super::{
    AccessEvent, AgentKey, Confirmation, ErasedName, NewSignIn, Rights, SignedInAs, SignedOut,
    Standing,
};
use crate::command::Refusal;
use crate::ids::{AgentKeyId, AgentName, Digest, OpaqueId, PersonId, SecretName};
use crate::policy::Generation;
use crate::state::{Rows, VaultEntry};
use crate::time::Timestamp;

/// The most keys that one person can hold at a time, for all agents together.
const HELD_KEYS_MAX: usize = 100;

/// A request to change who may do what.
#[derive(Debug, Clone)]
pub enum AccessCommand {
    IssueKey(AgentKey),
    /// With `held_by`, only a key of that person's is found.
    RevokeKey {
        agent: AgentName,
        id: AgentKeyId,
        held_by: Option<PersonId>,
    },
    SignIn(NewSignIn),
    SignOut {
        sign_in: Digest,
        who: SignedInAs,
    },
    /// Records what the identity provider says of each person now. `None` is its refusal to say.
    ///
    /// Each standing is the one that the provider was asked about. If the person has signed in or been
    /// offboarded since, the answer is out of date and is left out.
    Confirm {
        answers: Vec<(Standing, Option<Rights>)>,
        confirmed: Confirmation,
    },
    /// Ends a person's sign-ins and revokes their keys.
    Offboard(PersonId),
    /// Offboards whom the id stands for, and records that its name is to be erased.
    EraseName(OpaqueId),
}

/// Why a key or a sign-in was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AccessRefusal {
    #[error("agent {0} has no such key; `talon agents keys list {0}` shows its keys")]
    KeyNotFound(AgentName),
    #[error(
        "this key is the secret {0}, which the agent's file names; \
         `talon secrets delete {0}` ends it, and `talon secrets set {0}` replaces it"
    )]
    KeyInVault(SecretName),
    #[error(
        "this value is already a key of agent {0}, and a key can belong to only one agent; \
         `talon agents keys add` makes a new one"
    )]
    KeyOfAnotherAgent(AgentName),
    #[error(
        "agents {0} and {1} would have the same key, and a key can belong to only one agent; \
         give one of them another with `talon secrets set`"
    )]
    SharedKey(AgentName, AgentName),
    #[error("this person holds {HELD_KEYS_MAX} keys; revoke one first")]
    TooManyKeys,
    #[error("none of your groups may use this agent")]
    AgentNotGranted,
    #[error("the time at which the key would expire has passed already")]
    ExpiryInThePast,
    #[error("this answer of the identity provider's has been used already; sign in again")]
    NonceUsed,
    #[error("the key has been revoked, has expired or is suspended")]
    KeyEnded,
    #[error("this person has just been erased; try again")]
    PersonErased,
}

pub(crate) fn decide_access(
    command: AccessCommand,
    generation: Option<&Generation>,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<Vec<AccessEvent>, Refusal> {
    let in_force = || generation.ok_or(Refusal::NoPolicy);
    Ok(match command {
        AccessCommand::IssueKey(key) => vec![issue_key(key, in_force()?, now, state)?],
        AccessCommand::RevokeKey { agent, id, held_by } => {
            Vec::from_iter(revoke_key(agent, id, held_by, in_force()?, state)?)
        }
        AccessCommand::SignIn(sign_in) => vec![sign_in_once(sign_in, state)?],
        AccessCommand::SignOut { sign_in, who } => match state.get(&SignedOut::key(sign_in)) {
            Some(SignedOut) => Vec::new(),
            None => vec![AccessEvent::SignedOut { sign_in, who }],
        },
        AccessCommand::Confirm { answers, confirmed } => confirm(answers, confirmed, state),
        AccessCommand::Offboard(person) => offboard(person, now, state),
        AccessCommand::EraseName(id) => erase_name(id, now, state),
    })
}

fn issue_key(
    key: AgentKey,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<AccessEvent, Refusal> {
    if key.self_issued && !key.holder_may_use_it(now, state) {
        return Err(AccessRefusal::AgentNotGranted.into());
    }
    if generation.agent_of_owner(&key.owner).is_none() {
        return Err(Refusal::AgentNotFound(key.owner.agent));
    }
    if key.expires_at.is_some_and(|at| at <= now) {
        return Err(AccessRefusal::ExpiryInThePast.into());
    }
    if let Some(other) = AgentKey::find(key.id(), state) {
        return Err(AccessRefusal::KeyOfAnotherAgent(other.owner.agent).into());
    }
    if let Some(holder) = key.holder {
        check_not_erased(holder, state)?;
        if AgentKey::held_by(holder, now, state).len() >= HELD_KEYS_MAX {
            return Err(AccessRefusal::TooManyKeys.into());
        }
    }
    Ok(AccessEvent::KeyIssued(key))
}

/// A key that is revoked already adds no event.
fn revoke_key(
    agent: AgentName,
    id: AgentKeyId,
    held_by: Option<PersonId>,
    generation: &Generation,
    state: &mut impl Rows,
) -> Result<Option<AccessEvent>, AccessRefusal> {
    let issued = state.get(&AgentKey::key(&agent, id));
    if let Some(key) = issued.filter(|key| held_by.is_none() || key.holder == held_by) {
        return Ok(key.revoked_at.is_none().then(|| revocation(key)));
    }
    if held_by.is_none()
        && let Some(name) = generation.agent(&agent).and_then(|agent| agent.key.as_ref())
        && let Some(entry) = state.get(&VaultEntry::key(name))
        && AgentKeyId::of(entry.secret.fingerprint) == id
    {
        return Err(AccessRefusal::KeyInVault(name.clone()));
    }
    Err(AccessRefusal::KeyNotFound(agent))
}

fn revocation(key: AgentKey) -> AccessEvent {
    AccessEvent::KeyRevoked { key: key.as_used(), owner: key.owner }
}

fn sign_in_once(sign_in: NewSignIn, state: &mut impl Rows) -> Result<AccessEvent, AccessRefusal> {
    if state.get(&UsedNonce::key(sign_in.nonce)).is_some() {
        return Err(AccessRefusal::NonceUsed);
    }
    check_not_erased(sign_in.person, state)?;
    Ok(AccessEvent::SignedIn(sign_in))
}

/// Whoever comes back after an erasure gets a new id, and nothing may be given to the old one.
fn check_not_erased(person: PersonId, state: &mut impl Rows) -> Result<(), AccessRefusal> {
    match state.get(&ErasedName::key(person.into())) {
        Some(ErasedName) => Err(AccessRefusal::PersonErased),
        None => Ok(()),
    }
}

fn confirm(
    answers: Vec<(Standing, Option<Rights>)>,
    confirmed: Confirmation,
    state: &mut impl Rows,
) -> Vec<AccessEvent> {
    let mut events = Vec::new();
    let mut people = Vec::new();
    for (asked_about, answer) in answers {
        let person = asked_about.person;
        if state.get(&Standing::key(person)).as_ref() != Some(&asked_about) {
            continue;
        }
        let Some(rights) = answer else {
            events.push(AccessEvent::RightsLapsed { person });
            continue;
        };
        if rights != asked_about.rights {
            events.push(AccessEvent::RightsChanged { person, rights });
        }
        people.push(person);
    }
    if !people.is_empty() {
        events.push(AccessEvent::RightsConfirmed { people, confirmed });
    }
    events
}

fn offboard(person: PersonId, now: Timestamp, state: &mut impl Rows) -> Vec<AccessEvent> {
    let keys = AgentKey::held_by(person, now, state);
    let mut events: Vec<_> = keys.into_iter().map(revocation).collect();
    if state.get(&Standing::key(person)).is_some_and(|standing| !standing.rights.is_empty()) {
        events.push(AccessEvent::Offboarded { person });
    }
    events
}

/// A key whose holder has no name could no longer be kept from approving its own requests, so erasing a
/// person also offboards them.
fn erase_name(id: OpaqueId, now: Timestamp, state: &mut impl Rows) -> Vec<AccessEvent> {
    if state.get(&ErasedName::key(id)).is_some() {
        return Vec::new();
    }
    let mut events = match id {
        OpaqueId::Person(person) => offboard(person, now, state),
        OpaqueId::Tag(_) => Vec::new(),
    };
    events.push(AccessEvent::NameErased { id });
    events
}
