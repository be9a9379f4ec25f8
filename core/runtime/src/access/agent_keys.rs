//! Issues and revokes agents' keys, for an admin or for a person's own use.

use secrecy::{ExposeSecret, SecretString};
use talon_domain::access::{AccessCommand, AccessRefusal, Administrator, AgentKey, PresentedKey};
use talon_domain::command::{Command, Refusal};
use talon_domain::ids::{AgentKeyId, AgentName, Owner, PersonId};
use talon_domain::time::Timestamp;

use super::service::Access;
use crate::error::Fault;
use crate::ledger::service::CommandEffect;
use crate::permits::rules::{AdminPermit, PersonPermit};
use crate::storage::keys::new_credential;
use crate::storage::names::person_name;
use crate::support::now;

const KEY_PREFIX: &str = "talon_agent_";

/// A new key of an agent's.
pub struct IssuedAgentKey {
    /// The id by which it is listed and revoked, and named in evidence.
    pub id: AgentKeyId,
    /// It is given this once, and only its keyed digest is kept.
    pub key: SecretString,
    pub holder: Option<PersonId>,
    pub expires_at: Option<Timestamp>,
}

/// Whose a new key is to be.
#[derive(Clone, Copy)]
enum NewHolder {
    ChosenByAdmin(Option<PersonId>),
    Themselves(PersonId),
}

impl Access {
    /// Makes one more key for an agent. `holder` is a person's name, which is sealed.
    pub async fn issue_agent_key(
        &self,
        permit: &AdminPermit,
        owner: Owner,
        holder: Option<&str>,
        expires_at: Option<Timestamp>,
    ) -> Result<IssuedAgentKey, Fault> {
        // The writer checks this too, but by then the name would be sealed.
        if expires_at.is_some_and(|at| at <= now()) {
            return Err(refused(AccessRefusal::ExpiryInThePast));
        }
        let holder = match holder {
            Some(name) => Some(self.holder_named(name).await?),
            None => None,
        };
        self.issue_key(permit.administrator(), owner, NewHolder::ChosenByAdmin(holder), expires_at)
            .await
    }

    async fn holder_named(&self, name: &str) -> Result<PersonId, Fault> {
        let Some(name) = person_name(name) else {
            return Err(Fault::invalid_request("a holder's name is one line of 1 to 256 bytes"));
        };
        if name.parse::<PersonId>().is_ok() {
            return self.known_person(name).await;
        }
        self.names.find_or_add_person(name).await
    }

    /// Makes a key for the person who asks, for an agent that one of their groups may use. It lasts as long
    /// as the configuration says, or less if they ask for that.
    pub async fn issue_own_key(
        &self,
        permit: &PersonPermit,
        agent: &AgentName,
        expires_at: Option<Timestamp>,
    ) -> Result<IssuedAgentKey, Fault> {
        let person = permit.person();
        let active = self.policy.active()?;
        // Refusing before the look for the agent keeps other tenants' agents from being found by guessing.
        let sso = active.settings.sso.as_ref().filter(|_| person.rights.agents.contains(agent));
        let latest =
            now() + sso.ok_or_else(|| refused(AccessRefusal::AgentNotGranted))?.key_lifetime;
        let expires_at = expires_at.map_or(latest, |asked| asked.min(latest));
        let owner = self.policy.owner(agent)?;
        let by = Administrator::Person(person.id);
        self.issue_key(by, owner, NewHolder::Themselves(person.id), Some(expires_at)).await
    }

    async fn issue_key(
        &self,
        by: Administrator,
        owner: Owner,
        holder: NewHolder,
        expires_at: Option<Timestamp>,
    ) -> Result<IssuedAgentKey, Fault> {
        let (holder, self_issued) = match holder {
            NewHolder::ChosenByAdmin(holder) => (holder, false),
            NewHolder::Themselves(person) => (Some(person), true),
        };
        let key = new_credential(KEY_PREFIX);
        let logged = AgentKey {
            fingerprint: self.fingerprint(key.expose_secret()),
            owner,
            holder,
            expires_at,
            self_issued,
            issued_at: Timestamp::default(),
            revoked_at: None,
        };
        let id = logged.id();
        self.ledger.submit_by(by, Command::Access(AccessCommand::IssueKey(logged))).await?;
        Ok(IssuedAgentKey { id, key, holder, expires_at })
    }

    /// The agent and the id of a key that works, for an admin who has found it somewhere.
    pub async fn look_up_key(
        &self,
        _: &AdminPermit,
        key: &str,
    ) -> Result<Option<PresentedKey>, Fault> {
        self.presented_key(self.fingerprint(key.trim())).await
    }

    /// Once this returns, no node accepts the key.
    pub async fn revoke_agent_key(
        &self,
        permit: &AdminPermit,
        agent: AgentName,
        id: AgentKeyId,
    ) -> Result<CommandEffect, Fault> {
        let command = AccessCommand::RevokeKey { agent, id, held_by: None };
        Ok(self.ledger.submit_by(permit.administrator(), Command::Access(command)).await?)
    }

    /// The same for a key that the person holds, whoever issued it.
    pub async fn revoke_own_key(
        &self,
        permit: &PersonPermit,
        agent: AgentName,
        id: AgentKeyId,
    ) -> Result<CommandEffect, Fault> {
        let person = permit.person().id;
        let command = AccessCommand::RevokeKey { agent, id, held_by: Some(person) };
        Ok(self.ledger.submit_by(Administrator::Person(person), Command::Access(command)).await?)
    }
}

fn refused(refusal: AccessRefusal) -> Fault {
    Refusal::from(refusal).into()
}
