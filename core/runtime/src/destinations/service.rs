//! Hands out clients that never send a request twice, and the destinations' credentials.

use std::sync::Arc;

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};
use talon_domain::action::{Auth, OAuthClient};
use talon_domain::ids::{Owner, SecretName};
use talon_inspect::SecretMask;

use super::mcp::unavailable::McpUnavailable;
use super::mcp::upstream::{Endpoint, Upstream};
use super::oauth::{OAuthTokens, TokenFailure};
use crate::policy::live::LivePolicy;
use crate::secrets::Secrets;
use crate::support::connect_error::ConnectError;
use crate::support::http::OnceOnlyClient;

/// The vault has no such secret for this agent, or it cannot be written in a header.
pub(crate) struct CredentialUnavailable(SecretName);

impl From<CredentialUnavailable> for McpUnavailable {
    fn from(CredentialUnavailable(name): CredentialUnavailable) -> Self {
        Self::SecretMissing(name)
    }
}

/// A destination's secret, and the header that carries it.
#[derive(Clone)]
pub(crate) struct DestinationCredential {
    pub(crate) header: HeaderName,
    pub(crate) value: HeaderValue,
    secret: SecretString,
}

impl DestinationCredential {
    /// Gives `None` if these cannot be written as a header.
    fn new(header: &str, scheme: &str, secret: SecretString) -> Option<Self> {
        let header = header.parse().ok()?;
        let with_scheme = format!("{scheme} {}", secret.expose_secret());
        let mut value = HeaderValue::try_from(with_scheme.trim_start()).ok()?;
        value.set_sensitive(true);
        Some(Self { header, value, secret })
    }
}

/// The secrets that a destination has been given.
#[derive(Clone)]
pub(crate) struct SentSecrets(pub(super) Vec<SecretString>);

impl SentSecrets {
    pub(crate) fn of(credential: Option<&DestinationCredential>) -> Self {
        Self(Vec::from_iter(credential.map(|credential| credential.secret.clone())))
    }

    /// A destination may echo its credential, which the agent must never hold.
    pub(crate) fn mask_in(&self, text: &str) -> String {
        mask_each(self.0.iter().map(ExposeSecret::expose_secret), text)
    }
}

/// Masks each of these secrets wherever the text has it.
pub(super) fn mask_each<'a>(secrets: impl Iterator<Item = &'a str>, text: &str) -> String {
    let mut masked = text.to_owned();
    for secret in secrets {
        masked = SecretMask::new(secret).apply_to_text(&masked).into_owned();
    }
    masked
}

pub(crate) struct Destinations {
    policy: Arc<LivePolicy>,
    secrets: Arc<Secrets>,
    tokens: OAuthTokens,
}

impl Destinations {
    pub(crate) fn new(policy: Arc<LivePolicy>, secrets: Arc<Secrets>) -> Self {
        Self { policy, secrets, tokens: OAuthTokens::default() }
    }

    pub(crate) fn client(&self, url: &str) -> Result<OnceOnlyClient, ConnectError> {
        let active = self.policy.active().map_err(ConnectError::other)?;
        active.egress.once_only_client(url)
    }

    pub(super) fn may_run_programs(&self) -> bool {
        self.policy.serves()
    }

    pub(super) async fn secret(
        &self,
        name: &SecretName,
        owner: &Owner,
    ) -> Result<SecretString, CredentialUnavailable> {
        let value = self.secrets.value_for(name, Some(owner)).await;
        value.map_err(|_| CredentialUnavailable(name.clone()))
    }

    /// Gives `None` for a destination that takes no credential.
    pub(crate) async fn credential(
        &self,
        auth: Option<&Auth>,
        owner: &Owner,
    ) -> Result<Option<DestinationCredential>, CredentialUnavailable> {
        let Some(auth) = auth else { return Ok(None) };
        let secret = self.secret(&auth.secret, owner).await?;
        let credential = DestinationCredential::new(&auth.header, &auth.scheme, secret)
            .ok_or_else(|| CredentialUnavailable(auth.secret.clone()))?;
        Ok(Some(credential))
    }

    /// Gives an access token that has not expired.
    pub(super) async fn token(
        &self,
        client: &OAuthClient,
        owner: &Owner,
    ) -> Result<DestinationCredential, McpUnavailable> {
        let secret = self.secret(&client.secret, owner).await?;
        let fetched = async {
            let http = self.client(&client.token_url).map_err(TokenFailure::NotConnected)?;
            let token = self.tokens.get(&http, &owner.agent, client, secret).await?;
            DestinationCredential::new("authorization", "Bearer", token)
                .ok_or(TokenFailure::Malformed)
        };
        fetched.await.map_err(McpUnavailable::NoToken)
    }

    /// Has the next request to this server fetch a new token, if it takes tokens.
    pub(super) async fn forget_token(&self, upstream: &Upstream) {
        if let Endpoint::Http { oauth: Some(client), .. } = &upstream.endpoint {
            self.tokens.forget(&upstream.agent, client).await;
        }
    }
}
