//! Finds whom a key belongs to, and issues and revokes people's credentials.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use secrecy::{ExposeSecret, SecretString};
use talon_domain::access::{Administrator, Credential, PresentedKey, Role, SignInChannel};
use talon_domain::action::Operation;
use talon_domain::command::Command;
use talon_domain::denial::IdentityFailure;
use talon_domain::ids::{CredentialId, Digest, OperationRef, PersonId, PersonName};
use talon_domain::state::Key;
use talon_domain::time::Timestamp;

use super::tickets::Ticket;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::identity::oidc::IdentityProvider;
use crate::ledger::service::{CommandEffect, Ledger};
use crate::people::names::Names;
use crate::permits::caller::{Acting, Principal, VerifiedCaller};
use crate::permits::rules::AdminPermit;
use crate::policy::live::LivePolicy;
use crate::refusals::service::Refusals;
use crate::secrets::Secrets;
use crate::storage::accounts::Accounts;
use crate::storage::admin_key::AdminKey;
use crate::storage::keyring::{DigestOf, Keyring};
use crate::storage::keys::new_credential;
use crate::support::{now, random};

const APPROVER_PREFIX: &str = "talon_appr_";
const READER_PREFIX: &str = "talon_read_";

/// A new credential.
pub struct IssuedCredential {
    /// The id by which it is listed and revoked.
    pub id: CredentialId,
    /// The key for its holder. It is given this once, and only its keyed digest is kept.
    pub key: SecretString,
}

/// The service that identifies callers.
///
/// Every check reads the head of the log, so a key that any node has revoked is refused at once. It also
/// leaves this node's policy as new as any node's.
pub struct Access {
    pub(super) ledger: Arc<Ledger>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) refusals: Arc<Refusals>,
    pub(super) keyring: Arc<Keyring>,
    pub(super) admin_key: AdminKey,
    pub(super) secrets: Arc<Secrets>,
    pub(super) names: Arc<Names>,
    pub(super) accounts: Arc<Accounts>,
    pub(super) identity_provider: IdentityProvider,
    /// The identity provider gave no refresh token at the latest sign-in.
    pub(super) lacks_refresh_tokens: AtomicBool,
    pub(super) forgotten_cookies: Mutex<BTreeSet<Digest>>,
}

