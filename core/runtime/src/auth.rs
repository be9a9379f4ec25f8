//! Who a presented key belongs to, and the making of people's credentials.

use secrecy::{ExposeSecret, SecretString};
use talon_domain::{
    Command, Credential, CredentialId, Owner, PersonName, Role, SameValue, Timestamp, VaultEntry,
};
use talon_engine::State;

use crate::keyring::Purpose;
use crate::{Acting, Fault, Talon, new_credential, random};

const APPROVER_PREFIX: &str = "talon_appr_";
const READER_PREFIX: &str = "talon_read_";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Principal {
    Admin,
    Agent(Acting),
    /// An approver or a read-only key.
    Holder(Credential),
}

impl Talon {
    /// A value that is the key of two agents is neither's.
    pub async fn authenticate(&self, presented: &str) -> Result<Option<Principal>, Fault> {
        if self.admin_key.matches(presented) {
            return Ok(Some(Principal::Admin));
        }
        let (active, reader) = (self.active()?, self.engine.read().await?);
        let (generation, state) = (&active.generation, reader.fold::<State>());
        let fingerprint = self.keyring.digest(Purpose::Secret, presented.as_bytes());
        if let Some(rest) =
            [APPROVER_PREFIX, READER_PREFIX].iter().find_map(|it| presented.strip_prefix(it))
        {
            let Some(id) = rest.split_once('.').and_then(|(id, _)| id.parse().ok()) else {
                return Ok(None);
            };
            let credential = state.get(&Credential::key(id))?;
            return Ok(credential
                .filter(|it| it.is_active() && it.fingerprint == fingerprint)
                .map(Principal::Holder));
        }
        let SameValue(names) = state.get(&SameValue::key(fingerprint))?.unwrap_or_default();
        let mut holders = names.iter().filter_map(|name| {
            let agent = generation.key_holder(name)?.clone();
            Some((name, Owner { tenant: generation.agent(&agent)?.tenant.clone(), agent }))
        });
        let (Some((name, owner)), None) = (holders.next(), holders.next()) else { return Ok(None) };
        let permitted =
            state.get(&VaultEntry::key(name))?.is_some_and(|it| it.secret.permits(&owner));
        Ok(permitted.then_some(Principal::Agent(Acting { owner, sandbox: None })))
    }

    /// The secret is given this once. Only its keyed digest is kept.
    pub async fn issue_credential(
        &self,
        name: PersonName,
        role: Role,
    ) -> Result<(CredentialId, SecretString), Fault> {
        let prefix =
            if matches!(role, Role::Approver { .. }) { APPROVER_PREFIX } else { READER_PREFIX };
        let id = CredentialId(random());
        let secret = new_credential(&format!("{prefix}{id}."));
        let fingerprint = self.keyring.digest(Purpose::Secret, secret.expose_secret().as_bytes());
        let credential = Credential {
            id,
            name,
            role,
            fingerprint,
            issued_at: Timestamp::default(),
            revoked_at: None,
        };
        self.engine.submit(Command::IssueCredential(credential)).await?;
        Ok((id, secret))
    }
}
