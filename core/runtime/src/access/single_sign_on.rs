//! Signs a person in through the identity provider.
//!
//! Nothing is stored between the two steps, so they may reach different nodes. The browser carries a
//! cookie that says what it began, and the request's secrets are derived from that with a key.

use std::sync::atomic::Ordering;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde::{Deserialize, Serialize};
use talon_config::Sso;
use talon_domain::access::{
    AccessCommand, Confirmation, NewSignIn, Rights, SignInChannel, Standing,
};
use talon_domain::command::Command;
use talon_domain::denial::IdentityFailure;
use talon_domain::encoding::to_cbor;
use talon_domain::ids::{Digest, PersonId};
use talon_domain::time::Timestamp;

use super::service::Access;
use super::sign_in::SignIn;
use super::tickets::Bearer;
use crate::error::Fault;
use crate::identity::oidc::{Connection, RequestSecrets, SignInFailure, Statement};
use crate::permits::rules::AdminPermit;
use crate::policy::active::Active;
use crate::storage::accounts::Account;
use crate::storage::keyring::DigestOf;
use crate::storage::names::NameKind;
use crate::support::{blocking, is_same_secret, now, random};

/// How many of a person's groups a refusal names.
const GROUPS_SHOWN_MAX: usize = 20;

const NO_REFRESH_TOKEN: &str = "the identity provider gave no refresh token, so sign-ins end after sso.rights_lifetime; \
    allow Talon's client the refresh_token grant and the offline_access scope, \
    and if that is not enough set sso.extra_parameters to {prompt: consent} or {access_type: offline}";

/// What a sign-in is for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum SignInPurpose {
    /// `next` is the page that the person wanted.
    Console { next: String },
    /// `talon login` waits on this port of the person's own machine. With no port, they paste the ticket.
    CommandLine { challenge: Digest, port: Option<u16> },
}

/// A sign-in that waits for the provider's answer.
pub struct BegunSignIn {
    /// The provider's page, which the browser is to go to.
    pub url: String,
    /// The provider's answer names this again.
    pub state: Digest,
    /// The browser must bring this back with the answer.
    pub cookie: String,
}

impl BegunSignIn {
    /// How long a person has to sign in at the provider.
    pub const LIFETIME: Duration = Duration::from_secs(600);
}

/// What a browser brings back from the provider.
pub struct ProviderAnswer<'a> {
    pub state: &'a str,
    /// The code, or else the provider's word for why it gave none.
    pub code: Result<&'a str, &'a str>,
    /// The cookie of the [`BegunSignIn`].
    pub cookie: &'a str,
}

/// A sign-in that has been logged.
pub struct FinishedSignIn {
    pub purpose: SignInPurpose,
    /// The console's cookie, or the ticket from which `talon login` makes its token.
    pub ticket: String,
}

#[derive(Serialize, Deserialize)]
struct Pending {
    state: Digest,
    until: Timestamp,
    purpose: SignInPurpose,
}

/// How long the provider's word holds, if it was asked for at this moment.
pub(super) fn confirmation(sso: &Sso, asked_at: Timestamp) -> Confirmation {
    Confirmation {
        sign_ins_until: asked_at + sso.rights_lifetime,
        keys_until: asked_at + sso.key_grace,
    }
}

