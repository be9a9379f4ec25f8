//! The proxy: a provider's own API, under a prefix and with an agent's key.

mod answer;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{self, StatusCode};
use axum::response::Response;
use axum::routing::any;
use bytes::Bytes;
use http_body_util::BodyExt;
use percent_encoding::percent_decode_str;
use talon_domain::{Call, Family, Method, ProviderName};
use talon_runtime::{HttpRequest, ProxyAnswer, ProxyRequest, Talon, Undecided};
use tokio::sync::{Semaphore, SemaphorePermit};

use self::answer::Refusal;

/// The bodies of all calls that have no answer yet. Each call counts for at least 16 KiB.
const BODY_KIB_MAX: usize = 512 * 1024;
const CALL_KIB: u32 = 16;
const BODY_TIMEOUT: Duration = Duration::from_secs(120);
const KEY_HEADERS: [&str; 3] = ["x-api-key", "api-key", "x-goog-api-key"];

struct Proxy {
    talon: Arc<Talon>,
    prefix: String,
    room: Semaphore,
}

pub fn router(talon: Arc<Talon>, prefix: &str) -> Router {
    let proxy =
        Arc::new(Proxy { talon, prefix: format!("{prefix}/"), room: Semaphore::new(BODY_KIB_MAX) });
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
        let message = "no enabled provider has this name; see gateway.providers".into();
        return Refusal::new(StatusCode::BAD_REQUEST, "invalid_request_error", message)
            .into_response(Family::OpenAi);
    };
    let (key, query) = key_and_query(&head, family);
    let caller = match proxy.talon.key_holder(&key).await {
        Ok(caller) => caller,
        Err(undecided) => return answer::response(ProxyAnswer::Undecided(undecided), family),
    };
    let (body, body_bytes, _room) = match proxy.read(body).await {
        Ok(read) => read,
        Err(refusal) => return refusal.into_response(family),
    };
    let method = match head.method {
        _ if head.headers.contains_key("sec-websocket-key") => Method::Upgrade,
        http::Method::GET => Method::Get,
        http::Method::POST => Method::Post,
        _ => Method::Other,
    };
    let (path, headers) = (path.into(), header_pairs(&head.headers));
    let http = HttpRequest { method, path, query, headers, body, body_bytes };
    answer::response(proxy.talon.proxy(ProxyRequest { caller, provider, http }).await, family)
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

    /// Of a body that is too long, only the length so far is kept: the decision denies it.
    async fn read(&self, mut body: Body) -> Result<(Bytes, u64, SemaphorePermit<'_>), Refusal> {
        let take = |kib| {
            self.room.try_acquire_many(kib).map_err(|_| Refusal::undecided(&Undecided::Overloaded))
        };
        let (mut room, mut chunks, mut bytes) = (take(CALL_KIB)?, Vec::new(), 0);
        let announced = body.size_hint().lower();
        let broken = || {
            Refusal::new(
                StatusCode::BAD_REQUEST,
                "invalid_request_error",
                "the body did not arrive whole".into(),
            )
        };
        let deadline = tokio::time::Instant::now() + BODY_TIMEOUT;
        // A client that is still sending would not read an early refusal, so a little more is read.
        while bytes.max(announced) <= 2 * Call::PROXIED_BYTES_MAX
            && let Some(frame) =
                tokio::time::timeout_at(deadline, body.frame()).await.map_err(|_| broken())?
        {
            let chunk = frame.map_err(|_| broken())?.into_data().unwrap_or_default();
            bytes += chunk.len() as u64;
            if bytes.max(announced) <= Call::PROXIED_BYTES_MAX {
                room.merge(take((bytes / 1024).saturating_sub(room.num_permits() as u64) as u32)?);
                chunks.push(chunk);
            }
        }
        let body = if let [only] = &chunks[..] { only.clone() } else { chunks.concat().into() };
        Ok((body, bytes.max(announced), room))
    }
}
