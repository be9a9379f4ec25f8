//! Gets Google Cloud tokens from a credentials file or from the metadata server.
//!
//! The library's general builder falls back to the metadata server, so only the builders for one
//! kind of credentials are used. The library makes its own HTTP clients, and accepts none.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use google_cloud_auth::credentials::{
    CacheableResource, Credentials as LibraryCredentials, external_account,
    external_account_authorized_user, impersonated, mds, service_account, user_account,
};
use google_cloud_auth::errors::CredentialsError;
use http::header::AUTHORIZATION;
use http::{Extensions, StatusCode, Uri};
use hyper_util::client::proxy::matcher::Matcher;
use parking_lot::Mutex;
use serde_json::Value;

use super::cache::Expiring;
use super::cause::{self, Cause};
use super::credentials::{BearerToken, Credentials};
use super::fetcher::{Attempt, Step};
use crate::{CloudError, GoogleSource};

/// The library does not tell when a token expires, but replaces it four minutes before that. So its
/// own cache is asked again this soon, which sends no request.
const ASSUMED_LIFETIME: Duration = Duration::from_secs(20);

const EXPECTED: &str = "a Google credentials file, such as a service account's JSON key";
const CREDENTIALS_FILE: Step = Step {
    origin: "the Google credentials file",
    fix: "check that the file is whole and current, that the token source which it names works, \
          and that its identity may use the service account",
};
const NETWORK_FIX: &str = "check that address and the firewall; Google's library ignores the \
    `network` settings, and follows HTTPS_PROXY, NO_PROXY and SSL_CERT_FILE";
const METADATA_SERVER: Step = Step {
    origin: "Google's metadata server",
    fix: "check that Talon runs on Google Cloud, with a service account or a workload identity",
};

/// Keeps the library's credentials, which refresh their token in a task until they are dropped.
#[derive(Default)]
pub(super) struct TokenSource {
    working: Mutex<Option<LibraryCredentials>>,
}

impl TokenSource {
    pub(super) async fn fetch(
        &self,
        source: &GoogleSource,
        vault_text: &str,
        attempt: &Attempt,
    ) -> Result<Expiring<Credentials>, CloudError> {
        // They are put back only after a success, because they never recover from some failures.
        let working = self.working.lock().take();
        let credentials = match (working, source) {
            (Some(credentials), _) => credentials,
            (None, GoogleSource::Vault) => from_file(vault_text)?,
            (None, GoogleSource::MetadataServer) => {
                mds::Builder::default().build().map_err(|_| CloudError::LibraryStopped)?
            }
        };
        let (step, network_fix) = match source {
            GoogleSource::Vault => (CREDENTIALS_FILE, Some(NETWORK_FIX)),
            GoogleSource::MetadataServer => (METADATA_SERVER, None),
        };
        let token = attempt.run(step, ask(&credentials, network_fix)).await?;
        *self.working.lock() = Some(credentials);
        let expires_at = SystemTime::now() + ASSUMED_LIFETIME;
        Ok(Expiring { value: Credentials::Bearer(token), expires_at })
    }
}

fn from_file(text: &str) -> Result<LibraryCredentials, CloudError> {
    if text.is_empty() {
        return Err(CloudError::VaultEntryMissing { expected: EXPECTED });
    }
    // The parsers' errors are dropped, because they quote the values that they reject.
    let invalid = |problem| CloudError::VaultEntryInvalid { problem, expected: EXPECTED };
    let file: Value = serde_json::from_str(text).map_err(|_| invalid("it is not valid JSON"))?;
    refuse_proxied_token_source(&file)?;
    let built = match file["type"].as_str() {
        Some("service_account") => service_account::Builder::new(file).build(),
        Some("external_account") => external_account::Builder::new(file).build(),
        Some("impersonated_service_account") => impersonated::Builder::new(file).build(),
        Some("authorized_user") => user_account::Builder::new(file).build(),
        Some("external_account_authorized_user") => {
            external_account_authorized_user::Builder::new(file).build()
        }
        _ => return Err(invalid("its `type` is missing or is not one that Talon knows")),
    };
    built.map_err(|_| invalid("a field that its `type` needs is missing or wrong"))
}

/// A federation file can take its token from a local URL, such as Azure's metadata service. The
/// library would send that request to the proxy in `HTTP_PROXY`, and cannot be told otherwise.
fn refuse_proxied_token_source(file: &Value) -> Result<(), CloudError> {
    if let Some(inner_file) = file.get("source_credentials") {
        refuse_proxied_token_source(inner_file)?;
    }
    let token_source = &file["credential_source"];
    // An `environment_id` marks an AWS source, for which the library uses no proxy.
    if token_source["environment_id"].is_string() {
        return Ok(());
    }
    let Some(Ok(uri)) = token_source["url"].as_str().map(str::parse::<Uri>) else { return Ok(()) };
    if uri.host().is_some_and(is_local) && Matcher::from_system().intercept(&uri).is_some() {
        return Err(CREDENTIALS_FILE.error(Cause {
            text: "its `credential_source.url` is local, but would be sent to a proxy".into(),
            fix: Some("add that address to the server's NO_PROXY"),
        }));
    }
    Ok(())
}

fn is_local(host: &str) -> bool {
    match host.trim_matches(['[', ']']).parse() {
        Ok(IpAddr::V4(address)) => address.is_loopback() || address.is_link_local(),
        Ok(IpAddr::V6(address)) => address.is_loopback() || address.is_unicast_link_local(),
        Err(_) => ["localhost", "metadata.google.internal"].contains(&host),
    }
}

/// The headers can name a quota project as well as hold the token.
async fn ask(
    credentials: &LibraryCredentials,
    network_fix: Option<&'static str>,
) -> Result<BearerToken, Cause> {
    let answer = credentials
        .headers(Extensions::new())
        .await
        .map_err(|error| describe(&error, network_fix))?;
    let CacheableResource::New { data: mut headers, .. } = answer else {
        return Err(cause::UNUSABLE_ANSWER.into());
    };
    let authorization = headers.remove(AUTHORIZATION);
    let text = authorization.as_ref().and_then(|value| value.to_str().ok());
    let (_scheme, token) = text.and_then(|text| text.split_once(' ')).unwrap_or_default();
    BearerToken::new(token, headers).ok_or_else(|| cause::UNUSABLE_ANSWER.into())
}

fn describe(error: &CredentialsError, network_fix: Option<&'static str>) -> Cause {
    // The library puts the body of a refusal in its messages, so the error code is found there.
    let messages: Vec<_> = cause::chain(error).map(ToString::to_string).collect();
    let messages = messages.join(" ");
    for source in cause::chain(error) {
        if let Some(http_error) = source.downcast_ref::<reqwest::Error>() {
            let origin = http_error.url().map(|url| url.origin().ascii_serialization());
            let server = origin.as_deref().unwrap_or("its token endpoint");
            return match http_error.status() {
                Some(status) => cause::refusal(server, status, &messages).into(),
                None if http_error.is_decode() => cause::UNUSABLE_ANSWER.into(),
                None => Cause { text: cause::failed_request(server, http_error), fix: network_fix },
            };
        }
        if let Some(metadata_error) = source.downcast_ref::<google_cloud_gax::error::Error>()
            && let Some(Ok(status)) = metadata_error.http_status_code().map(StatusCode::from_u16)
        {
            return cause::refusal("it", status, &messages).into();
        }
    }
    match cause::unreadable_file(error) {
        Some(text) => text.into(),
        None => "its private key or its token source gave no usable token".into(),
    }
}
