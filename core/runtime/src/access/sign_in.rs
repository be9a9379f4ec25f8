//! Gives out sign-ins, checks them, and ends them.

use std::time::Duration;

use talon_domain::access::{AccessCommand, SignInChannel, SignedOut, Standing};
use talon_domain::command::Command;
use talon_domain::denial::IdentityFailure;
use talon_domain::ids::{Digest, TenantId};
use talon_domain::time::Timestamp;

use super::service::Access;
use super::tickets::{Bearer, Ticket};
use crate::error::Fault;
use crate::permits::caller::{Principal, SignedInPerson, VerifiedCaller};
use crate::storage::keyring::DigestOf;
use crate::support::{is_same_secret, locked, now, random};

/// Past this, one of the cookies that only this process has been told to forget is forgotten itself.
const FORGOTTEN_COOKIES_MAX: usize = 65_536;

/// A cookie that held when it was checked.
#[derive(Clone)]
pub struct SignIn {
    /// Who has signed in. Permits come from [`caller`](Self::caller).
    pub principal: Principal,
    /// What its forms must send back.
    pub form_token: String,
    caller: VerifiedCaller,
    id: Digest,
}

impl SignIn {
    /// How long a cookie or a token holds after signing in.
    pub const LIFETIME: Duration = Duration::from_secs(12 * 3600);

    /// The caller that has signed in.
    pub fn caller(&self) -> &VerifiedCaller {
        &self.caller
    }

    /// Has the caller work in this tenant, if it is one that they can choose.
    pub fn choose_tenant(&mut self, tenant: &TenantId) {
        if let Some(caller) = self.caller.in_tenant(tenant) {
            self.caller = caller;
        }
    }

    /// Whether a form's token is this sign-in's. The answer takes the same time whatever the guess.
    pub fn made_the_form(&self, token: &str) -> bool {
        is_same_secret(token, &self.form_token)
    }
}

impl Access {
    /// Gives a cookie for the admin key or a person's credential. Any other key gives `None`, and is
    /// recorded.
    pub async fn sign_in(&self, key: &str) -> Result<Option<String>, Fault> {
        let cookie = self.cookie_for(key).await?;
        if cookie.is_none() {
            self.refusals.refuse_identity(IdentityFailure::SignIn, None).await;
        }
        Ok(cookie)
    }

    pub(crate) async fn cookie_for(&self, key: &str) -> Result<Option<String>, Fault> {
        let Some(caller) = self.holder_of(key).await? else { return Ok(None) };
        let bearer = match caller.principal() {
            Principal::Admin => Bearer::Admin,
            Principal::Holder(credential) => Bearer::Credential(credential.id),
            // A token that could be traded for a cookie would outlast its own end.
            Principal::Agent(_) | Principal::Person(_) => return Ok(None),
        };
        let until = now() + SignIn::LIFETIME;
        Ok(Some(self.new_ticket(SignInChannel::Console, bearer, until, Digest(random()))))
    }

    pub(super) fn new_ticket(
        &self,
        channel: SignInChannel,
        bearer: Bearer,
        until: Timestamp,
        nonce: Digest,
    ) -> String {
        let claims = Ticket::claims(bearer, until, nonce);
        let mac = self.ticket_mac(channel, &claims, bearer);
        format!("{claims}.{mac}")
    }

    /// The admin key goes into the MAC, so that a new one ends the old one's cookies.
    fn ticket_mac(&self, channel: SignInChannel, claims: &str, bearer: Bearer) -> Digest {
        let key = if bearer == Bearer::Admin { self.admin_key.expose() } else { "" };
        let purpose = match channel {
            SignInChannel::Console => DigestOf::Cookie,
            SignInChannel::CommandLine => DigestOf::LoginTicket,
        };
        self.keyring.digest(purpose, format!("{claims} {key}").as_bytes())
    }

