//! Everything that needs the clouds' own libraries.

mod aws;
mod azure;
mod cache;
mod cause;
mod credentials;
mod fetcher;
mod google;
mod transport;

use std::sync::Arc;

use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use self::cache::Cache;
use self::credentials::Credentials;
use self::fetcher::Fetcher;
use crate::{CloudError, CredentialSource, HttpClientFactory};

/// Keeps the credentials that belong to the latest vault entry.
pub(crate) struct CredentialStore {
    source: CredentialSource,
    http_clients: HttpClientFactory,
    latest: Mutex<Option<CachedFetcher>>,
}

/// The two are replaced together, so that neither a token nor a failure outlives its vault entry.
#[derive(Clone)]
struct CachedFetcher {
    fetcher: Arc<Fetcher>,
    cache: Arc<Cache<Credentials>>,
}

impl CredentialStore {
    pub(crate) fn new(source: CredentialSource, http_clients: HttpClientFactory) -> Self {
        Self { source, http_clients, latest: Mutex::default() }
    }

    pub(crate) async fn credentials(
        &self,
        vault_entry: Option<&SecretString>,
    ) -> Result<Arc<Credentials>, CloudError> {
        let vault_text = match vault_entry {
            Some(entry) if self.source.needs_vault_entry() => trim(entry.expose_secret()),
            _ => "",
        };
        let CachedFetcher { fetcher, cache } = self.fetcher_for(vault_text);
        cache.get(|| Arc::clone(&fetcher).fetch()).await
    }

    fn fetcher_for(&self, vault_text: &str) -> CachedFetcher {
        let mut latest = self.latest.lock();
        if let Some(cached) = &*latest
            && cached.fetcher.vault_text() == vault_text
        {
            return cached.clone();
        }
        let fetcher = Fetcher::new(self.source.clone(), vault_text, self.http_clients.clone());
        latest.insert(CachedFetcher { fetcher: Arc::new(fetcher), cache: Cache::new() }).clone()
    }
}

/// Removes the byte order mark and the blank space that editors and shells put around a value.
fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}')
}
