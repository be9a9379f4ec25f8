//! Reads the gateway's public keys, from a file or a URL.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::VerifyingKey;
use serde::Deserialize;
use talon_config::KeySource;

use crate::http_client;

const KEY_SET_BYTES_MAX: usize = 256 * 1024;
const FETCH_TIMEOUT: Duration = Duration::from_secs(3);

type Failure = Box<dyn Error + Send + Sync>;

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<Jwk>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Jwk {
    kty: String,
    crv: String,
    r#use: Option<String>,
    kid: String,
    x: String,
}

impl Jwk {
    fn signing_key(self) -> Option<(String, VerifyingKey)> {
        let fits =
            self.kty == "OKP" && self.crv == "Ed25519" && self.r#use.is_none_or(|it| it == "sig");
        let key = VerifyingKey::try_from(&BASE64.decode(self.x).ok().filter(|_| fits)?[..]);
        Some((self.kid, key.ok()?))
    }
}

async fn download(url: &str, ca_file: Option<&Path>) -> Result<Vec<u8>, Failure> {
    let client = http_client(url, ca_file)?.timeout(FETCH_TIMEOUT);
    let mut response = client.build()?.get(url).send().await?.error_for_status()?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        if body.len() > KEY_SET_BYTES_MAX {
            break;
        }
    }
    Ok(body)
}

async fn read(source: &KeySource) -> Result<Vec<(String, VerifyingKey)>, Failure> {
    let bytes = match source {
        KeySource::File(path) => {
            std::fs::read(path).map_err(|it| format!("{}: {it}", path.display()))?
        }
        KeySource::Url { url, ca_file } => download(url, ca_file.as_deref()).await?,
    };
    if bytes.len() > KEY_SET_BYTES_MAX {
        return Err("it is larger than 256 KiB".into());
    }
    let text = str::from_utf8(&bytes)?.trim_start_matches('\u{feff}');
    let set: KeySet = serde_json::from_str(text).map_err(|it| format!("it is not a JWKS: {it}"))?;
    Ok(set.keys.into_iter().filter_map(Jwk::signing_key).collect())
}

/// The Ed25519 signing keys of a key set, with their ids.
pub async fn fetch_keys(source: &KeySource) -> Result<Vec<(String, VerifyingKey)>, String> {
    read(source).await.map_err(|error| {
        let causes = std::iter::successors(Some(&*error as &dyn Error), |error| (*error).source());
        let causes: Vec<_> = causes.map(ToString::to_string).collect();
        format!("cannot read the gateway's key set: {}", causes.join(": "))
    })
}
