//! Reads a request's headers.

use axum::http::{HeaderMap, header};

/// The token in `Authorization`, if its scheme is `Bearer`.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = text(headers, "authorization")?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key.trim())
}

/// The first of the keys that a caller of REST or MCP presents.
pub(crate) fn presented_key(headers: &HeaderMap) -> Option<&str> {
    presented_keys(headers).next().map(|(_, key)| key)
}

/// Each of the three headers that carries a key for REST or MCP, with that key.
pub(crate) fn presented_keys(headers: &HeaderMap) -> impl Iterator<Item = (&'static str, &str)> {
    let places = [
        ("authorization", bearer(headers)),
        ("x-talon-admin-key", text(headers, "x-talon-admin-key")),
        ("x-api-key", text(headers, "x-api-key")),
    ];
    places.into_iter().filter_map(|(name, key)| Some((name, key?)))
}

/// The first value of a header. It is `None` also if the value is not all visible ASCII.
pub(crate) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// Whether the content type is `application/json`, exactly as Talon and its libraries write it.
pub(crate) fn is_json(headers: &HeaderMap) -> bool {
    headers.get(header::CONTENT_TYPE).is_some_and(|media_type| media_type == "application/json")
}

/// Every header as a name and a value, for the runtime. Bytes that are not UTF-8 are replaced.
pub(crate) fn pairs(headers: &HeaderMap) -> Vec<(String, String)> {
    let pairs = headers.iter().map(|(name, value)| {
        (name.as_str().to_owned(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    });
    pairs.collect()
}
