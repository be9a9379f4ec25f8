//! Who a presented key belongs to, and the making of people's credentials.

use secrecy::{ExposeSecret, SecretString};
use talon_domain::{
    Command, Credential, CredentialId, Digest, Owner, PersonName, Role, Rows, Timestamp,
};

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
    pub async fn authenticate(&self, presented: &str) -> Result<Option<Principal>, Fault> {
        self.catch_up().await;
        if self.admin_key.matches(presented) {
            return Ok(Some(Principal::Admin));
        }
        let fingerprint = self.keyring.digest(Purpose::Secret, presented.as_bytes());
        if let Some(rest) =
            [APPROVER_PREFIX, READER_PREFIX].iter().find_map(|it| presented.strip_prefix(it))
        {
            let Some(id) = rest.split_once('.').and_then(|(id, _)| id.parse().ok()) else {
                return Ok(None);
            };
            let credential = self.engine.peek(move |state| state.get(&Credential::key(id))).await?;
            return Ok(credential
                .filter(|it| it.is_active() && it.fingerprint == fingerprint)
                .map(Principal::Holder));
        }
        let owner = self.agent_of_key(fingerprint).await?;
        Ok(owner.map(|owner| Principal::Agent(Acting { owner, sandbox: None })))
    }

    pub(crate) async fn agent_of_key(&self, fingerprint: Digest) -> Result<Option<Owner>, Fault> {
        let generation = self.active()?.generation.clone();
        Ok(self.engine.peek(move |state| generation.agent_of_key(fingerprint, state)).await?)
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
