//! The keys that say how Talon reaches a destination or an MCP server.

use std::time::Duration;

use talon_domain::action::Auth;
use talon_domain::ids::{Digest, Token};

use super::SECOND;
use super::flaw::{Flaw, flaw};
use crate::files::actions::AuthBlock;
use crate::urls::{ALLOWED, allowed_url};

const URL_BYTES_MAX: usize = 2048;

/// A URL with its query apart, since that may hold a token.
#[derive(Clone)]
pub(super) struct Address {
    pub(super) url: String,
    pub(super) query: Option<String>,
    pub(super) query_digest: Option<Digest>,
}

impl Address {
    pub(super) fn read(
        text: Option<String>,
        allows_http: bool,
        key: &'static str,
    ) -> Result<Self, Flaw> {
        let url = text.as_deref().filter(|url| url.len() <= URL_BYTES_MAX);
        let url = url.and_then(|url| allowed_url(url, allows_http));
        let Some(mut url) = url else { return flaw(key, ALLOWED) };
        let query = url.query().map(str::to_owned);
        url.set_query(None);
        url.set_fragment(None);
        let query_digest =
            query.as_ref().map(|query| Digest::truncated(blake3::hash(query.as_bytes())));
        Ok(Self { url: url.into(), query, query_digest })
    }
}

pub(super) fn timeout(span: Duration, key: &'static str) -> Result<Duration, Flaw> {
    if span.is_zero() || span > 120 * SECOND {
        flaw(key, "expected more than 0, and at most 2m")
    } else {
        Ok(span)
    }
}

pub(super) fn auth(block: Option<AuthBlock>, key: &'static str) -> Result<Option<Auth>, Flaw> {
    let Some(block) = block else { return Ok(None) };
    let header = block.header.unwrap_or("authorization".into()).to_lowercase();
    let usual_scheme = if header == "authorization" { "Bearer" } else { "" };
    let scheme = block.scheme.unwrap_or(usual_scheme.into());
    let is_set_by_talon = ["host", "idempotency-key", "transfer-encoding"].contains(&&*header)
        || header.starts_with("content-");
    let is_word = |text: &str| text.parse::<Token>().is_ok();
    if is_set_by_talon || !is_word(&header) || !(scheme.is_empty() || is_word(&scheme)) {
        return flaw(
            key,
            "the header and scheme are one word each, and the header is not one that Talon sets",
        );
    }
    Ok(Some(Auth { secret: block.secret_name, header, scheme }))
}
