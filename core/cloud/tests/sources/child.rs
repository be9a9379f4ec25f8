//! The process in which the authenticator runs. The libraries read the environment, which a test
//! can only set for a child.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, HeaderValue, Method};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use talon_cloud::{Authenticator, CredentialSource, HttpClientFactory};

pub(crate) const JOB_VARIABLE: &str = "TALON_CLOUD_TEST_JOB";
/// The supplied client sends this, so that the mock can tell its requests from the others.
pub(crate) const SUPPLIED_CLIENT_HEADER: &str = "x-supplied-client";
pub(crate) const OUTCOMES_FILE: &str = "outcomes.json";

#[derive(Serialize, Deserialize)]
pub(crate) struct Job {
    pub(crate) source: CredentialSource,
    /// Each is used for two concurrent calls, after the calls of the one before have ended.
    pub(crate) vault_entries: Vec<Option<String>>,
    pub(crate) certificate_pem: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Authenticated {
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) secrets: Vec<String>,
}

pub(crate) type Outcome = Result<Authenticated, String>;

#[tokio::test]
#[ignore = "the other tests run this in a child process"]
async fn run_job() {
    let Ok(job) = std::env::var(JOB_VARIABLE) else { return };
    let job: Job = serde_json::from_str(&job).unwrap();
    let authenticator = Authenticator::new(job.source, loopback_clients(job.certificate_pem));
    let mut outcomes = Vec::new();
    for entry in job.vault_entries {
        let entry = entry.map(SecretString::from);
        let (first, second) = tokio::join!(
            call(&authenticator, entry.as_ref()),
            call(&authenticator, entry.as_ref())
        );
        assert_eq!(first.as_ref().map(|one| &one.secrets), second.as_ref().map(|two| &two.secrets));
        outcomes.push(first);
    }
    std::fs::write(OUTCOMES_FILE, serde_json::to_vec(&outcomes).unwrap()).unwrap();
}

async fn call(authenticator: &Authenticator, entry: Option<&SecretString>) -> Outcome {
    let url = "https://provider.test/model/m/converse";
    let mut headers = HeaderMap::new();
    let result = authenticator.authenticate(&Method::POST, url, &mut headers, b"{}", entry).await;
    assert_eq!(result.is_err(), headers.is_empty());
    assert!(headers.values().all(HeaderValue::is_sensitive));
    let secrets = result.map_err(|error| error.to_string())?;
    let headers = headers.iter().map(|(name, value)| (name.as_str(), value.to_str().unwrap()));
    Ok(Authenticated {
        headers: headers.map(|(name, value)| (name.into(), value.into())).collect(),
        secrets: secrets.iter().map(|secret| secret.expose_secret().into()).collect(),
    })
}

fn loopback_clients(certificate_pem: String) -> HttpClientFactory {
    Arc::new(move |url| {
        if reqwest::Url::parse(url).unwrap().host_str() != Some("127.0.0.1") {
            return Err(format!("{url} is not on loopback"));
        }
        let mut headers = HeaderMap::new();
        headers.insert(SUPPLIED_CLIENT_HEADER, HeaderValue::from_static("yes"));
        let root = reqwest::Certificate::from_pem(certificate_pem.as_bytes()).unwrap();
        let builder = reqwest::Client::builder().no_proxy().tls_certs_only([root]);
        Ok(builder.default_headers(headers).build().unwrap())
    })
}
