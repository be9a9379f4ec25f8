//! Reads the gateway's public keys, from a file or a URL.

use std::error::Error;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use ed25519_dalek::VerifyingKey;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::Deserialize;
use talon_config::{KeySource, Network};

use crate::support::egress::Egress;

const KEY_SET_BYTES_MAX: usize = 256 * 1024;
const TOO_LARGE: &str = "it is larger than 256 KiB";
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
        let is_ed25519 = self.kty == "OKP" && self.crv == "Ed25519";
        let is_for_signing = self.r#use.is_none_or(|purpose| purpose == "sig");
        if !is_ed25519 || !is_for_signing {
            return None;
        }
        let bytes = BASE64.decode(self.x).ok()?;
        let key = VerifyingKey::try_from(&bytes[..]).ok()?;
        Some((self.kid, key))
    }
}

async fn download(egress: &Egress, url: &str, ca_file: Option<&Path>) -> Result<Vec<u8>, Failure> {
    let client = egress.http_client(url, ca_file)?.timeout(FETCH_TIMEOUT).build()?;
    let response = client.get(url).send().await?.error_for_status()?;
    match Limited::new(reqwest::Body::from(response), KEY_SET_BYTES_MAX).collect().await {
        Ok(body) => Ok(body.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => Err(TOO_LARGE.into()),
        Err(error) => Err(error),
    }
}

async fn read(egress: &Egress, source: &KeySource) -> Result<Vec<(String, VerifyingKey)>, Failure> {
    let bytes = match source {
        KeySource::File(path) => {
            std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?
        }
        KeySource::Url { url, ca_file } => download(egress, url, ca_file.as_deref()).await?,
    };
    if bytes.len() > KEY_SET_BYTES_MAX {
        return Err(TOO_LARGE.into());
    }
    let text = str::from_utf8(&bytes)?.trim_start_matches('\u{feff}');
    let set: KeySet =
        serde_json::from_str(text).map_err(|error| format!("it is not a JWKS: {error}"))?;
    Ok(set.keys.into_iter().filter_map(Jwk::signing_key).collect())
}

/// Reads the Ed25519 signing keys of a key set, with their ids. Keys of other kinds are left out. An error
/// is a whole message for the operator. Only the environment can name a proxy for this.
pub async fn fetch_keys(source: &KeySource) -> Result<Vec<(String, VerifyingKey)>, String> {
    Egress::new(Network::default()).fetch_keys(source).await
}

impl Egress {
    /// Like [`fetch_keys`], by this way out of the network.
    pub async fn fetch_keys(
        &self,
        source: &KeySource,
    ) -> Result<Vec<(String, VerifyingKey)>, String> {
        read(self, source).await.map_err(|error| {
            let causes =
                std::iter::successors(Some(&*error as &dyn Error), |error| (*error).source());
            let causes: Vec<_> = causes.map(ToString::to_string).collect();
            format!("cannot read the gateway's key set: {}", causes.join(": "))
        })
    }
}
