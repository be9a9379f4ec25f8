//! A relay in front of a real HTTP server. It changes no body, and keeps a copy of what the server
//! received and what it answered.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::sandbox_front::head_of;
use crate::{Received, http};

/// One request, and as much of the body of its reply as has come.
pub struct RecordedCall {
    pub request: Received,
    pub reply: Vec<u8>,
}

/// The relay. Clones share its record of calls.
#[derive(Clone)]
pub struct Recorder {
    /// Where clients connect in place of the server.
    pub address: SocketAddr,
    server: SocketAddr,
    calls: Arc<Mutex<Vec<RecordedCall>>>,
}

impl Recorder {
    /// Relays from a free loopback port to `server` until the runtime ends.
    pub async fn start(server: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let recorder = Self { address: listener.local_addr()?, server, calls: Arc::default() };
        let router = Router::new().fallback(relay).with_state(recorder.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(recorder)
    }

    /// Locks the calls so far, the oldest first. The relay waits while the guard is held.
    pub fn calls(&self) -> MutexGuard<'_, Vec<RecordedCall>> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the index of the new call.
    fn record_request(&self, request: Received) -> usize {
        let mut calls = self.calls();
        calls.push(RecordedCall { request, reply: Vec::new() });
        calls.len() - 1
    }

    /// Records each piece before it passes it on, so the copy is never behind the client.
    async fn relay_reply(
        self,
        call_index: usize,
        mut response: reqwest::Response,
        client: mpsc::UnboundedSender<reqwest::Result<Bytes>>,
    ) {
        while let Some(piece) = response.chunk().await.transpose() {
            if let Ok(bytes) = &piece {
                self.calls()[call_index].reply.extend_from_slice(bytes);
            }
            let server_failed = piece.is_err();
            let client_left = client.send(piece).is_err();
            if server_failed || client_left {
                return;
            }
        }
    }
}

async fn relay(
    State(recorder): State<Recorder>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let url = format!("http://{}{uri}", recorder.server);
    let request = http().request(method.clone(), url).headers(headers.clone()).body(body.clone());
    let call_index = recorder.record_request(Received { method, uri, headers, body });
    let response = match request.send().await {
        Ok(response) => response,
        Err(error) => return (StatusCode::BAD_GATEWAY, error.to_string()).into_response(),
    };
    let (status, headers) = head_of(&response);
    let (client, pieces) = mpsc::unbounded_channel();
    tokio::spawn(recorder.relay_reply(call_index, response, client));
    (status, headers, Body::from_stream(UnboundedReceiverStream::new(pieces))).into_response()
}
