//! Points the URL of one of Gemini's uploads at the proxy. The file would otherwise go to Google unseen.

use axum::http::header::HOST;
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue};
use talon_domain::family::Family;
use talon_inspect::providers::{self, UPLOAD_URL_HEADER};
use talon_runtime::{KeyHolder, Talon};

use crate::http::headers;

/// `request` opened the upload, and `reply` holds its answer's headers. A URL that cannot be rewritten is
/// left out.
pub(super) fn lead_back_to_the_proxy(
    talon: &Talon,
    caller: &KeyHolder,
    request: &Parts,
    reply: &mut HeaderMap,
) {
    if let Some(at_provider) = reply.remove(UPLOAD_URL_HEADER)
        && let Some(at_proxy) = url_at_proxy(talon, caller, request, &at_provider)
    {
        reply.insert(UPLOAD_URL_HEADER, at_proxy);
    }
}

/// The upload goes on at the address by which the caller has reached Talon.
fn url_at_proxy(
    talon: &Talon,
    caller: &KeyHolder,
    request: &Parts,
    at_provider: &HeaderValue,
) -> Option<HeaderValue> {
    let (_, query) = at_provider.to_str().ok()?.split_once('?')?;
    let query = providers::split_key_from_query(Family::Gemini, query).rest;
    let ticket = talon.calls().upload_ticket(caller, &query)?;
    let is_behind_tls = headers::text(&request.headers, "x-forwarded-proto") == Some("https");
    let has_tls = talon.policy().active().ok()?.settings.api_tls.is_some();
    let scheme = if has_tls || is_behind_tls { "https" } else { "http" };
    let host = headers::text(&request.headers, HOST.as_str())?;
    format!("{scheme}://{host}{}?{query}&key={ticket}", request.uri.path()).try_into().ok()
}
