//! Translates a proxied request for the runtime, and takes the agent's key out of it.

use axum::http;
use axum::http::request::Parts;
use bytes::Bytes;
use talon_domain::call::Method;
use talon_domain::family::Family;
use talon_inspect::providers;
use talon_runtime::HttpRequest;

use super::body::ReadBody;
use crate::http::headers;

/// What is known of a call before its body is read.
pub(super) struct CallHead {
    /// What the caller has put in each place where a provider's key could be. One may be an agent's key.
    pub(super) keys: Vec<String>,
    /// The length of the body, if the head states it.
    pub(super) announced_bytes: Option<u64>,
    pub(super) without_body: HttpRequest,
}

impl CallHead {
    /// `path` is what follows the provider's name, or all of it at the root address.
    pub(super) fn read(
        head: &Parts,
        path: &str,
        family: Family,
        announced_bytes: Option<u64>,
    ) -> Self {
        let query = providers::split_key_from_query(family, head.uri.query().unwrap_or_default());
        let in_key_headers =
            providers::key_headers().filter_map(|name| headers::text(&head.headers, name));
        let in_signature =
            headers::text(&head.headers, "authorization").and_then(providers::key_in_signature);
        let in_headers =
            headers::bearer(&head.headers).or(in_signature).into_iter().chain(in_key_headers);
        let keys = in_headers.map(String::from).chain(query.key).collect();
        let method = match head.method {
            _ if head.headers.contains_key("sec-websocket-key") => Method::Upgrade,
            http::Method::GET => Method::Get,
            http::Method::POST => Method::Post,
            http::Method::DELETE => Method::Delete,
            http::Method::PATCH => Method::Patch,
            _ => Method::Other,
        };
        let without_body = HttpRequest {
            method,
            path: path.into(),
            query: query.rest,
            headers: headers::pairs(&head.headers),
            body: Bytes::new(),
            body_bytes: announced_bytes.unwrap_or(0),
        };
        Self { keys, announced_bytes, without_body }
    }

    pub(super) fn with_body(self, body: ReadBody) -> HttpRequest {
        match body {
            ReadBody::Whole(body) => {
                HttpRequest { body_bytes: body.len() as u64, body, ..self.without_body }
            }
            ReadBody::TooLong { bytes } => HttpRequest { body_bytes: bytes, ..self.without_body },
        }
    }
}
