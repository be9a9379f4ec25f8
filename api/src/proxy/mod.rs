//! The proxy: a provider's own API, under a prefix and with an agent's key.

mod answer;
mod body;

use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{self, StatusCode};
use axum::response::Response;
use axum::routing::any;
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use talon_domain::{Family, Method, ProviderName};
use talon_runtime::{HttpRequest, KeyHolder, Lease, ProxyAnswer, ProxyRequest, Talon};

use self::answer::Refusal;
use crate::net::{Connection, discard_body};

const KEY_HEADERS: [&str; 3] = ["x-api-key", "api-key", "x-goog-api-key"];

struct Proxy {
    talon: Arc<Talon>,
    prefix: String,
}

/// A call whose body may be read.
struct Admitted {
    caller: KeyHolder,
    memory: Lease,
}

pub fn router(talon: Arc<Talon>, prefix: &str) -> Router {
    let proxy = Arc::new(Proxy { talon, prefix: format!("{prefix}/") });
    Router::new().route(&format!("{prefix}/{{*rest}}"), any(handle).with_state(proxy))
}

async fn handle(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (head, body) = request.into_parts();
    let below = head.uri.path().strip_prefix(&proxy.prefix).unwrap_or_default();
    let (name, path) = below.split_at(below.find('/').unwrap_or(below.len()));
    let mut found = proxy.provider(name);
    if found.is_none() {
        proxy.talon.catch_up().await;
        found = proxy.provider(name);
    }
    let Some((provider, family)) = found else {
        discard_body(&head.headers, body);
        let message = "no enabled provider has this name; see gateway.providers".into();
        return Refusal::new(StatusCode::BAD_REQUEST, "invalid_request_error", message)
            .into_response(Family::OpenAi);
    };
    let (key, query) = key_and_query(&head, family);
    let announced = body.size_hint().exact();
    let mut http = without_body(&head, path, query, announced);
    let Admitted { caller, memory } =
        match proxy.admit(&head, announced, &key, &provider, &http).await {
            Ok(admitted) => admitted,
            Err(refusal) => {
                discard_body(&head.headers, body);
                return answer::response(refusal, family);
            }
        };
    (http.body, http.body_bytes) = match body::read(&head.headers, body, memory).await {
        Ok(read) => read,
        Err(refusal) => return refusal.into_response(family),
    };
    answer::response(proxy.talon.proxy(ProxyRequest { caller, provider, http }).await, family)
}

fn without_body(head: &Parts, path: &str, query: String, announced: Option<u64>) -> HttpRequest {
    let method = match head.method {
        _ if head.headers.contains_key("sec-websocket-key") => Method::Upgrade,
        http::Method::GET => Method::Get,
        http::Method::POST => Method::Post,
        _ => Method::Other,
    };
    HttpRequest {
        method,
        path: path.into(),
        query,
        headers: header_pairs(&head.headers),
        body: Bytes::new(),
        body_bytes: announced.unwrap_or(0),
    }
}

pub(crate) fn header_pairs(headers: &http::HeaderMap) -> Vec<(String, String)> {
    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    headers.iter().map(|(name, value)| (name.as_str().into(), text(value))).collect()
}

/// The agent's key, from wherever a provider's own would be, and the query without it.
fn key_and_query(head: &Parts, family: Family) -> (String, String) {
    let pairs = head.uri.query().unwrap_or_default().split('&');
    let (keys, others): (Vec<_>, Vec<_>) =
        pairs.partition(|it| family == Family::Gemini && it.starts_with("key="));
    let in_header = crate::rest::bearer(&head.headers)
        .or_else(|| KEY_HEADERS.iter().find_map(|name| head.headers.get(*name)?.to_str().ok()));
    let in_query =
        || Some(percent_decode_str(keys.first()?.strip_prefix("key=")?).decode_utf8_lossy().into());
    (in_header.map(String::from).or_else(in_query).unwrap_or_default(), others.join("&"))
}

impl Proxy {
    fn provider(&self, name: &str) -> Option<(ProviderName, Family)> {
        let active = self.talon.active().ok().filter(|it| it.settings.proxy.is_some())?;
        let providers = &active.generation.policy().providers;
        providers
            .get_key_value(&*name.to_ascii_lowercase())
            .map(|(name, it)| (name.clone(), it.family))
    }

    /// Decides from the head alone whether the body is read. `announced` is its length, if it has one.
    async fn admit(
        &self,
        head: &Parts,
        announced: Option<u64>,
        key: &str,
        provider: &ProviderName,
        request: &HttpRequest,
    ) -> Result<Admitted, ProxyAnswer> {
        let talon = &self.talon;
        let caller = talon.key_holder(key).await.map_err(ProxyAnswer::Undecided)?;
        let share = talon.share_of(caller.party());
        let overloaded = |_| ProxyAnswer::Undecided(talon.refuse_overloaded_call());
        Connection::admit(&head.extensions, Some(&share)).map_err(overloaded)?;
        if talon.should_ask_before_reading(&caller, announced)
            && let Some(denied) =
                talon.deny_before_reading(&caller, provider, request.clone()).await
        {
            return Err(denied);
        }
        let memory = body::take_room(&share, announced).map_err(overloaded)?;
        Ok(Admitted { caller, memory })
    }
}
