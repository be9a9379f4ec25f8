//! Signs a request with SigV4.

use std::time::SystemTime;

use aws_credential_types::Credentials as Keys;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use aws_smithy_runtime_api::client::identity::Identity;
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Uri};
use secrecy::SecretString;

use crate::{AwsSource, CloudError};

const RUNTIME_SERVICE: &str = "bedrock";
/// The hosts that serve OpenAI's and Anthropic's own formats sign under this name.
const MANTLE_SERVICE: &str = "bedrock-mantle";

pub(crate) struct Signer {
    identity: Identity,
    session_token: Option<SecretString>,
    region: String,
    service: Option<String>,
}

impl Signer {
    pub(super) fn new(keys: Keys, source: &AwsSource) -> Self {
        Self {
            session_token: keys.session_token().map(SecretString::from),
            identity: keys.into(),
            region: source.region.clone(),
            service: source.service.clone(),
        }
    }

    pub(crate) fn session_token(&self) -> Option<SecretString> {
        self.session_token.clone()
    }

    /// Returns the headers to add to the request.
    pub(crate) fn sign(
        &self,
        method: &Method,
        url: &str,
        headers: &HeaderMap,
        body: &[u8],
        now: SystemTime,
    ) -> Result<HeaderMap, CloudError> {
        // The library panics on a URL without a host, so that is checked first.
        let uri: Uri = url.parse().map_err(unsignable)?;
        let (Some(_scheme), Some(host)) = (uri.scheme(), uri.host()) else {
            return Err(CloudError::Unsignable);
        };
        // The default settings encode the path a second time, as every service but S3 expects.
        let params = SigningParams::builder()
            .identity(&self.identity)
            .region(&self.region)
            .name(self.service.as_deref().unwrap_or_else(|| service_of(host)))
            .time(now)
            .settings(SigningSettings::default())
            .build()
            .map_err(unsignable)?;
        let body = SignableBody::Bytes(body);
        let request = SignableRequest::new(method.as_str(), url, headers_to_sign(headers), body)
            .map_err(unsignable)?;
        let (instructions, _signature) =
            sign(request, &params.into()).map_err(unsignable)?.into_parts();

        let mut added = HeaderMap::new();
        for (name, value) in instructions.headers() {
            let mut value = HeaderValue::from_str(value).map_err(unsignable)?;
            value.set_sensitive(true);
            added.insert(HeaderName::try_from(name).map_err(unsignable)?, value);
        }
        Ok(added)
    }
}

/// Any label counts, because the name of a VPC endpoint starts with the endpoint's id.
fn service_of(host: &str) -> &'static str {
    if host.split('.').any(|label| label.eq_ignore_ascii_case(MANTLE_SERVICE)) {
        MANTLE_SERVICE
    } else {
        RUNTIME_SERVICE
    }
}

/// Only the content type and AWS's own headers are signed, because proxies and HTTP/2 may change
/// others. The library adds `host`, and leaves out `x-amzn-trace-id`, which load balancers rewrite.
fn headers_to_sign(headers: &HeaderMap) -> impl Iterator<Item = (&str, &str)> {
    headers.iter().filter_map(|(name, value)| {
        let is_aws_header = ["x-amz-", "x-amzn-"].iter().any(|aws| name.as_str().starts_with(aws));
        if !is_aws_header && name != CONTENT_TYPE {
            return None;
        }
        // A value that is not text has no canonical form. It goes unsigned, for AWS to judge.
        Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?))
    })
}

/// The library's error is dropped, because it could quote the URL or a key.
fn unsignable<E>(_error: E) -> CloudError {
    CloudError::Unsignable
}

#[cfg(test)]
mod tests;
