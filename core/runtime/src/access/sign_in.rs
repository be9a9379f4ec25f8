//! The console's cookie. It holds no key, any node can check it, and it is checked against its
//! credential on every use.
//!
//! A cookie is `who.until.nonce.mac`, where `who` is `admin` or a credential's id.

use std::time::Duration;

use talon_domain::denial::IdentityFailure;
use talon_domain::ids::Digest;
use talon_domain::time::Timestamp;

use super::service::{Access, CookieId};
use crate::error::Fault;
use crate::permits::caller::{Principal, VerifiedCaller};
use crate::storage::keyring::DigestOf;
use crate::support::{is_same_secret, locked, now, random};

const ADMIN: &str = "admin";
/// Past this, the signed-out cookies that end soonest are forgotten.
const SIGNED_OUT_MAX: usize = 65_536;

/// A cookie that held when it was checked.
#[derive(Clone)]
pub struct SignIn {
    /// Who has signed in. Permits come from [`caller`](Self::caller).
    pub principal: Principal,
    /// What its forms must send back.
    pub form_token: String,
    caller: VerifiedCaller,
    id: CookieId,
}

impl SignIn {
    /// How long a cookie holds after signing in.
    pub const LIFETIME: Duration = Duration::from_secs(12 * 3600);

    /// The caller that has signed in.
    pub fn caller(&self) -> &VerifiedCaller {
        &self.caller
    }

    /// Whether a form's token is this sign-in's. The answer takes the same time whatever the guess.
    pub fn made_the_form(&self, token: &str) -> bool {
        is_same_secret(token, &self.form_token)
    }
}

/// The parts of a cookie, none of which is believed yet.
struct Cookie<'a> {
    /// All that the MAC covers.
    claims: &'a str,
    who: &'a str,
    until: Timestamp,
    mac: &'a str,
}

impl<'a> Cookie<'a> {
    fn parse(cookie: &'a str) -> Option<Self> {
        let (claims, mac) = cookie.rsplit_once('.')?;
        let (who, rest) = claims.split_once('.')?;
        let (until, _nonce) = rest.split_once('.')?;
        Some(Self { claims, who, until: Timestamp::from_micros(until.parse().ok()?), mac })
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
        let who = match caller.principal() {
            Principal::Admin => ADMIN.to_owned(),
            Principal::Holder(credential) => credential.id.to_string(),
            Principal::Agent(_) => return Ok(None),
        };
        let until = now() + SignIn::LIFETIME;
        let claims = format!("{who}.{}.{}", until.micros(), Digest(random()));
        let mac = self.cookie_mac(&claims, caller.principal());
        Ok(Some(format!("{claims}.{mac}")))
    }

    /// The admin key goes into the MAC, so that a new one ends the old one's cookies.
    fn cookie_mac(&self, claims: &str, principal: &Principal) -> Digest {
        let key = if *principal == Principal::Admin { self.admin_key.expose() } else { "" };
        self.keyring.digest(DigestOf::Cookie, format!("{claims} {key}").as_bytes())
    }

    /// Gives `None` for a cookie that is forged, expired or signed out, or whose credential is revoked.
    pub async fn signed_in(&self, cookie: &str) -> Result<Option<SignIn>, Fault> {
        let Some(cookie) = Cookie::parse(cookie) else { return Ok(None) };
        if cookie.until <= now() {
            return Ok(None);
        }
        let Some(principal) = self.named_in(&cookie).await? else { return Ok(None) };
        let mac = self.cookie_mac(cookie.claims, &principal);
        let id = (cookie.until, mac);
        if !is_same_secret(cookie.mac, &mac.to_string()) || locked(&self.signed_out).contains(&id) {
            return Ok(None);
        }
        let form_token = self.keyring.digest(DigestOf::FormToken, cookie.claims.as_bytes());
        let caller = VerifiedCaller::checked(principal.clone());
        Ok(Some(SignIn { principal, form_token: form_token.to_string(), caller, id }))
    }

    async fn named_in(&self, cookie: &Cookie<'_>) -> Result<Option<Principal>, Fault> {
        if cookie.who == ADMIN {
            self.policy.catch_up().await;
            return Ok(Some(Principal::Admin));
        }
        let Ok(id) = cookie.who.parse() else { return Ok(None) };
        Ok(self.active_credential(id).await?.map(Principal::Holder))
    }

    /// Ends a cookie. Only this process remembers that.
    pub fn sign_out(&self, sign_in: &SignIn) {
        let mut signed_out = locked(&self.signed_out);
        signed_out.insert(sign_in.id);
        if signed_out.len() > SIGNED_OUT_MAX {
            signed_out.pop_first();
        }
    }
}
