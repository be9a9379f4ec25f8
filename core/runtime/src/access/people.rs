//! Offboards people, and finds the ids behind their names.

use talon_domain::access::{AccessCommand, AgentKey, Credential};
use talon_domain::command::Command;
use talon_domain::ids::{OpaqueId, PersonId, TenantId};
use talon_inspect::SoughtValue;

use super::service::Access;
use crate::error::Fault;
use crate::permits::rules::AdminPermit;
use crate::storage::names::{NameKind, comparable};
use crate::support::{blocking, now};

/// What an offboarding has ended.
pub struct Offboarding {
    /// This is `None` for someone who only had credentials.
    pub person: Option<PersonId>,
    pub keys: Vec<AgentKey>,
    pub credentials: Vec<Credential>,
}

/// An id that an erasure has found.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FoundName {
    pub id: OpaqueId,
    /// The tenant whose apps gave the name. This is `None` for someone who holds a key or signs in, and for
    /// whoever was asked for by their id.
    pub tenant: Option<TenantId>,
    /// The keys that they hold, which the erasure revokes.
    pub keys: Vec<AgentKey>,
}

impl Access {
    /// Finds someone who holds a key or signs in, by their name or their id.
    async fn find_person(&self, name_or_id: &str) -> Result<Option<PersonId>, Fault> {
        match name_or_id.parse() {
            Ok(id) => Ok(self.names.name_of(id).await?.and(Some(id))),
            Err(_) => self.names.find_person(&NameKind::Person, name_or_id).await,
        }
    }

    pub(super) async fn known_person(&self, name_or_id: &str) -> Result<PersonId, Fault> {
        self.find_person(name_or_id).await?.ok_or_else(no_such_person)
    }

    async fn keys_held_by(&self, person: PersonId) -> Result<Vec<AgentKey>, Fault> {
        Ok(self.ledger.look_up(move |state| AgentKey::held_by(person, now(), state)).await?)
    }

    /// The credentials that have this name, working or not. Their names stay in the log for good.
    pub async fn credentials_named(
        &self,
        permit: &AdminPermit,
        name: &str,
    ) -> Result<Vec<Credential>, Fault> {
        let wanted = comparable(name.trim());
        let mut credentials = self.credentials(permit).await?;
        credentials.retain(|credential| comparable(credential.name.as_str()) == wanted);
        Ok(credentials)
    }

    /// The credentials whose name holds this text, however it is spelled.
    pub async fn credentials_whose_name_holds(
        &self,
        permit: &AdminPermit,
        text: &str,
    ) -> Result<Vec<Credential>, Fault> {
        let Some(value) = SoughtValue::new(text) else { return Ok(Vec::new()) };
        let mut credentials = self.credentials(permit).await?;
        credentials.retain(|credential| value.is_in(credential.name.as_str()));
        Ok(credentials)
    }

    /// Ends a person's sign-ins, and revokes their keys and the credentials that have their name. They can
    /// sign in again if the identity provider lets them.
    pub async fn offboard(
        &self,
        permit: &AdminPermit,
        name_or_id: &str,
    ) -> Result<Offboarding, Fault> {
        let person = self.find_person(name_or_id.trim()).await?;
        let sealed_name = match person {
            Some(person) => self.names.name_of(person).await?,
            None => None,
        };
        let mut credentials =
            self.credentials_named(permit, sealed_name.as_deref().unwrap_or(name_or_id)).await?;
        if person.is_none() && credentials.is_empty() {
            return Err(no_such_person());
        }
        credentials.retain(Credential::is_active);
        for credential in &credentials {
            self.revoke_credential(permit, credential.id).await?;
        }
        let mut keys = Vec::new();
        if let Some(person) = person {
            keys = self.keys_held_by(person).await?;
            let command = Command::Access(AccessCommand::Offboard(person));
            self.ledger.submit_by(permit.administrator(), command).await?;
            self.erase_account(person).await?;
        }
        Ok(Offboarding { person, keys, credentials })
    }

    async fn erase_account(&self, person: PersonId) -> Result<(), Fault> {
        let accounts = self.accounts.clone();
        blocking(move || accounts.erase(person)).await
    }

    /// Finds the ids of a name, in any letter case, and changes nothing. With a tenant, it finds only that
    /// tenant's end user or tag.
    pub async fn find_names(
        &self,
        _: &AdminPermit,
        name_or_id: &str,
        only_tenant: Option<&TenantId>,
    ) -> Result<Vec<FoundName>, Fault> {
        let name = name_or_id.trim().to_owned();
        let ids = self.names.on_files(move |files| {
            if let Ok(id) = name.parse()
                && files.name_of(id)?.is_some()
            {
                return Ok(vec![(NameKind::Person, id)]);
            }
            files.ids_of(&name)
        });
        let mut found = Vec::new();
        for (kind, id) in ids.await? {
            let tenant = match kind {
                NameKind::Person | NameKind::Account => None,
                NameKind::EndUser(tenant) | NameKind::Tag(tenant) => Some(tenant),
            };
            if only_tenant.is_none() || only_tenant == tenant.as_ref() {
                let keys = match id.person() {
                    Some(person) => self.keys_held_by(person).await?,
                    None => Vec::new(),
                };
                found.push(FoundName { id, tenant, keys });
            }
        }
        Ok(found)
    }
}

fn no_such_person() -> Fault {
    Fault::Unacceptable {
        code: "person_not_found",
        message:
            "no one has that name or id; `talon people list` and `talon approver list` show them"
                .into(),
    }
}