impl Access {
    pub(crate) fn new(foundation: &Foundation, admin_key: AdminKey) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            refusals: foundation.refusals.clone(),
            keyring: foundation.keyring.clone(),
            admin_key,
            names: foundation.names.clone(),
            accounts: foundation.names.accounts().clone(),
            identity_provider: IdentityProvider::default(),
            secrets: foundation.secrets.clone(),
            lacks_refresh_tokens: AtomicBool::new(false),
            forgotten_cookies: Mutex::default(),
        }
    }

    /// Gives the holder of a key. A key that is unknown or revoked gives `None`, and is recorded.
    pub async fn identify(&self, key: &str) -> Result<Option<VerifiedCaller>, Fault> {
        let caller = self.holder_of(key).await?;
        if caller.is_none() {
            self.refusals.refuse_key(IdentityFailure::ApiKey, self.fingerprint(key)).await;
        }
        Ok(caller)
    }

    /// Whether a key is still this caller's, for an answer that goes on for long. It records nothing.
    pub async fn still_identifies(
        &self,
        key: &str,
        caller: &VerifiedCaller,
    ) -> Result<bool, Fault> {
        let holder = self.holder_of(key).await?;
        Ok(holder.is_some_and(|holder| holder.principal() == caller.principal()))
    }

    /// Like [`identify`](Self::identify), but an unknown key is not recorded as a refusal. If a caller
    /// presents several keys, the last must go to `identify`, so that a refusal is still recorded.
    pub async fn holder_of(&self, key: &str) -> Result<Option<VerifiedCaller>, Fault> {
        let principal = if self.admin_key.matches(key) {
            self.policy.catch_up().await;
            Some(Principal::Admin)
        } else if let Some(rest) = without_credential_prefix(key) {
            self.credential_of(key, rest).await?.map(Principal::Holder)
        } else if let Some(ticket) = Ticket::in_token(key) {
            self.check_ticket(SignInChannel::CommandLine, &ticket).await?
        } else {
            let presented = self.presented_key(self.fingerprint(key)).await?;
            presented.map(|PresentedKey { owner, key }| {
                Principal::Agent(Acting { owner, sandbox: None, key: Some(key) })
            })
        };
        Ok(principal.map(VerifiedCaller::checked))
    }

    /// The caller at work in an operation's tenant, if that is one of those that they can choose.
    pub async fn in_tenant_of(
        &self,
        caller: &VerifiedCaller,
        operation: OperationRef,
    ) -> Result<Option<VerifiedCaller>, Fault> {
        let operation = self.ledger.row(Operation::key(operation)).await?;
        Ok(operation.and_then(|operation| caller.in_tenant(&operation.intent.owner.tenant)))
    }

    /// `rest` follows the key's prefix, and starts with the credential's id.
    async fn credential_of(&self, key: &str, rest: &str) -> Result<Option<Credential>, Fault> {
        let Some(id) = rest.split_once('.').and_then(|(id, _)| id.parse().ok()) else {
            return Ok(None);
        };
        let credential = self.working_credential(id).await?;
        Ok(credential.filter(|credential| credential.fingerprint == self.fingerprint(key)))
    }

    pub(super) async fn working_credential(
        &self,
        id: CredentialId,
    ) -> Result<Option<Credential>, Fault> {
        let credential = self.ledger.row(Credential::key(id)).await?;
        self.policy.follow_log().await;
        Ok(credential.filter(|credential| credential.works_at(now())))
    }

    /// The keyed digest by which the log knows a key.
    pub(crate) fn fingerprint(&self, key: &str) -> Digest {
        self.keyring.digest(DigestOf::Secret, key.as_bytes())
    }

    pub(crate) async fn presented_key(
        &self,
        fingerprint: Digest,
    ) -> Result<Option<PresentedKey>, Fault> {
        let presented = self
            .policy
            .look_up(move |generation, state| generation.presented_key(fingerprint, now(), state));
        Ok(presented.await?.found)
    }

    pub(crate) fn admin_key(&self) -> &AdminKey {
        &self.admin_key
    }

    /// Every credential that was ever issued, the oldest first.
    pub async fn credentials(&self, _: &AdminPermit) -> Result<Vec<Credential>, Fault> {
        let all = self.ledger.query(|state| {
            Ok(state.under(Key::<Credential>::all()).collect::<Result<Vec<_>, _>>()?)
        });
        let mut all = all.await?;
        all.sort_by_key(|credential| credential.issued_at);
        Ok(all)
    }

    /// Makes a credential for an approver or a reader. It is refused if the name has a working one.
    pub async fn issue_credential(
        &self,
        permit: &AdminPermit,
        name: PersonName,
        role: Role,
    ) -> Result<IssuedCredential, Fault> {
        self.issue_credential_until(permit, name, role, None).await
    }

    /// The same for a credential that may expire.
    pub async fn issue_credential_until(
        &self,
        permit: &AdminPermit,
        name: PersonName,
        role: Role,
        expires_at: Option<Timestamp>,
    ) -> Result<IssuedCredential, Fault> {
        self.issue(permit.administrator(), name, role, expires_at).await
    }

    pub(crate) async fn issue(
        &self,
        by: Administrator,
        name: PersonName,
        role: Role,
        expires_at: Option<Timestamp>,
    ) -> Result<IssuedCredential, Fault> {
        if name.as_str().parse::<PersonId>().is_ok() {
            return Err(Fault::invalid_request(
                "that is a person's id; give the credential a name",
            ));
        }
        let prefix = match role {
            Role::Approver { .. } => APPROVER_PREFIX,
            Role::Reader { .. } => READER_PREFIX,
        };
        let id = CredentialId(random());
        let key = new_credential(&format!("{prefix}{id}."));
        let credential = Credential {
            id,
            name,
            role,
            fingerprint: self.fingerprint(key.expose_secret()),
            issued_at: Timestamp::default(),
            revoked_at: None,
            expires_at,
        };
        self.ledger.submit_by(by, Command::IssueCredential(credential)).await?;
        Ok(IssuedCredential { id, key })
    }

    /// Once this returns, no node accepts the credential or a cookie that was made with it.
    pub async fn revoke_credential(
        &self,
        permit: &AdminPermit,
        id: CredentialId,
    ) -> Result<CommandEffect, Fault> {
        Ok(self.ledger.submit_by(permit.administrator(), Command::RevokeCredential(id)).await?)
    }
}

fn without_credential_prefix(key: &str) -> Option<&str> {
    key.strip_prefix(APPROVER_PREFIX).or_else(|| key.strip_prefix(READER_PREFIX))
}
