//! Admits a proxied call by its head, and only then reads its body.

use axum::body::{Body, HttpBody};
use axum::http::request::Parts;
use axum::response::Response;
use talon_domain::family::Family;
use talon_domain::ids::ProviderName;
use talon_runtime::{HttpRequest, KeyHolder, Lease, ProxyAnswer, Talon};

use super::request::CallHead;
use super::{answer, body};
use crate::http::body::discard;
use crate::net::Connection;

/// A call whose caller is admitted and whose body has been read.
pub(super) struct ReceivedCall {
    pub(super) caller: KeyHolder,
    pub(super) http: HttpRequest,
}

/// A call whose body may be read.
struct Admitted {
    caller: KeyHolder,
    memory: Lease,
}

/// Takes in a call. An error is the refusal to answer with, in the shape that the family's clients read.
///
/// `path` is what follows the provider's name, or all of it at the root address.
pub(super) async fn receive(
    talon: &Talon,
    head: &Parts,
    body: Body,
    provider: Option<&ProviderName>,
    path: &str,
    family: Family,
) -> Result<ReceivedCall, Response> {
    let call = CallHead::read(head, path, family, body.size_hint().exact());
    let Admitted { caller, memory } = match admit(talon, head, provider, &call).await {
        Ok(admitted) => admitted,
        Err(refusal) => {
            discard(&head.headers, body);
            return Err(answer::response(refusal, None, family));
        }
    };
    match body::read(&head.headers, body, memory).await {
        Ok(body) => Ok(ReceivedCall { caller, http: call.with_body(body) }),
        Err(refusal) => Err(refusal.into_response(family)),
    }
}

/// Decides from the head alone whether the body is read. At the root address, no provider is known yet.
async fn admit(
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
        let without_body = call.without_body.clone();
        let denied = match provider {
            Some(provider) => calls.deny_before_reading(&caller, provider, without_body).await,
            None => calls.deny_at_root_before_reading(&caller, without_body).await,
        };
        if let Some(denied) = denied {
            return Err(denied);
        }
    }
    let memory = body::take_room(&share, call.announced_bytes).map_err(overloaded)?;
    Ok(Admitted { caller, memory })
}
