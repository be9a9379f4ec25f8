//! A provider that keeps whatever reaches it, and answers as it is told.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{Dialect, Received, Turn};

const EVENTS: (&str, &str) = ("content-type", "text/event-stream");

/// What a [`Provider`] does with one request.
pub enum Reply {
    /// Answers in the request's dialect, and streams if the request asks for that.
    Turn(Turn),
    /// Answers with this status, these headers and this body.
    Raw(u16, Vec<(&'static str, &'static str)>, Bytes),
    /// Answers as another process has asked.
    Scripted(ScriptedReply),
    /// Streams each text that is sent here. An empty text breaks the connection.
    Live(mpsc::UnboundedReceiver<String>),
    /// Takes the request, and never answers.
    Hang,
}

/// Any reply, in the form in which another process posts it.
#[derive(Deserialize)]
pub struct ScriptedReply {
    status: u16,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

impl From<Turn> for Reply {
    fn from(turn: Turn) -> Self {
        Self::Turn(turn)
    }
}

impl Reply {
    /// Returns a reply with this status and a JSON body.
    pub fn json(status: u16, body: &Value) -> Self {
        Self::Raw(status, vec![("content-type", "application/json")], body.to_string().into())
    }

    /// Returns a 200 reply whose body is this text, labelled as server-sent events.
    pub fn events(text: impl Into<Bytes>) -> Self {
        Self::Raw(200, vec![EVENTS], text.into())
    }
}

/// An HTTP server on loopback that serves until the runtime ends. Clones share its state.
#[derive(Clone)]
pub struct Provider {
    pub address: SocketAddr,
    received: Arc<Mutex<Vec<Received>>>,
    script: Arc<Mutex<VecDeque<Reply>>>,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Provider {
    /// Starts on a free port. A program in another process can script it by posting a [`Turn`] to
    /// `/script` or a [`ScriptedReply`] to `/script/reply`. A post to `/script/received` takes the
    /// requests so far, and drops the replies that are still queued.
    pub async fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let address = listener.local_addr()?;
        let provider = Self { address, received: Arc::default(), script: Arc::default() };
        let script =
            async |State(provider): State<Self>, Json(turn): Json<Turn>| provider.will(turn);
        let router = Router::new()
            .route("/script", post(script))
            .route("/script/reply", post(script_reply))
            .route("/script/received", post(take_received))
            .fallback(receive)
            .layer(DefaultBodyLimit::disable());
        // If the option cannot be set, small events only arrive a little later.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(axum::serve(listener, router.with_state(provider.clone())).into_future());
        Ok(provider)
    }

    /// Queues the reply to a later request. When the queue is empty, it says "Done."
    pub fn will(&self, reply: impl Into<Reply>) {
        locked(&self.script).push_back(reply.into());
    }

    /// Queues a [`Reply::Live`], and returns its sender. Dropping that ends the stream cleanly.
    pub fn will_stream(&self) -> mpsc::UnboundedSender<String> {
        let (events, live) = mpsc::unbounded_channel();
        self.will(Reply::Live(live));
        events
    }

    /// Locks the requests so far, the oldest first. New requests wait while the guard is held.
    pub fn received(&self) -> MutexGuard<'_, Vec<Received>> {
        locked(&self.received)
    }

    /// Forgets the requests that it has received, and the replies that are still queued.
    pub fn forget(&self) {
        self.received().clear();
        locked(&self.script).clear();
    }

    /// Returns how many requests have arrived since the last [`Provider::forget`].
    pub fn count(&self) -> usize {
        self.received().len()
    }
}

async fn script_reply(State(provider): State<Provider>, Json(reply): Json<ScriptedReply>) {
    provider.will(Reply::Scripted(reply));
}

async fn take_received(State(provider): State<Provider>) -> Json<Vec<Value>> {
    let describe = |Received { method, uri, headers, body }: &Received| {
        let headers: BTreeMap<_, _> = headers
            .iter()
            .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
            .collect();
        json!({ "method": method.as_str(), "target": uri.to_string(), "headers": headers, "body": body[..] })
    };
    let received = provider.received().iter().map(describe).collect();
    provider.forget();
    Json(received)
}

async fn receive(
    State(provider): State<Provider>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let request = serde_json::from_slice::<Value>(&body).unwrap_or_default();
    let dialect = Dialect::at(uri.path());
    let streams = request["stream"] == true || uri.path().ends_with(":streamGenerateContent");
    provider.received().push(Received { method, uri, headers, body });
    let reply = locked(&provider.script).pop_front();
    match reply.unwrap_or_else(|| Turn::default().into()) {
        Reply::Turn(turn) if streams => {
            let events = dialect.events(&turn, request["stream_options"]["include_usage"] == true);
            ([EVENTS], Body::from_stream(tokio_stream::iter(events).map(io::Result::Ok)))
                .into_response()
        }
        Reply::Turn(turn) => Json(dialect.whole(&turn)).into_response(),
        Reply::Raw(status, headers, body) => (
            StatusCode::from_u16(status).unwrap_or_default(),
            AppendHeaders(headers),
            Body::from(body),
        )
            .into_response(),
        Reply::Scripted(ScriptedReply { status, headers, body }) => (
            StatusCode::from_u16(status).unwrap_or_default(),
            AppendHeaders(headers),
            Body::from(body),
        )
            .into_response(),
        Reply::Live(events) => {
            let break_if_empty = |text: String| {
                if text.is_empty() { Err(io::Error::other("broken")) } else { Ok(text) }
            };
            ([EVENTS], Body::from_stream(UnboundedReceiverStream::new(events).map(break_if_empty)))
                .into_response()
        }
        Reply::Hang => std::future::pending().await,
    }
}
