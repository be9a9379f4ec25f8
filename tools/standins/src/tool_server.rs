//! An MCP server of the kind that begins with `initialize`. It keeps the calls that reach it, and is the
//! issuer of its own OAuth tokens.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::sse::{Event, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;

const SESSION_HEADER: &str = "mcp-session-id";

/// The state of a [`ToolServer`], which a test may read and change.
#[derive(Default)]
pub struct Served {
    /// The definitions that `tools/list` returns.
    pub tools: Vec<Value>,
    /// The bodies of the next answers to calls. After them, it says "closed".
    pub script: VecDeque<Value>,
    /// Each call's parameters, and its `Authorization`.
    pub calls: Vec<(Value, String)>,
    /// The number of each call's session.
    pub sessions_of_calls: Vec<usize>,
    /// While this is set, every request gets a 502.
    pub is_down: bool,
    /// While this is set, every listing gets an internal error.
    pub fails_listings: bool,
    /// While this is set, every call gets a 403 that asks for another scope.
    pub lacks_scope: bool,
    /// How many sessions have been opened. They are numbered from 1.
    pub opened: usize,
    /// A request in any other session gets a 404.
    pub open_sessions: BTreeSet<usize>,
    /// With this, it gets a 400 instead, and an error that has no id.
    pub refuses_with_400: bool,
    /// So many of the next calls find their session forgotten, though it was there for the listing.
    pub calls_to_forget: usize,
    /// How often the tools have been listed.
    pub listings: usize,
    /// Each request for a token: its form, and its `Authorization`.
    pub token_requests: Vec<(String, String)>,
    /// With this, a request needs the latest token, and a new one lasts for so many seconds.
    pub token_seconds: Option<u64>,
    /// It is dropped to revoke it.
    pub token: Option<String>,
    listeners: Vec<mpsc::UnboundedSender<Result<Event, Infallible>>>,
}

/// An MCP server on loopback that serves until the runtime ends. Clones share its state.
#[derive(Clone)]
pub struct ToolServer {
    pub url: String,
    served: Arc<Mutex<Served>>,
    answers_calls: watch::Sender<bool>,
}

impl ToolServer {
    /// Starts on a free port, with these tool definitions. Its tokens are at `/token`.
    pub async fn start(tools: Vec<Value>) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let server = Self {
            url: format!("http://{}/mcp", listener.local_addr()?),
            served: Arc::new(Mutex::new(Served { tools, ..Served::default() })),
            answers_calls: watch::Sender::new(true),
        };
        let router = Router::new()
            .route("/mcp", post(answer).get(listen).delete(end_session))
            .route("/token", post(issue_token));
        tokio::spawn(axum::serve(listener, router.with_state(server.clone())).into_future());
        Ok(server)
    }

    /// Locks its state. Requests wait while the guard is held.
    pub fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds back the answers to calls that have arrived, or lets them go.
    pub fn hold_answers(&self, holds: bool) {
        self.answers_calls.send_replace(!holds);
    }

    /// Tells every client that listens that the tools have changed, and says how many there were.
    pub fn send_notice(&self) -> usize {
        let notice = json!({ "jsonrpc": "2.0", "method": "notifications/tools/list_changed" });
        let listeners = &mut self.served().listeners;
        listeners.retain(|listener| {
            listener.send(Ok(Event::default().data(notice.to_string()))).is_ok()
        });
        listeners.len()
    }
}

fn text_of<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

fn session_in(headers: &HeaderMap) -> usize {
    text_of(headers, SESSION_HEADER).parse().unwrap_or(0)
}

async fn answer(
    State(server): State<ToolServer>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let response = server.served().answer(&headers, &message);
    if message["method"] == "tools/call" {
        // The sender lives as long as `server` does.
        server.answers_calls.subscribe().wait_for(|answers| *answers).await.ok();
    }
    response
}

impl Served {
    fn answer(&mut self, headers: &HeaderMap, message: &Value) -> Response {
        let method = message["method"].as_str().unwrap_or_default();
        let authorization = text_of(headers, "authorization");
        let mut session = session_in(headers);
        if self.is_down {
            return StatusCode::BAD_GATEWAY.into_response();
        }
        if self.token_seconds.is_some()
            && authorization
                .strip_prefix("Bearer ")
                .is_none_or(|token| self.token.as_deref() != Some(token))
        {
            return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")])
                .into_response();
        }
        if method == "tools/call" && self.lacks_scope {
            let challenge = [(header::WWW_AUTHENTICATE, r#"Bearer error="insufficient_scope""#)];
            return (StatusCode::FORBIDDEN, challenge).into_response();
        }
        if method == "tools/call" && self.calls_to_forget > 0 {
            self.calls_to_forget -= 1;
            self.open_sessions.remove(&session);
        }
        if session != 0 && !self.open_sessions.contains(&session) {
            let error =
                json!({ "jsonrpc": "2.0", "error": { "code": -32000, "message": "no session" } });
            let status =
                if self.refuses_with_400 { StatusCode::BAD_REQUEST } else { StatusCode::NOT_FOUND };
            return (status, Json(error)).into_response();
        }
        // A message without an id is a notification, which gets no answer.
        if message["id"].is_null() {
            return StatusCode::ACCEPTED.into_response();
        }
        let mut body = match method {
            "initialize" => {
                self.opened += 1;
                session = self.opened;
                self.open_sessions.insert(session);
                json!({ "result": {
                    "protocolVersion": "2025-06-18",
                    "capabilities": { "tools": { "listChanged": true } },
                    "serverInfo": { "name": "stand-in", "version": "1" },
                } })
            }
            "tools/list" if self.fails_listings => {
                json!({ "error": { "code": -32603, "message": "no" } })
            }
            "tools/list" => {
                self.listings += 1;
                json!({ "result": { "tools": self.tools } })
            }
            "tools/call" => {
                self.calls.push((message["params"].clone(), authorization.into()));
                self.sessions_of_calls.push(session);
                let closed =
                    json!({ "type": "text", "text": "closed", "annotations": { "priority": 0.5 } });
                self.script.pop_front().unwrap_or(json!({ "result": { "content": [closed] } }))
            }
            _ => json!({ "error": { "code": -32601, "message": "no such method" } }),
        };
        body["jsonrpc"] = "2.0".into();
        body["id"] = message["id"].clone();
        let named = (method == "initialize").then(|| [(SESSION_HEADER, session.to_string())]);
        (named, Json(body)).into_response()
    }
}

async fn listen(State(server): State<ToolServer>) -> impl IntoResponse {
    let (listener, notices) = mpsc::unbounded_channel();
    server.served().listeners.push(listener);
    Sse::new(UnboundedReceiverStream::new(notices))
}

async fn end_session(State(server): State<ToolServer>, headers: HeaderMap) {
    server.served().open_sessions.remove(&session_in(&headers));
}

async fn issue_token(
    State(server): State<ToolServer>,
    headers: HeaderMap,
    form: String,
) -> Response {
    let mut served = server.served();
    served.token_requests.push((form, text_of(&headers, "authorization").into()));
    let Some(seconds) = served.token_seconds else {
        return (StatusCode::UNAUTHORIZED, Json(json!({ "error": "invalid_client" })))
            .into_response();
    };
    let token = format!("access-token-{}", served.token_requests.len());
    served.token = Some(token.clone());
    Json(json!({ "access_token": token, "token_type": "bearer", "expires_in": seconds }))
        .into_response()
}
