//! The request as a provider gets it, and the headers that come back from it.

use bytes::Bytes;
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use talon_domain::{Family, Method, Provider};
use talon_inspect::SecretMask;

use crate::calls::{HttpRequest, header};

/// The caller's credentials, and what belongs to its connection with Talon.
const KEPT_BACK: [&str; 18] = [
    "authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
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
const RELAYED: [&str; 7] = [
    "content-type",
    "retry-after",
    "retry-after-ms",
    "x-should-retry",
    "x-request-id",
    "request-id",
    "anthropic-request-id",
];
const RELAYED_PREFIXES: [&str; 2] = ["x-ratelimit-", "anthropic-ratelimit-"];

/// `None` if the key cannot be written in a header.
pub(super) fn request(
    client: &Client,
    (provider, key): (&Provider, Option<&SecretString>),
    (request, body): (&HttpRequest, Bytes),
) -> Option<RequestBuilder> {
    let mut headers = HeaderMap::with_capacity(request.headers.len() + 2);
    let of_the_connection = || header(&request.headers, "connection").flat_map(|it| it.split(','));
    for (name, value) in &request.headers {
        let is_ours = KEPT_BACK.contains(&name.as_str())
            || name.starts_with("x-talon-")
            || of_the_connection().any(|it| it.trim().eq_ignore_ascii_case(name));
        if let (false, Ok(name), Ok(value)) = (is_ours, name.parse::<HeaderName>(), value.parse()) {
            headers.append(name, value);
        }
    }
    headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    if provider.family == Family::Anthropic {
        headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
    }
    if let Some(key) = key {
        let is_azure =
            request.header("api-key").is_some() || request.path.contains("/deployments/");
        let (name, scheme) = match provider.family {
            Family::OpenAi if !is_azure => ("authorization", "Bearer "),
            Family::OpenAi | Family::Azure => ("api-key", ""),
            Family::Anthropic => ("x-api-key", ""),
            Family::Gemini => ("x-goog-api-key", ""),
        };
        let mut value = HeaderValue::try_from([scheme, key.expose_secret()].concat()).ok()?;
        value.set_sensitive(true);
        headers.insert(name, value);
    }
    let base = provider.url.strip_suffix("/v1").unwrap_or(&provider.url);
    let origin = base.strip_suffix(&*provider.base_path)?;
    let url =
        [origin, &request.path, if request.query.is_empty() { "" } else { "?" }, &request.query]
            .concat();
    let builder =
        if request.method == Method::Get { client.get(url) } else { client.post(url).body(body) };
    Some(builder.headers(headers))
}

/// A header that quotes the provider's key is left out.
pub(super) fn relayed(headers: &HeaderMap, mask: Option<SecretMask<'_>>) -> HeaderMap {
    let quotes_key = |bytes: &[u8]| mask.is_some_and(|mask| *mask.apply(bytes) != *bytes);
    let is_relayed = |name: &str| {
        RELAYED.contains(&name) || RELAYED_PREFIXES.iter().any(|it| name.starts_with(it))
    };
    let relayed = headers.iter().filter(|(name, _)| is_relayed(name.as_str()));
    let relayed =
        relayed.filter(|(name, value)| !quotes_key(name.as_ref()) && !quotes_key(value.as_ref()));
    relayed.map(|(name, value)| (name.clone(), value.clone())).collect()
}
