//! A provider that keeps whatever reaches it, and answers as it is told.

use std::collections::VecDeque;
use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::post;
use axum::serve::ListenerExt;
use axum::{Json, Router};
use bytes::Bytes;
use serde_json::Value;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_stream::StreamExt;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::{Dialect, Received, Turn};

const EVENTS: (&str, &str) = ("content-type", "text/event-stream");

pub enum Reply {
    /// In the request's dialect, and streamed if it asks for that.
    Turn(Turn),
    /// A status, headers and a body.
    Raw(u16, Vec<(&'static str, &'static str)>, Bytes),
    /// A stream of what is sent here. An empty text breaks the connection.
    Live(mpsc::UnboundedReceiver<String>),
    /// Takes the request, and never answers.
    Hang,
}

impl From<Turn> for Reply {
    fn from(turn: Turn) -> Self {
        Self::Turn(turn)
    }
}

impl Reply {
    pub fn json(status: u16, body: &Value) -> Self {
        Self::Raw(status, vec![("content-type", "application/json")], body.to_string().into())
    }

    pub fn events(text: impl Into<Bytes>) -> Self {
        Self::Raw(200, vec![EVENTS], text.into())
    }
}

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
    /// A program in another process can script it by posting a turn to `/script`.
    pub async fn start() -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (received, script) = Default::default();
        let provider = Self { address: listener.local_addr()?, received, script };
        let script = async |State(it): State<Self>, Json(turn): Json<Turn>| it.will(turn);
        let router = Router::new()
            .route("/script", post(script))
            .fallback(receive)
            .layer(DefaultBodyLimit::disable());
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::spawn(axum::serve(listener, router.with_state(provider.clone())).into_future());
        Ok(provider)
    }

    /// Adds to what it does with the next requests. After them, it says "Done."
    pub fn will(&self, reply: impl Into<Reply>) {
        locked(&self.script).push_back(reply.into());
    }

    pub fn will_stream(&self) -> mpsc::UnboundedSender<String> {
        let (events, live) = mpsc::unbounded_channel();
        self.will(Reply::Live(live));
        events
    }

    pub fn received(&self) -> MutexGuard<'_, Vec<Received>> {
        locked(&self.received)
    }

    /// What it has received, and what it was still to answer.
    pub fn forget(&self) {
        self.received().clear();
        locked(&self.script).clear();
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
) -> Response {
    let (asked, dialect) =
        (serde_json::from_slice::<Value>(&body).unwrap_or_default(), Dialect::at(uri.path()));
    let streams = asked["stream"] == true || uri.path().ends_with(":streamGenerateContent");
    provider.received().push(Received { uri, headers, body });
    let reply = locked(&provider.script).pop_front();
    match reply.unwrap_or_else(|| Turn::default().into()) {
        Reply::Turn(turn) if streams => {
            let events = dialect.events(&turn, asked["stream_options"]["include_usage"] == true);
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
        Reply::Live(events) => {
            let sent =
                |it: String| if it.is_empty() { Err(io::Error::other("broken")) } else { Ok(it) };
            ([EVENTS], Body::from_stream(UnboundedReceiverStream::new(events).map(sent)))
                .into_response()
        }
        Reply::Hang => std::future::pending().await,
    }
}
