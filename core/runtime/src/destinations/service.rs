//! Hands out clients that never send a request twice, and the destinations' credentials.

use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use talon_domain::action::Auth;
use talon_domain::ids::Owner;
use talon_inspect::SecretMask;

use crate::policy::live::LivePolicy;
use crate::secrets::Secrets;
use crate::support::connect_error::ConnectError;
use crate::support::http::OnceOnlyClient;

/// The vault has no such secret for this agent, or it cannot be written in a header.
pub(crate) struct CredentialUnavailable;

/// A destination's secret, and the header that carries it.
pub(crate) struct DestinationCredential {
    pub(crate) header: HeaderName,
    pub(crate) value: HeaderValue,
    secret: SecretString,
}

impl DestinationCredential {
    /// A destination may echo its credential, which the agent must never hold.
    pub(crate) fn mask_in(&self, text: &str) -> String {
        SecretMask::new(self.secret.expose_secret()).apply_to_text(text).into_owned()
    }
}

pub(crate) struct Destinations {
    policy: Arc<LivePolicy>,
    secrets: Arc<Secrets>,
}

impl Destinations {
    pub(crate) fn new(policy: Arc<LivePolicy>, secrets: Arc<Secrets>) -> Self {
        Self { policy, secrets }
    }

    pub(crate) fn client(&self, url: &str) -> Result<OnceOnlyClient, ConnectError> {
        let active = self.policy.active().map_err(ConnectError::other)?;
        active.egress.once_only_client(url)
    }

    /// Gives `None` for a destination that takes no credential.
    pub(crate) async fn credential(
        &self,
        auth: Option<&Auth>,
        owner: &Owner,
    ) -> Result<Option<DestinationCredential>, CredentialUnavailable> {
        let Some(auth) = auth else { return Ok(None) };
        let secret = self.secrets.value_for(&auth.secret, Some(owner)).await;
        let secret = secret.or(Err(CredentialUnavailable))?;
        let header = auth.header.parse().or(Err(CredentialUnavailable))?;
        let with_scheme = format!("{} {}", auth.scheme, secret.expose_secret());
        let mut value =
            HeaderValue::try_from(with_scheme.trim_start()).or(Err(CredentialUnavailable))?;
        value.set_sensitive(true);
        Ok(Some(DestinationCredential { header, value, secret }))
    }
}
