//! The gateway's current keys, and the tokens that they have verified.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use ed25519_dalek::VerifyingKey;
use quick_cache::sync::Cache;
use talon_config::Identity;
use talon_domain::denial::IdentityFailure;
use talon_domain::ids::RuntimeRef;
use talon_domain::time::Timestamp;

use super::token::{Bearer, ExtensionToken, Grant, RefusedToken};
use crate::support::allowance::Allowance;
use crate::support::egress::Egress;
use crate::support::to_the_end;

const REMEMBERED_TOKENS_MAX: usize = 65_536;
const REFETCH_BURST: u32 = 3;
const REFETCH_INTERVAL: Duration = Duration::from_secs(5);

/// A signature check costs as much as all the rest of a request, and one token serves many.
/// The memory belongs to a key set, and goes with it.
struct Trusted {
    keys: Vec<(String, VerifyingKey)>,
    verified: Cache<blake3::Hash, Grant>,
}

struct Fetches {
    on_demand: Allowance,
    last_error: Option<String>,
}

pub(crate) struct Tokens {
    pub(crate) identity: Identity,
    egress: Arc<Egress>,
    trusted: ArcSwapOption<Trusted>,
    /// The lock allows one fetch at a time.
    fetches: tokio::sync::Mutex<Fetches>,
}

impl Tokens {
    pub(crate) fn new(identity: Identity, egress: Arc<Egress>) -> Self {
        let on_demand = Allowance::new(REFETCH_BURST, REFETCH_INTERVAL);
        let fetches = Fetches { on_demand, last_error: None }.into();
        Self { identity, egress, trusted: ArcSwapOption::empty(), fetches }
    }

    /// Gives the sandbox that the token names, which a supervisor's always does.
    pub(crate) async fn verify(
        self: &Arc<Self>,
        authorization: &str,
        bearer: Bearer<'_>,
        now: Timestamp,
    ) -> Result<Option<RuntimeRef>, RefusedToken> {
        use IdentityFailure::{KeySourceUnavailable, KeyUnknown, SignatureInvalid};
        let tried = self.trusted.load_full();
        let checked = self.check(tried.as_deref(), authorization, bearer, now);
        // A gateway may replace its key and keep the id, so a bad signature also asks for the keys.
        let Err(RefusedToken {
            failure: KeySourceUnavailable | KeyUnknown | SignatureInvalid, ..
        }) = checked
        else {
            return checked;
        };
        self.fetch_again(tried.clone()).await;
        if self.still_has(tried.as_ref()) {
            return checked;
        }
        self.check(self.trusted.load().as_deref(), authorization, bearer, now)
    }

    /// Fetches the keys, unless another request has replaced those that were `tried`, or strangers have
    /// asked too often. A caller that leaves cannot waste the allowance by cutting the fetch short.
    async fn fetch_again(self: &Arc<Self>, tried: Option<Arc<Trusted>>) {
        let tokens = self.clone();
        to_the_end(async move {
            let mut fetches = tokens.fetches.lock().await;
            if tokens.still_has(tried.as_ref()) && fetches.on_demand.take() {
                tokens.fetch(&mut fetches).await;
            }
        })
        .await;
    }

    fn still_has(&self, keys: Option<&Arc<Trusted>>) -> bool {
        self.trusted.load().as_ref().map(Arc::as_ptr) == keys.map(Arc::as_ptr)
    }

    fn check(
        &self,
        trusted: Option<&Trusted>,
        authorization: &str,
        bearer: Bearer<'_>,
        now: Timestamp,
    ) -> Result<Option<RuntimeRef>, RefusedToken> {
        let mut hasher = blake3::Hasher::new();
        // A token that passed as one bearer's must not be remembered as another's.
        if let Bearer::Gateway { audience } = bearer {
            hasher.update(audience.as_bytes());
        }
        let digest = hasher.update(&[0]).update(authorization.as_bytes()).finalize();
        if let Some(grant) = trusted.and_then(|trusted| trusted.verified.get(&digest)) {
            return grant.sandbox_at(now);
        }
        let token = ExtensionToken::parse(authorization)?;
        let trusted = trusted.ok_or(IdentityFailure::KeySourceUnavailable)?;
        let grant = token.verify(&trusted.keys, &self.identity, bearer)?;
        let sandbox = grant.sandbox_at(now)?;
        trusted.verified.insert(digest, grant);
        Ok(sandbox)
    }

    pub(crate) async fn refresh(&self) {
        self.fetch(&mut *self.fetches.lock().await).await;
    }

    /// Keys that cannot be fetched again stay trusted, so that a gateway's outage is not Talon's.
    async fn fetch(&self, fetches: &mut Fetches) {
        let keys = match self.egress.fetch_keys(&self.identity.keys).await {
            Ok(keys) => keys,
            Err(error) => {
                if fetches.last_error.as_ref() != Some(&error) {
                    tracing::warn!("{error}");
                }
                fetches.last_error = Some(error);
                return;
            }
        };
        fetches.last_error = None;
        let are_new = self.trusted.load().as_ref().is_none_or(|trusted| trusted.keys != keys);
        if are_new {
            let verified = Cache::new(REMEMBERED_TOKENS_MAX);
            self.trusted.store(Some(Arc::new(Trusted { keys, verified })));
        }
    }
}
