//! Credentials that are ready to be put on a request.

use std::time::SystemTime;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Method};
use secrecy::SecretString;

use super::aws::Signer;
use crate::CloudError;

pub(crate) enum Credentials {
    Aws(Signer),
    Bearer(BearerToken),
}

impl Credentials {
    /// Adds the authentication headers, and returns the tokens that they hold.
    pub(crate) fn apply(
        &self,
        method: &Method,
        url: &str,
        headers: &mut HeaderMap,
        body: &[u8],
    ) -> Result<Vec<SecretString>, CloudError> {
        match self {
            Self::Aws(signer) => {
                headers.extend(signer.sign(method, url, headers, body, SystemTime::now())?);
                Ok(signer.session_token().into_iter().collect())
            }
            Self::Bearer(bearer) => {
                headers.extend(bearer.headers.clone());
                Ok(vec![bearer.token.clone()])
            }
        }
    }
}

pub(crate) struct BearerToken {
    token: SecretString,
    headers: HeaderMap,
}

impl BearerToken {
    /// Gives `None` for a token that is empty or cannot be written in a header.
    pub(super) fn new(token: &str, mut other_headers: HeaderMap) -> Option<Self> {
        if !is_printable_word(token) {
            return None;
        }
        let authorization = HeaderValue::try_from(format!("Bearer {token}")).ok()?;
        other_headers.insert(AUTHORIZATION, authorization);
        for value in other_headers.values_mut() {
            value.set_sensitive(true);
        }
        Some(Self { token: token.into(), headers: other_headers })
    }
}

/// Every real key and token is a run of printable ASCII characters without spaces.
pub(super) fn is_printable_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic())
}