    /// Gives `None` for a cookie that is forged, expired or signed out, or whose credential or rights have
    /// ended.
    pub async fn signed_in(&self, cookie: &str) -> Result<Option<SignIn>, Fault> {
        let Some(ticket) = Ticket::parse(cookie) else { return Ok(None) };
        let Some(principal) = self.check_ticket(SignInChannel::Console, &ticket).await? else {
            return Ok(None);
        };
        let form_token = self.keyring.digest(DigestOf::FormToken, ticket.claims.as_bytes());
        Ok(Some(SignIn {
            caller: VerifiedCaller::checked(principal.clone()),
            principal,
            form_token: form_token.to_string(),
            id: self.id_of(&ticket),
        }))
    }

    /// The log gets this, and not the MAC, from which the ticket could be pieced together.
    fn id_of(&self, ticket: &Ticket<'_>) -> Digest {
        self.keyring.digest(DigestOf::SignIn, ticket.claims.as_bytes())
    }

    /// Whether Talon has made the ticket, and it has not expired.
    fn is_genuine(&self, channel: SignInChannel, ticket: &Ticket<'_>) -> bool {
        let mac = self.ticket_mac(channel, ticket.claims, ticket.bearer);
        is_same_secret(ticket.mac, &mac.to_string()) && now() < ticket.until
    }

    pub(super) async fn check_ticket(
        &self,
        channel: SignInChannel,
        ticket: &Ticket<'_>,
    ) -> Result<Option<Principal>, Fault> {
        if !self.is_genuine(channel, ticket) {
            return Ok(None);
        }
        let sign_in = self.id_of(ticket);
        if self.ledger.row(SignedOut::key(sign_in)).await?.is_some()
            || locked(&self.forgotten_cookies).contains(&sign_in)
        {
            return Ok(None);
        }
        self.policy.follow_log().await;
        match ticket.bearer {
            Bearer::Admin => Ok(Some(Principal::Admin)),
            Bearer::Credential(id) => Ok(self.working_credential(id).await?.map(Principal::Holder)),
            Bearer::Person { id, epoch } => {
                let has_sso =
                    self.policy.active().is_ok_and(|active| active.settings.sso.is_some());
                let standing = self.ledger.row(Standing::key(id)).await?;
                let holds = |standing: &Standing| {
                    has_sso && standing.epoch == epoch && standing.is_confirmed(now())
                };
                Ok(standing.filter(holds).map(|Standing { rights, .. }| {
                    Principal::Person(SignedInPerson { id, rights, expires_at: ticket.until })
                }))
            }
        }
    }

    /// Ends a cookie. Once this returns, no node accepts it, even after a restart. It need not hold at this
    /// moment, since rights that wait to be confirmed can come back.
    pub async fn end_cookie(&self, cookie: &str) -> Result<(), Fault> {
        self.end_ticket(SignInChannel::Console, Ticket::parse(cookie)).await
    }

    /// The same for a token of `talon login`'s.
    pub async fn end_token(&self, token: &str) -> Result<(), Fault> {
        self.end_ticket(SignInChannel::CommandLine, Ticket::in_token(token)).await
    }

    /// A ticket that is forged or has expired needs no ending.
    async fn end_ticket(
        &self,
        channel: SignInChannel,
        ticket: Option<Ticket<'_>>,
    ) -> Result<(), Fault> {
        if let Some(ticket) = ticket.filter(|ticket| self.is_genuine(channel, ticket)) {
            let command =
                AccessCommand::SignOut { sign_in: self.id_of(&ticket), who: ticket.bearer.into() };
            self.ledger.submit(Command::Access(command)).await?;
        }
        Ok(())
    }

    /// Ends a cookie for this process alone, for a caller that cannot wait for the log.
    pub(crate) fn forget_cookie(&self, sign_in: &SignIn) {
        let mut forgotten = locked(&self.forgotten_cookies);
        if forgotten.len() >= FORGOTTEN_COOKIES_MAX {
            forgotten.pop_first();
        }
        forgotten.insert(sign_in.id);
    }
}
