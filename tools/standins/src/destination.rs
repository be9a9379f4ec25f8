//! A business system or a webhook's receiver: it keeps what reaches it, and answers as it is told.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Response, StatusCode, Uri};
use bytes::Bytes;
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Debug, Clone)]
pub struct Received {
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }
}

#[derive(Debug, Clone)]
pub enum Act {
    Reply(u16, String),
    /// Takes the request, and never answers.
    Hang,
    /// Promises a longer body than it sends.
    BreakOff,
}

#[derive(Clone)]
pub struct Destination {
    pub url: String,
    received: watch::Sender<Vec<Received>>,
    script: Arc<Mutex<VecDeque<Act>>>,
}

impl Destination {
    pub async fn start() -> anyhow::Result<Self> {
        Self::on(TcpListener::bind("127.0.0.1:0").await?)
    }

    pub fn on(listener: TcpListener) -> anyhow::Result<Self> {
        let url = format!("http://{}/in", listener.local_addr()?);
        let destination = Self { url, received: watch::Sender::default(), script: Arc::default() };
        tokio::spawn(
            axum::serve(listener, Router::new().fallback(receive).with_state(destination.clone()))
                .into_future(),
        );
        Ok(destination)
    }

    /// What it does with the next requests. After them, it answers 201.
    pub fn script(&self) -> MutexGuard<'_, VecDeque<Act>> {
        self.script.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn received(&self) -> Vec<Received> {
        self.received.borrow().clone()
    }

    pub fn count(&self) -> usize {
        self.received.borrow().len()
    }

    pub async fn has_received(&self, count: usize) {
        self.received.subscribe().wait_for(|all| all.len() >= count).await.ok();
    }
}

async fn receive(
    State(destination): State<Destination>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response<Body> {
    let act = destination.script().pop_front();
    destination.received.send_modify(|all| all.push(Received { uri, headers, body }));
    let (status, body) = match act.unwrap_or(Act::Reply(201, r#"{"id":"rf-1"}"#.into())) {
        Act::Reply(status, body) => (status, Body::from(body)),
        Act::Hang => std::future::pending().await,
        Act::BreakOff => (
            201,
            Body::from_stream(tokio_stream::iter([Ok("{"), Err(std::io::Error::other("broken"))])),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = StatusCode::from_u16(status).unwrap_or_default();
    response.headers_mut().insert("location", axum::http::HeaderValue::from_static("/elsewhere"));
    response
}
