//! A business system or a webhook's receiver: it keeps what reaches it, and answers as it is told.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Uri};
use bytes::Bytes;
use tokio::net::TcpListener;
use tokio::sync::watch;

/// An HTTP request as it reached a stand-in.
#[derive(Debug, Clone)]
pub struct Received {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    /// Returns the header's first value, or an empty string if it is absent or not text.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

/// What a [`Destination`] does with one request.
#[derive(Debug, Clone)]
pub enum Act {
    /// Answers with this status and body.
    Reply(u16, String),
    /// Answers with this status, these headers and these bytes.
    Raw(u16, Vec<(&'static str, &'static str)>, Vec<u8>),
    /// Takes the request, and never answers.
    Hang,
    /// Promises a longer body than it sends.
    BreakOff,
}

/// An HTTP server on loopback that serves until the runtime ends. Clones share its state.
#[derive(Clone)]
pub struct Destination {
    /// The URL to put in a catalog or a webhook. Every other path is answered too.
    pub url: String,
    received: watch::Sender<Vec<Received>>,
    script: Arc<Mutex<VecDeque<Act>>>,
}

impl Destination {
    /// Starts on a free port.
    pub async fn start() -> anyhow::Result<Self> {
        Self::on(TcpListener::bind("127.0.0.1:0").await?)
    }

    /// Starts on a listener that the caller has bound.
    pub fn on(listener: TcpListener) -> anyhow::Result<Self> {
        let url = format!("http://{}/in", listener.local_addr()?);
        let destination = Self { url, received: watch::Sender::default(), script: Arc::default() };
        let router = Router::new().fallback(receive).with_state(destination.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(destination)
    }

    /// Locks the queue of what it does with the next requests. When that is empty, it answers 201.
    pub fn script(&self) -> MutexGuard<'_, VecDeque<Act>> {
        self.script.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the requests so far, the oldest first.
    pub fn received(&self) -> Vec<Received> {
        self.received.borrow().clone()
    }

    /// Returns how many requests have arrived, answered or not.
    pub fn count(&self) -> usize {
        self.received.borrow().len()
    }

    /// Waits until at least `count` requests have arrived. It has no timeout.
    pub async fn has_received(&self, count: usize) {
        // The wait fails only if the sender is gone, and `self` holds it.
        self.received.subscribe().wait_for(|all| all.len() >= count).await.ok();
    }
}

async fn receive(
    State(destination): State<Destination>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let act = destination.script().pop_front();
    destination.received.send_modify(|all| all.push(Received { method, uri, headers, body }));
    let mut response = match act.unwrap_or(Act::Reply(201, r#"{"id":"rf-1"}"#.into())) {
        Act::Reply(status, body) => response_with(status, Body::from(body)),
        Act::Raw(status, headers, body) => {
            let mut response = response_with(status, Body::from(body));
            for (name, value) in headers {
                response.headers_mut().insert(name, HeaderValue::from_static(value));
            }
            response
        }
        Act::Hang => std::future::pending().await,
        Act::BreakOff => {
            let pieces = tokio_stream::iter([Ok("{"), Err(std::io::Error::other("broken"))]);
            response_with(201, Body::from_stream(pieces))
        }
    };
    // With this header, any scripted 3xx status is a redirect that a client could follow.
    response.headers_mut().insert("location", HeaderValue::from_static("/elsewhere"));
    response
}

fn response_with(status: u16, body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    response
}
