//! Translates what OpenShell asks about into the runtime's request.

use axum::http::HeaderMap;
use talon_config::OpenShell;
use talon_domain::call::Method;
use talon_proto::{HttpRequestEvaluation, SupervisorMiddlewarePhase};
use talon_runtime::{DelegatedRequest, HttpRequest};
use tonic::Request;

/// The value of a call's `authorization` header, as [`authorization_in`] reads it.
pub(super) fn authorization<T>(request: &Request<T>) -> Option<String> {
    authorization_in(request.metadata().as_ref()).map(String::from)
}

/// Gives `None` only if the header is missing. Two values, or one that is not text, are malformed
/// and give an empty text.
pub(super) fn authorization_in(headers: &HeaderMap) -> Option<&str> {
    let mut values = headers.get_all("authorization").iter();
    let first = values.next()?;
    if values.next().is_some() {
        return Some("");
    }
    Some(first.to_str().unwrap_or_default())
}

/// Translates an evaluation. The response and WebSocket hooks name their target in the same way,
/// and come through here with no body.
pub(super) fn delegated(
    evaluation: HttpRequestEvaluation,
    authorization: Option<String>,
    settings: &OpenShell,
) -> DelegatedRequest {
    let wrong_phase = evaluation.phase() != SupervisorMiddlewarePhase::PreCredentials;
    let context = evaluation.context.unwrap_or_default();
    let target = evaluation.target.unwrap_or_default();
    let headers: Vec<_> =
        evaluation.headers.into_iter().map(|header| (header.name, header.value)).collect();

    let is_upgrade = matches!(&*target.scheme, "ws" | "wss")
        || headers.iter().any(|(name, _)| opens_a_socket(name));
    let method = match &*target.method {
        _ if is_upgrade => Method::Upgrade,
        "GET" => Method::Get,
        "POST" => Method::Post,
        "DELETE" => Method::Delete,
        "PATCH" => Method::Patch,
        _ => Method::Other,
    };
    DelegatedRequest {
        authorization,
        sandbox: context.sandbox_id,
        request_id: context.request_id,
        registration: evaluation.middleware_name,
        limit_bytes: settings.max_payload_bytes,
        hooks: settings.hooks,
        wrong_phase,
        host: target.host,
        port: target.port,
        http: HttpRequest {
            method,
            path: target.path,
            query: target.query,
            headers,
            body_bytes: evaluation.body.len() as u64,
            body: evaluation.body,
        },
    }
}

/// Applies the limit that a supervisor names for one body. Zero says that it names none.
pub(super) fn lower_limit(request: &mut DelegatedRequest, limit_bytes: u64) {
    if limit_bytes > 0 {
        request.limit_bytes = request.limit_bytes.min(limit_bytes);
    }
}

/// OpenShell hides `Upgrade`, but not the key that a WebSocket's opening request must carry.
fn opens_a_socket(header_name: &str) -> bool {
    header_name.eq_ignore_ascii_case("sec-websocket-key")
        || header_name.eq_ignore_ascii_case("upgrade")
}