impl Access {
    pub(super) async fn connect<'a>(
        &'a self,
        sso: &'a Sso,
        active: &Active,
    ) -> Result<Connection<'a>, SignInFailure> {
        let client_secret = match &sso.client_secret {
            Some(name) => {
                Some(self.secrets.value_for(name, None).await.map_err(SignInFailure::unavailable)?)
            }
            None => None,
        };
        Ok(self.identity_provider.under(sso, client_secret, active.egress.clone()))
    }

    /// Says why no one could sign in through the identity provider now, if one is configured.
    pub async fn single_sign_on_problem(&self, _: &AdminPermit) -> Option<SignInFailure> {
        let active = self.policy.active().ok()?;
        let sso = active.settings.sso.as_ref()?;
        let check = async { self.connect(sso, &active).await?.check().await };
        check.await.err()
    }

    /// What was amiss with the latest sign-in that this process took, though it worked.
    pub fn single_sign_on_warning(&self, _: &AdminPermit) -> Option<&'static str> {
        self.lacks_refresh_tokens.load(Ordering::Relaxed).then_some(NO_REFRESH_TOKEN)
    }

    /// Begins a sign-in. It stores and logs nothing, since anyone may ask for one.
    pub async fn begin_single_sign_on(
        &self,
        purpose: SignInPurpose,
    ) -> Result<BegunSignIn, SignInFailure> {
        let active = self.policy.active()?;
        let sso = active.settings.sso.as_ref().ok_or(SignInFailure::NotConfigured)?;
        let state = Digest(random());
        let provider = self.connect(sso, &active).await?;
        let url = provider.authorization_url(self.secrets_of(state)).await?;
        let pending = BASE64.encode(to_cbor(&Pending {
            state,
            until: now() + BegunSignIn::LIFETIME,
            purpose,
        }));
        let mac = self.keyring.digest(DigestOf::PendingSignIn, pending.as_bytes());
        Ok(BegunSignIn { url, state, cookie: format!("{pending}.{mac}") })
    }

    fn derived(&self, state: Digest, label: &str) -> Digest {
        self.keyring.digest(DigestOf::SignInSecret, &to_cbor(&(state, label)))
    }

    fn secrets_of(&self, state: Digest) -> RequestSecrets {
        RequestSecrets {
            state: state.to_string(),
            nonce: self.derived(state, "nonce").to_string(),
            // PKCE asks for at least 43 characters, and one digest has 32.
            code_verifier: format!(
                "{}{}",
                self.derived(state, "verifier 1"),
                self.derived(state, "verifier 2")
            ),
        }
    }

    fn pending_in(&self, answer: &ProviderAnswer<'_>) -> Option<Pending> {
        let (encoded, mac) = answer.cookie.split_once('.')?;
        let expected = self.keyring.digest(DigestOf::PendingSignIn, encoded.as_bytes());
        if !is_same_secret(mac, &expected.to_string()) {
            return None;
        }
        let pending: Pending = ciborium::from_reader(&BASE64.decode(encoded).ok()?[..]).ok()?;
        (pending.state.to_string() == answer.state && now() < pending.until).then_some(pending)
    }

    /// Verifies the provider's answer, and logs the sign-in or that it was refused.
    pub async fn finish_single_sign_on(
        &self,
        answer: ProviderAnswer<'_>,
    ) -> Result<FinishedSignIn, SignInFailure> {
        let finished = self.finish(answer).await;
        if finished.as_ref().is_err_and(|failure| !failure.is_a_fault()) {
            self.refusals.refuse_identity(IdentityFailure::SignIn, None).await;
        }
        finished
    }

    async fn finish(&self, answer: ProviderAnswer<'_>) -> Result<FinishedSignIn, SignInFailure> {
        self.policy.catch_up().await;
        let active = self.policy.active()?;
        let sso = active.settings.sso.as_ref().ok_or(SignInFailure::NotConfigured)?;
        let Pending { state, purpose, .. } =
            self.pending_in(&answer).ok_or(SignInFailure::NotBegunHere)?;
        let code = answer.code.map_err(|word| SignInFailure::Refused(word.into()))?;

        let asked_at = now();
        let provider = self.connect(sso, &active).await?;
        let (account, statement) = provider.redeem(code, self.secrets_of(state)).await?;
        let rights = rights_in(&statement, sso)?;
        let can_be_renewed = account.refresh_token.is_some();
        self.lacks_refresh_tokens.store(!can_be_renewed, Ordering::Relaxed);
        if !can_be_renewed {
            tracing::warn!("{NO_REFRESH_TOKEN}");
        }
        let person = self.person_with(account, statement.name).await?;

        let (channel, ticket_nonce) = match purpose {
            SignInPurpose::Console { .. } => (SignInChannel::Console, Digest(random())),
            SignInPurpose::CommandLine { challenge, .. } => (SignInChannel::CommandLine, challenge),
        };
        let expires_at =
            asked_at + if can_be_renewed { SignIn::LIFETIME } else { sso.rights_lifetime };
        let confirmed = confirmation(sso, asked_at);
        let nonce = self.derived(state, "nonce");
        let epoch = self
            .record_sign_in(NewSignIn { person, rights, confirmed, channel, nonce, expires_at })
            .await?;
        let ticket = self.new_ticket(
            channel,
            Bearer::Person { id: person, epoch },
            expires_at,
            ticket_nonce,
        );
        Ok(FinishedSignIn { purpose, ticket })
    }

    /// Finds the person by their account, which outlasts a change of name. At their first sign-in it finds
    /// them by their name, under which they may hold keys already.
    async fn person_with(&self, account: Account, name: String) -> Result<PersonId, SignInFailure> {
        // Names are compared in any letter case and a subject must not be, so it is listed by its hash.
        let listed_as = blake3::hash(&to_cbor(&(&account.issuer, &account.subject))).to_string();
        let person = match self.names.find_person(&NameKind::Account, &listed_as).await? {
            Some(person) => person,
            None => self.names.find_or_add_person(&name).await?,
        };
        let accounts = self.accounts.clone();
        let is_theirs = blocking(move || accounts.keep(person, &account)).await?
            && self
                .names
                .on_files(move |files| files.name_person(person, &name, &listed_as))
                .await?;
        if is_theirs { Ok(person) } else { Err(SignInFailure::NameTaken) }
    }

    /// Gives the epoch that the sign-in belongs to.
    async fn record_sign_in(&self, sign_in: NewSignIn) -> Result<u32, Fault> {
        let person = sign_in.person;
        self.ledger.submit(Command::Access(AccessCommand::SignIn(sign_in))).await?;
        let standing = self.ledger.row(Standing::key(person)).await?;
        Ok(standing.map_or(0, |standing| standing.epoch))
    }
}

/// Someone with no right is turned away before their name is sealed.
fn rights_in(statement: &Statement, sso: &Sso) -> Result<Rights, SignInFailure> {
    let rights = sso.rights_of(&statement.groups);
    if statement.groups.is_empty() {
        return Err(SignInFailure::NoGroups(sso.groups_claim.clone()));
    }
    if rights.is_empty() {
        return Err(SignInFailure::NoRights(
            statement.groups.iter().take(GROUPS_SHOWN_MAX).cloned().collect(),
        ));
    }
    Ok(rights)
}
