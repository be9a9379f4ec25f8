//! Takes a proxied call through its steps: find the provider, admit the caller, read the body, and
//! hand it to the runtime.

use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::any;
use talon_domain::family::Family;
use talon_domain::ids::ProviderName;
use talon_runtime::{KeyHolder, Lease, ProxyAnswer, ProxyRequest, Talon};

use super::refusal::ProxyRefusal;
use super::request::CallHead;
use super::{answer, body, upload};
use crate::http::body::discard;
use crate::net::Connection;

struct Proxy {
    talon: Arc<Talon>,
    /// It ends with a slash.
    prefix: String,
}

/// A call whose body may be read.
pub(super) struct Admitted {
    pub(super) caller: KeyHolder,
    pub(super) memory: Lease,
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
        let message = "no enabled provider has this name; see gateway.providers";
        return ProxyRefusal::invalid(message).into_response(Family::default());
    };

    let call = CallHead::read(&head, path, family, body.size_hint().exact());
    let Admitted { caller, memory } = match admit(&proxy.talon, &head, Some(&provider), &call).await
    {
        Ok(admitted) => admitted,
        Err(refusal) => {
            discard(&head.headers, body);
            return answer::response(refusal, None, family);
        }
    };

    let http = match body::read(&head.headers, body, memory).await {
        Ok(body) => call.with_body(body),
        Err(refusal) => return refusal.into_response(family),
    };
    let request =
        ProxyRequest { caller: caller.clone(), provider, http, for_fallbacks: Vec::new() };
    let explained = proxy.talon.calls().proxy_explained(request).await;
    let mut response = answer::response(explained.answer, explained.connect_failure, family);
    upload::lead_back_to_the_proxy(&proxy.talon, &caller, &head, response.headers_mut());
    response
}

/// Decides from the head alone whether the body is read. At the root address, no provider is known yet.
pub(super) async fn admit(
    talon: &Talon,
    head: &Parts,
    provider: Option<&ProviderName>,
    call: &CallHead,
) -> Result<Admitted, ProxyAnswer> {
    let calls = talon.calls();
    let caller =
        calls.holder_for(&call.keys, &call.without_body).await.map_err(ProxyAnswer::Undecided)?;
    let share = talon.admission().share_of(caller.party());
    let overloaded = |_| ProxyAnswer::Undecided(calls.refuse_overloaded());
    Connection::admit(&head.extensions, Some(&share)).map_err(overloaded)?;
    if calls.should_ask_before_reading(&caller, call.announced_bytes) {
        let head = call.without_body.clone();
        let denied = match provider {
            Some(provider) => calls.deny_before_reading(&caller, provider, head).await,
            None => calls.deny_at_root_before_reading(&caller, head).await,
        };
        if let Some(denied) = denied {
            return Err(denied);
        }
    }
    let memory = body::take_room(&share, call.announced_bytes).map_err(overloaded)?;
    Ok(Admitted { caller, memory })
}
