//! An MCP server of the kind that begins with `initialize`. It keeps the calls that reach it.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

/// The state of a [`ToolServer`], which a test may read and change.
#[derive(Default)]
pub struct Served {
    /// The definitions that `tools/list` returns.
    pub tools: Vec<Value>,
    /// The bodies of the next answers to calls. After them, it says "closed".
    pub script: VecDeque<Value>,
    /// Each call's parameters, and its `Authorization`.
    pub calls: Vec<(Value, String)>,
    /// While this is set, every request gets a 502.
    pub is_down: bool,
}

/// An MCP server on loopback that serves until the runtime ends. Clones share its state.
#[derive(Clone)]
pub struct ToolServer {
    pub url: String,
    served: Arc<Mutex<Served>>,
}

impl ToolServer {
    /// Starts on a free port, with these tool definitions.
    pub async fn start(tools: Vec<Value>) -> anyhow::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let served = Arc::new(Mutex::new(Served { tools, ..Served::default() }));
        let server = Self { url: format!("http://{}/mcp", listener.local_addr()?), served };
        let router = Router::new().route("/mcp", post(answer)).with_state(server.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(server)
    }

    /// Locks its state. Requests wait while the guard is held.
    pub fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn answer(
    State(server): State<ToolServer>,
    headers: HeaderMap,
    Json(message): Json<Value>,
) -> Response {
    let mut served = server.served();
    if served.is_down {
        return StatusCode::BAD_GATEWAY.into_response();
    }
    // A message without an id is a notification, which gets no answer.
    if message["id"].is_null() {
        return StatusCode::ACCEPTED.into_response();
    }
    let mut body = match message["method"].as_str() {
        Some("initialize") => json!({ "result": {
            "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "stand-in", "version": "1" },
        } }),
        Some("tools/list") => json!({ "result": { "tools": served.tools } }),
        Some("tools/call") => {
            let key = headers.get("authorization").and_then(|value| value.to_str().ok());
            served.calls.push((message["params"].clone(), key.unwrap_or_default().into()));
            let closed =
                json!({ "type": "text", "text": "closed", "annotations": { "priority": 0.5 } });
            served.script.pop_front().unwrap_or(json!({ "result": { "content": [closed] } }))
        }
        _ => json!({ "error": { "code": -32601, "message": "no such method" } }),
    };
    body["jsonrpc"] = "2.0".into();
    body["id"] = message["id"].clone();
    Json(body).into_response()
}
