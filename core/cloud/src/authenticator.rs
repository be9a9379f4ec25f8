//! The object that a provider's requests are authenticated with.

use std::sync::Arc;

use http::{HeaderMap, Method};
use secrecy::SecretString;

#[cfg(feature = "full")]
use crate::full::CredentialStore;
#[cfg(not(feature = "full"))]
use crate::stub::CredentialStore;
use crate::{CloudError, CredentialSource};

/// Gives the client for a request to this URL of AWS STS or Microsoft Entra, or a message without
/// secrets that says why there is none. The client must not follow redirects.
///
/// It is called for each token request, on a thread that may block. It is never asked about a
/// metadata or container endpoint, because those are reached directly. Google's library accepts no
/// client, and makes its own.
pub type HttpClientFactory = Arc<dyn Fn(&str) -> Result<reqwest::Client, String> + Send + Sync>;

/// Authenticates the requests to one provider. Keep it, because it caches the credentials.
pub struct Authenticator {
    store: CredentialStore,
}

impl Authenticator {
    /// Does no I/O, and needs no async runtime.
    pub fn new(source: CredentialSource, http_clients: HttpClientFactory) -> Self {
        Self { store: CredentialStore::new(source, http_clients) }
    }

    /// Adds the authentication headers, marked as sensitive, and returns the tokens that they hold.
    /// After an error the headers are unchanged.
    ///
    /// The request must be final. An AWS signature covers the method, the URL, the body,
    /// `content-type`, and the `x-amz-*` and `x-amzn-*` headers, and is good for five minutes.
    ///
    /// The call waits, for up to 10 s, only if no valid credentials are cached. A changed
    /// `vault_entry` discards the cache. Dropping the future does not disturb other calls.
    pub async fn authenticate(
        &self,
        method: &Method,
        url: &str,
        headers: &mut HeaderMap,
        body: &[u8],
        vault_entry: Option<&SecretString>,
    ) -> Result<Vec<SecretString>, CloudError> {
        let credentials = self.store.credentials(vault_entry).await?;
        credentials.apply(method, url, headers, body)
    }
}
