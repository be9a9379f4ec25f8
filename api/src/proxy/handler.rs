//! Takes a proxied call through its steps: find the provider, admit the caller, read the body, and
//! hand it to the runtime.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::any;
use talon_domain::family::Family;
use talon_runtime::{ProxyRequest, Talon, Undecided};

use super::receive::{ReceivedCall, receive};
use super::refusal::ProxyRefusal;
use super::request::CallHead;
use super::{answer, upload};
use crate::http::body::discard;

struct Proxy {
    talon: Arc<Talon>,
    /// It ends with a slash.
    prefix: String,
}

/// Serves each enabled provider's API at `{prefix}/{provider}/`. The prefix starts with a slash and
/// does not end with one.
pub fn router(talon: Arc<Talon>, prefix: &str) -> Router {
    let proxy = Arc::new(Proxy { talon, prefix: format!("{prefix}/") });
    Router::new().route(&format!("{prefix}/{{*rest}}"), any(handle).with_state(proxy))
}

async fn handle(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let below_prefix = head.uri.path().strip_prefix(&proxy.prefix).unwrap_or_default();
    let (name, path) = below_prefix.split_at(below_prefix.find('/').unwrap_or(below_prefix.len()));
    let Some((provider, family)) = proxy.talon.calls().provider_named(name).await else {
        discard(&head.headers, body);
        // The call is refused in the same way whether or not that can be recorded.
        Box::pin(record_unknown_provider(&proxy.talon, &head, path)).await.ok();
        let message = "no enabled provider has this name; see gateway.providers";
        return ProxyRefusal::invalid(message).into_response(Family::default());
    };

    let ReceivedCall { caller, http } =
        match receive(&proxy.talon, &head, body, Some(&provider), path, family).await {
            Ok(received) => received,
            Err(refusal) => return refusal,
        };
    let request =
        ProxyRequest { caller: caller.clone(), provider, http, for_fallbacks: Vec::new() };
    let explained = proxy.talon.calls().proxy_explained(request).await;
    let mut response = answer::response(explained.answer, explained.connect_failure, family);
    upload::lead_back_to_the_proxy(&proxy.talon, &caller, &head, response.headers_mut());
    response
}

/// A mistyped base URL fails every call of an app, so its agent must need attention.
async fn record_unknown_provider(talon: &Talon, head: &Parts, path: &str) -> Result<(), Undecided> {
    let call = CallHead::read(head, path, Family::default(), None);
    let caller = talon.calls().holder_for(&call.keys, &call.without_body).await?;
    talon.calls().deny_unknown_provider(&caller, call.without_body).await
}
