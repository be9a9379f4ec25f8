//! The request as a provider gets it, and the headers that come back from it.

use bytes::Bytes;
use http_body_util::Full;
use hyper::Uri;
use hyper::header::{ACCEPT, ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue, USER_AGENT};
use secrecy::{ExposeSecret, SecretString};
use talon_config::FixedHeaders;
use talon_domain::call::Method;
use talon_domain::policy::Provider;
use talon_inspect::SecretMask;
use talon_inspect::providers::{self, UpstreamRequest};

use super::request::url_at;
use crate::requests::http::{HttpRequest, header_values};
use crate::support::http::TALON_USER_AGENT;
use crate::support::provider_client::ProviderRequest;

/// The caller's credentials, and what belongs to its connection with Talon. The headers in which
/// a provider's clients put their key are kept back too.
const KEPT_BACK: &[&str] = &[
    "authorization",
    "cookie",
    "proxy-authorization",
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "proxy-connection",
    "keep-alive",
    "te",
    "trailer",
    "upgrade",
    "expect",
    "accept-encoding",
    "x-request-id",
];
/// The headers of a reply that any HTTP client reads. Each provider family adds its own.
const RELAYED: &[&str] = &["content-type", "retry-after"];

/// The request to send to the provider, or `None` if its key cannot be written in one.
pub(super) fn request(
    provider: &Provider,
    fixed_headers: Option<&FixedHeaders>,
    key: Option<&SecretString>,
    request: &HttpRequest,
    body: Bytes,
) -> Option<ProviderRequest> {
    let url = url_at(provider, &request.path, &request.query)?;
    let mut headers = forwarded_headers(request);
    for (name, value) in fixed_headers.into_iter().flat_map(FixedHeaders::iter) {
        fix_header(&mut headers, name, value)?;
    }
    let mut upstream = UpstreamRequest {
        method: request.method,
        url: &url,
        path: &request.path,
        body: &body,
        caller_headers: &request.headers,
        headers: &mut headers,
    };
    let key = key.map(ExposeSecret::expose_secret);
    providers::authenticate(provider.family, &mut upstream, key).ok()?;

    let mut to_send = ProviderRequest::default();
    if request.method != Method::Get {
        *to_send.method_mut() = hyper::Method::POST;
        *to_send.body_mut() = Full::new(body);
    }
    *to_send.uri_mut() = Uri::try_from(url).ok()?;
    *to_send.headers_mut() = headers;
    Some(to_send)
}

fn forwarded_headers(request: &HttpRequest) -> HeaderMap {
    let mut headers = HeaderMap::with_capacity(request.headers.len() + 4);
    for (name, value) in &request.headers {
        if !is_kept_back(name, request)
            && let Ok(name) = name.parse::<HeaderName>()
            && let Ok(value) = value.parse()
        {
            headers.append(name, value);
        }
    }
    headers.entry(ACCEPT).or_insert(HeaderValue::from_static("*/*"));
    headers.entry(USER_AGENT).or_insert(TALON_USER_AGENT);
    // A compressed reply could not be inspected.
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers
}

/// Puts the operator's value in place of the caller's. An empty value only removes the caller's.
fn fix_header(headers: &mut HeaderMap, name: &str, value: &str) -> Option<()> {
    // Some servers read `_` in a name as `-`, which would let a caller get around the operator.
    let dashed = |name: &str| name.replace('_', "-");
    let fixed = dashed(name);
    let alike: Vec<_> =
        headers.keys().filter(|sent| dashed(sent.as_str()) == fixed).cloned().collect();
    for sent in alike {
        headers.remove(sent);
    }
    if !value.is_empty() {
        let mut value = HeaderValue::from_str(value).ok()?;
        value.set_sensitive(true);
        headers.insert(name.parse::<HeaderName>().ok()?, value);
    }
    Some(())
}

fn is_kept_back(name: &str, request: &HttpRequest) -> bool {
    let mut hop_by_hop =
        header_values(&request.headers, "connection").flat_map(|list| list.split(','));
    KEPT_BACK.contains(&name)
        || providers::key_headers().any(|key_header| key_header == name)
        || name.starts_with("x-talon-")
        || hop_by_hop.any(|listed| listed.trim().eq_ignore_ascii_case(name))
}

/// The headers of a provider's reply that the caller gets. One that quotes the key is left out.
pub(super) fn relayed(headers: &HeaderMap, mask: Option<SecretMask<'_>>) -> HeaderMap {
    let quotes_key = |bytes: &[u8]| mask.is_some_and(|mask| *mask.apply(bytes) != *bytes);
    let mut relayed = HeaderMap::new();
    for (name, value) in headers {
        let is_wanted =
            RELAYED.contains(&name.as_str()) || providers::is_relayed_header(name.as_str());
        if is_wanted && !quotes_key(name.as_ref()) && !quotes_key(value.as_ref()) {
            relayed.append(name, value.clone());
        }
    }
    relayed
}
