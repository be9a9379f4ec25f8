//! Asks a source for credentials once, within a deadline, and explains a failure.

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use super::cache::Expiring;
use super::cause::Cause;
use super::credentials::Credentials;
use super::transport::Transport;
use super::{aws, azure, google};
use crate::{CloudError, CredentialSource, HttpClientFactory};

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

/// Fetches the credentials of one source and one vault entry.
pub(super) struct Fetcher {
    source: CredentialSource,
    /// It is empty if there is no entry, or the source needs none.
    vault_text: SecretString,
    http_clients: HttpClientFactory,
    google: google::TokenSource,
}

impl Fetcher {
    pub(super) fn new(
        source: CredentialSource,
        vault_text: &str,
        http_clients: HttpClientFactory,
    ) -> Self {
        let google = google::TokenSource::default();
        Self { source, vault_text: vault_text.into(), http_clients, google }
    }

    pub(super) fn vault_text(&self) -> &str {
        self.vault_text.expose_secret()
    }

    pub(super) async fn fetch(self: Arc<Self>) -> Result<Expiring<Credentials>, CloudError> {
        let attempt = Attempt {
            transport: Transport::new(self.http_clients.clone()),
            deadline: tokio::time::Instant::now() + FETCH_TIMEOUT,
        };
        let vault_text = self.vault_text();
        match &self.source {
            CredentialSource::Aws(source) => aws::fetch(source, vault_text, &attempt).await,
            CredentialSource::Azure(source) => azure::fetch(source, vault_text, &attempt).await,
            CredentialSource::Google(source) => {
                self.google.fetch(source, vault_text, &attempt).await
            }
        }
    }
}

/// What the steps of one fetch share. Assuming a role, for instance, takes two steps.
pub(super) struct Attempt {
    pub(super) transport: Transport,
    deadline: tokio::time::Instant,
}

impl Attempt {
    /// Runs a library's call, whose error must already be free of secrets.
    pub(super) async fn run<T>(
        &self,
        step: Step,
        call: impl Future<Output = Result<T, Cause>>,
    ) -> Result<T, CloudError> {
        let cause = match tokio::time::timeout_at(self.deadline, call).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(cause)) => cause,
            Err(_) => format!("no answer came within {} s", FETCH_TIMEOUT.as_secs()).into(),
        };
        // The transport knows the host and the status, which the libraries often leave out.
        Err(step.error(self.transport.take_problem().unwrap_or(cause)))
    }
}

/// The words for a failure of one step.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub(super) origin: &'static str,
    pub(super) fix: &'static str,
}

impl Step {
    pub(super) fn error(self, cause: impl Into<Cause>) -> CloudError {
        let Cause { text, fix } = cause.into();
        CloudError::NoCredentials { origin: self.origin, cause: text, fix: fix.unwrap_or(self.fix) }
    }
}
