//! Requests in a form that belongs to no protocol library.

use bytes::Bytes;
use talon_domain::call::{Hooks, Method};

/// A request to a provider, as its caller wrote it.
#[derive(Debug, Clone)]
pub struct HttpRequest {
    pub method: Method,
    pub path: String,
    /// The query, without its question mark.
    pub query: String,
    /// Names and values, in their order. A name may come more than once.
    pub headers: Vec<(String, String)>,
    pub body: Bytes,
    /// The body's length as it was sent. That is more than `body` has if it was too long to be read.
    pub body_bytes: u64,
}

/// Every value of a header, whatever the letter case of its name.
pub(crate) fn header_values<'h>(
    headers: &'h [(String, String)],
    wanted: &str,
) -> impl Iterator<Item = &'h str> {
    let named = headers.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(wanted));
    named.map(|(_, value)| value.as_str())
}

/// Whether these headers say that their body is compressed.
pub(crate) fn is_encoded(headers: &[(String, String)]) -> bool {
    names_an_encoding(header_values(headers, "content-encoding"))
}

/// Whether any of these values of `content-encoding` says so.
pub(crate) fn names_an_encoding<'h>(mut encodings: impl Iterator<Item = &'h str>) -> bool {
    encodings.any(is_an_encoding)
}

/// Whether this value of `content-encoding` says that the body is compressed.
pub(crate) fn is_an_encoding(value: &str) -> bool {
    !value.is_empty() && !value.eq_ignore_ascii_case("identity")
}

/// A request that a sandbox's runtime asks Talon to judge, and then sends itself.
#[derive(Debug)]
pub struct DelegatedRequest {
    /// The value of the call's `authorization`, which holds the supervisor's token.
    pub authorization: Option<String>,
    /// The sandbox that the runtime says the request is from. The token must be for the same one.
    pub sandbox: String,
    /// The runtime's id for the request, by which its response is matched to it.
    pub request_id: String,
    /// The name under which the runtime knows Talon.
    pub registration: String,
    /// The largest body that the runtime passes on or takes back.
    pub limit_bytes: u64,
    /// Which parts of the exchange Talon will be shown.
    pub hooks: Hooks,
    /// Whether the runtime asks at another phase than the one that Talon registered for.
    pub wrong_phase: bool,
    pub host: String,
    pub port: u32,
    pub http: HttpRequest,
}

impl DelegatedRequest {
    /// Whether the body is too large or is compressed, so that the request can be judged without it.
    pub fn is_denied_by_its_head(&self) -> bool {
        self.http.body_bytes > self.limit_bytes || is_encoded(&self.http.headers)
    }
}
