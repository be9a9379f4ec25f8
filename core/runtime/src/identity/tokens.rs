//! The gateway's current keys, and the tokens that they have verified.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use arc_swap::ArcSwapOption;
use ed25519_dalek::VerifyingKey;
use talon_config::Identity;
use talon_domain::{IdentityFailure, RuntimeRef, Timestamp};

use super::allowance::Allowance;
use super::token::{Grant, Token};
use super::{Refused, fetch_keys};
use crate::{joined, locked};

const REMEMBERED_TOKENS_MAX: usize = 65_536;
const REFETCH_BURST: u32 = 3;
const REFETCH_INTERVAL: Duration = Duration::from_secs(5);

/// A signature check costs as much as all the rest of a request, and one token serves many.
/// The memory belongs to a key set, and goes with it.
struct Trusted {
    keys: Vec<(String, VerifyingKey)>,
    verified: Mutex<foldhash::HashMap<blake3::Hash, Grant>>,
}

struct Fetches {
    on_demand: Allowance,
    last_error: Option<String>,
}

pub(crate) struct Tokens {
    pub(crate) identity: Identity,
    trusted: ArcSwapOption<Trusted>,
    /// One fetch at a time.
    fetches: tokio::sync::Mutex<Fetches>,
}

impl Tokens {
    pub(crate) fn new(identity: Identity) -> Self {
        let on_demand = Allowance::new(REFETCH_BURST, REFETCH_INTERVAL);
        let fetches = Fetches { on_demand, last_error: None }.into();
        Self { identity, trusted: ArcSwapOption::empty(), fetches }
    }

    pub(super) async fn verify(
        self: &Arc<Self>,
        authorization: &str,
        now: Timestamp,
    ) -> Result<RuntimeRef, Refused> {
        use IdentityFailure::{KeySourceUnavailable, KeyUnknown, SignatureInvalid};
        let tried = self.trusted.load_full();
        let checked = self.check(tried.as_deref(), authorization, now);
        // A gateway may replace its key and keep the id, so a bad signature also asks for the keys.
        let Err(Refused { failure: KeySourceUnavailable | KeyUnknown | SignatureInvalid, .. }) =
            checked
        else {
            return checked;
        };
        let (tokens, seen) = (self.clone(), tried.clone());
        joined(tokio::spawn(async move {
            let mut fetches = tokens.fetches.lock().await;
            if tokens.still_has(seen.as_ref()) && fetches.on_demand.take() {
                tokens.fetch(&mut fetches).await;
            }
        }))
        .await;
        match self.still_has(tried.as_ref()) {
            true => checked,
            false => self.check(self.trusted.load().as_deref(), authorization, now),
        }
    }

    fn still_has(&self, keys: Option<&Arc<Trusted>>) -> bool {
        self.trusted.load().as_ref().map(Arc::as_ptr) == keys.map(Arc::as_ptr)
    }

    fn check(
        &self,
        trusted: Option<&Trusted>,
        authorization: &str,
        now: Timestamp,
    ) -> Result<RuntimeRef, Refused> {
        let digest = blake3::hash(authorization.as_bytes());
        if let Some(grant) = trusted.and_then(|it| locked(&it.verified).get(&digest).cloned()) {
            return grant.sandbox_at(now);
        }
        let token = Token::parse(authorization)?;
        let trusted = trusted.ok_or(IdentityFailure::KeySourceUnavailable)?;
        let grant = token.verify(&trusted.keys, &self.identity)?;
        let sandbox = grant.sandbox_at(now)?;
        let mut verified = locked(&trusted.verified);
        if verified.len() >= REMEMBERED_TOKENS_MAX {
            verified.clear();
        }
        verified.insert(digest, grant);
        Ok(sandbox)
    }

    pub(super) async fn refresh(&self) {
        self.fetch(&mut *self.fetches.lock().await).await;
    }

    /// Keys that cannot be fetched again stay trusted, so that a gateway's outage is not Talon's.
    async fn fetch(&self, fetches: &mut Fetches) {
        let fetched = fetch_keys(&self.identity.keys).await;
        let error = fetched.as_ref().err().cloned();
        if let Some(error) = error.as_ref().filter(|_| error != fetches.last_error) {
            tracing::warn!("{error}");
        }
        fetches.last_error = error;
        let is_new = |keys: &Vec<_>| self.trusted.load().as_ref().is_none_or(|it| it.keys != *keys);
        if let Some(keys) = fetched.ok().filter(is_new) {
            self.trusted.store(Some(Arc::new(Trusted { keys, verified: Mutex::default() })));
        }
    }
}
