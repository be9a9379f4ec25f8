//! A provider that keeps whatever reaches it.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Uri};
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::Received;

#[derive(Clone)]
pub struct Provider {
    pub address: SocketAddr,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Provider {
    pub async fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let provider = Self { address: listener.local_addr()?, received: Arc::default() };
        let router = Router::new().fallback(receive).layer(DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, router.with_state(provider.clone())).into_future());
        Ok(provider)
    }

    pub fn received(&self) -> MutexGuard<'_, Vec<Received>> {
        self.received.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn count(&self) -> usize {
        self.received().len()
    }
}

async fn receive(
    State(provider): State<Provider>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Json<Value> {
    provider.received().push(Received { uri, headers, body });
    Json(
        json!({ "choices": [{ "index": 0, "message": { "role": "assistant", "content": "Done." } }] }),
    )
}
