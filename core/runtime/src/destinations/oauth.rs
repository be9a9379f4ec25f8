//! Gets access tokens with OAuth's client credentials grant, and keeps each until shortly before it expires.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http_body_util::{BodyExt, Limited};
use reqwest::RequestBuilder;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use talon_domain::action::OAuthClient;
use talon_domain::ids::AgentName;

use crate::support::connect_error::ConnectError;
use crate::support::http::OnceOnlyClient;
use crate::support::{is_same_secret, locked};

const ANSWER_BYTES_MAX: usize = 64 * 1024;
/// A token whose issuer does not say how long it lasts is used for this long.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(300);
const LIFETIME_MAX: Duration = Duration::from_secs(86_400);
/// A token is renewed this long before its end, or after half its life if that is later.
const RENEWAL_MARGIN: Duration = Duration::from_secs(60);
/// These are the standard's words for a refusal. Any other is the issuer's own text, and is not repeated.
const STANDARD_ERRORS: [&str; 7] = [
    "invalid_request",
    "invalid_client",
    "invalid_grant",
    "unauthorized_client",
    "unsupported_grant_type",
    "invalid_scope",
    "invalid_target",
];

#[derive(Debug, Clone, thiserror::Error)]
pub(crate) enum TokenFailure {
    #[error("token_url cannot be reached ({})", .0.failure)]
    NotConnected(ConnectError),
    #[error("token_url answers {status} {error}")]
    Refused { status: u16, error: &'static str },
    #[error("token_url does not answer with a bearer token")]
    Malformed,
}

struct KeptToken {
    token: SecretString,
    /// The token is dropped when the vault's secret is no longer this one.
    client_secret: SecretString,
    renew_at: Instant,
}

/// The lock is held while a token is fetched, so that many calls wait for one.
type TokenSlot = Arc<tokio::sync::Mutex<Option<KeptToken>>>;

#[derive(Default)]
pub(super) struct OAuthTokens(Mutex<BTreeMap<(AgentName, OAuthClient), TokenSlot>>);

impl OAuthTokens {
    pub(super) async fn get(
        &self,
        http: &OnceOnlyClient,
        agent: &AgentName,
        client: &OAuthClient,
        client_secret: SecretString,
    ) -> Result<SecretString, TokenFailure> {
        let slot = self.slot(agent, client);
        let mut kept = slot.lock().await;
        if let Some(kept) = &*kept
            && Instant::now() < kept.renew_at
            && is_same_secret(kept.client_secret.expose_secret(), client_secret.expose_secret())
        {
            return Ok(kept.token.clone());
        }
        let fetched = fetch(http, client, client_secret).await?;
        Ok(kept.insert(fetched).token.clone())
    }

    pub(super) async fn forget(&self, agent: &AgentName, client: &OAuthClient) {
        *self.slot(agent, client).lock().await = None;
    }

    fn slot(&self, agent: &AgentName, client: &OAuthClient) -> TokenSlot {
        locked(&self.0).entry((agent.clone(), client.clone())).or_default().clone()
    }
}

async fn fetch(
    http: &OnceOnlyClient,
    client: &OAuthClient,
    client_secret: SecretString,
) -> Result<KeptToken, TokenFailure> {
    let asked_at = Instant::now();
    let sent = token_request(http, client, client_secret.expose_secret()).send().await;
    let response = sent.map_err(|error| TokenFailure::NotConnected(http.explain(&error)))?;
    let status = response.status();
    let body = Limited::new(reqwest::Body::from(response), ANSWER_BYTES_MAX).collect().await;
    let body = body.or(Err(TokenFailure::Malformed))?.to_bytes();
    // An answer that is not JSON has none of the fields.
    let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
    if !status.is_success() {
        let error = STANDARD_ERRORS.into_iter().find(|known| answer["error"] == *known);
        return Err(TokenFailure::Refused {
            status: status.as_u16(),
            error: error.unwrap_or("with no token"),
        });
    }
    let is_bearer =
        answer["token_type"].as_str().is_none_or(|kind| kind.eq_ignore_ascii_case("bearer"));
    let token = answer["access_token"].as_str().filter(|token| is_bearer && !token.is_empty());
    let lifetime = lifetime_in(&answer["expires_in"]);
    Ok(KeptToken {
        token: token.ok_or(TokenFailure::Malformed)?.into(),
        client_secret,
        renew_at: asked_at + (lifetime - RENEWAL_MARGIN.min(lifetime / 2)),
    })
}

fn token_request(http: &OnceOnlyClient, client: &OAuthClient, secret: &str) -> RequestBuilder {
    let mut request = http.http.post(&client.token_url).header(ACCEPT, "application/json");
    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "client_credentials").extend_pairs(&client.parameters);
    if client.sends_secret_in_body {
        form.append_pair("client_id", &client.client_id).append_pair("client_secret", secret);
    } else {
        // RFC 6749 has both encoded as in a form before they are joined.
        let encoded =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        request = request.basic_auth(encoded(&client.client_id), Some(encoded(secret)));
    }
    request.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form.finish())
}

/// Some issuers write the number of seconds as a string.
fn lifetime_in(expires_in: &Value) -> Duration {
    let seconds = expires_in.as_u64().or_else(|| expires_in.as_str()?.parse().ok());
    seconds.map_or(ASSUMED_LIFETIME, Duration::from_secs).min(LIFETIME_MAX)
}
