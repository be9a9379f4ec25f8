//! The console's cookie. It holds no key, any node can check it, and it is checked against its
//! credential on every use.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use talon_domain::{Credential, Digest, Rows, Timestamp};

use crate::keyring::Purpose;
use crate::{Fault, Principal, Talon, locked, now, random};

const ADMIN: &str = "admin";
/// Past this, the cookies that end soonest are forgotten.
const SIGNED_OUT_MAX: usize = 65_536;

#[derive(Default)]
pub(crate) struct SignedOut(Mutex<BTreeSet<(Timestamp, Digest)>>);

#[derive(Clone)]
pub struct SignIn {
    pub principal: Principal,
    /// What its forms must send back.
    pub form_token: String,
    id: (Timestamp, Digest),
}

impl SignIn {
    pub const LIFETIME: Duration = Duration::from_secs(12 * 3600);

    /// Comparing digests takes the same time whatever the guess.
    pub fn made_the_form(&self, token: &str) -> bool {
        blake3::hash(token.as_bytes()) == blake3::hash(self.form_token.as_bytes())
    }
}

impl Talon {
    /// `None` unless it is the admin key or a person's credential.
    pub async fn sign_in(&self, key: &str) -> Result<Option<String>, Fault> {
        let (who, principal) = match self.authenticate(key).await? {
            Some(Principal::Admin) => (ADMIN.into(), Principal::Admin),
            Some(Principal::Holder(it)) => (it.id.to_string(), Principal::Holder(it)),
            Some(Principal::Agent(_)) | None => return Ok(None),
        };
        let claims = format!("{who}.{}.{}", (now() + SignIn::LIFETIME).micros(), Digest(random()));
        Ok(Some(format!("{claims}.{}", self.cookie_mac(&claims, &principal))))
    }

    /// A new admin key ends the old one's cookies.
    fn cookie_mac(&self, claims: &str, principal: &Principal) -> Digest {
        let key = if *principal == Principal::Admin { self.admin_key.expose() } else { "" };
        self.keyring.digest(Purpose::Cookie, format!("{claims} {key}").as_bytes())
    }

    pub async fn signed_in(&self, cookie: &str) -> Result<Option<SignIn>, Fault> {
        let (claims, mac) = cookie.rsplit_once('.').unwrap_or_default();
        let (who, rest) = claims.split_once('.').unwrap_or_default();
        let until =
            rest.split_once('.').and_then(|it| it.0.parse().ok()).map(Timestamp::from_micros);
        let Some(until) = until.filter(|it| *it > now()) else { return Ok(None) };
        self.catch_up().await;
        let principal = match who.parse() {
            Ok(id) => {
                let credential =
                    self.engine.peek(move |state| state.get(&Credential::key(id))).await?;
                credential.filter(Credential::is_active).map(Principal::Holder)
            }
            Err(_) => (who == ADMIN).then_some(Principal::Admin),
        };
        Ok(principal.and_then(|principal| {
            let id = (until, self.cookie_mac(claims, &principal));
            let holds = blake3::hash(mac.as_bytes()) == blake3::hash(id.1.to_string().as_bytes());
            let form_token = self.keyring.digest(Purpose::FormToken, claims.as_bytes()).to_string();
            (holds && !locked(&self.signed_out.0).contains(&id)).then_some(SignIn {
                principal,
                form_token,
                id,
            })
        }))
    }

    /// Only this process remembers it.
    pub fn sign_out(&self, sign_in: &SignIn) {
        let mut signed_out = locked(&self.signed_out.0);
        signed_out.insert(sign_in.id);
        if signed_out.len() > SIGNED_OUT_MAX {
            signed_out.pop_first();
        }
    }
}
