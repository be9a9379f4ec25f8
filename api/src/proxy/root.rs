//! The proxy's root address, at which the model's name chooses the provider.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::response::Response;
use axum::routing::any;
use talon_domain::family::Family;
use talon_runtime::Talon;

use super::answer;
use super::receive::{ReceivedCall, receive};

const PATHS: [&str; 10] = [
    "/v1/chat/completions",
    "/v1/embeddings",
    "/v1/messages",
    "/v1/messages/count_tokens",
    "/v1/models",
    "/v1/models/{name}",
    "/v1/responses",
    // This also takes `compact` and `input_tokens`.
    "/v1/responses/{id}",
    "/v1/responses/{id}/cancel",
    "/v1/responses/{id}/input_items",
];

/// Serves the names under `gateway.models`, at the paths of OpenAI's and Anthropic's APIs.
pub fn root_router(talon: Arc<Talon>) -> Router {
    let mut router = Router::new();
    for path in PATHS {
        router = router.route(path, any(handle));
    }
    router.with_state(talon)
}

async fn handle(State(talon): State<Arc<Talon>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let family = family_of_client(&head);
    let ReceivedCall { caller, http } =
        match receive(&talon, &head, body, None, head.uri.path(), family).await {
            Ok(received) => received,
            Err(refusal) => return refusal,
        };
    let explained = talon.calls().proxy_at_root(caller, http).await;
    answer::response(explained.answer, explained.connect_failure, family)
}

/// The family whose shape of errors the caller expects. OpenAI and Anthropic both have
/// `/v1/models`, so there only a header tells their clients apart.
fn family_of_client(head: &Parts) -> Family {
    let is_anthropic_client = head.uri.path().starts_with("/v1/messages")
        || head.headers.contains_key("anthropic-version");
    if is_anthropic_client { Family::Anthropic } else { Family::OpenAi }
}
