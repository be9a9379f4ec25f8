//! Reads one JSON-RPC message, and hands it to the MCP library. A message that either of them refuses
//! is recorded, as is one of a method that Talon does not have.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use axum::{Json, Router};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use talon_runtime::AgentPermit;

use super::tools::Tools;
use crate::app::App;
use crate::error::ApiError;
use crate::http::body::BODY_BYTES_MAX;
use crate::http::headers;
use crate::http::permits::Permitted;

// These codes are JSON-RPC's.
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;
const INVALID_PARAMS: i32 = -32602;

// These are the reason codes of the records.
const MESSAGE_INVALID: &str = "mcp_message_invalid";
const METHOD_UNKNOWN: &str = "mcp_method_unknown";

const KNOWN_METHODS: [&str; 5] =
    ["initialize", "server/discover", "ping", "tools/list", "tools/call"];

/// The parts of a message that Talon reads itself. The library would read a call's arguments into a
/// map, which respells numbers and hides a key that is there twice.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Value,
    method: String,
    params: CallParams,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallParams {
    name: Option<String>,
    arguments: Option<Box<RawValue>>,
}

/// Any message's method, whatever its parameters are.
#[derive(Deserialize)]
struct MethodName {
    method: String,
}

fn calls_an_unknown_method(body: &[u8]) -> bool {
    serde_json::from_slice(body).is_ok_and(|MethodName { method }| {
        !KNOWN_METHODS.contains(&method.as_str()) && !method.starts_with("notifications/")
    })
}

impl Message {
    fn is_a_call(&self) -> bool {
        self.method == "tools/call"
    }

    fn is_a_broken_call(&self) -> bool {
        let CallParams { name, arguments } = &self.params;
        let is_no_object = arguments.as_ref().is_some_and(|json| !json.get().starts_with('{'));
        self.is_a_call() && (name.is_none() || is_no_object)
    }
}

pub(crate) fn router() -> Router<App> {
    Router::new().route("/mcp", any(serve))
}

async fn serve(
    permitted: Result<Permitted<AgentPermit>, ApiError>,
    app: App,
    request: Request,
) -> Response {
    let permit = match permitted {
        Ok(Permitted(permit)) => permit,
        Err(error) => return ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response(),
    };
    let (head, body) = request.into_parts();
    let carries_a_message = head.method == Method::POST;
    let headers = headers::pairs(&head.headers);
    let mut tools = Tools { talon: app.talon, permit, headers, written_arguments: None };

    let Ok(body) = to_bytes(body, BODY_BYTES_MAX).await else {
        let reason = "a message is whole, and has at most 512 KiB";
        let error = rpc_error(Value::Null, INVALID_REQUEST, reason);
        return refuse(&tools, StatusCode::PAYLOAD_TOO_LARGE, error).await;
    };
    let parsed = serde_json::from_slice::<Message>(&body);
    // A call can be large, and need not be parsed again to find its method.
    let is_a_call = parsed.as_ref().is_ok_and(Message::is_a_call);
    match parsed {
        Ok(message) if message.is_a_broken_call() => {
            let reason = "a call has a name, and its arguments are an object";
            let error = rpc_error(message.id, INVALID_PARAMS, reason);
            return refuse(&tools, StatusCode::OK, error).await;
        }
        Ok(message) => tools.written_arguments = message.params.arguments,
        Err(error) if carries_a_message && !error.is_data() => {
            let error = rpc_error(Value::Null, PARSE_ERROR, &error.to_string());
            return refuse(&tools, StatusCode::BAD_REQUEST, error).await;
        }
        // The library answers for JSON of another shape, and for a request without a message.
        Err(_) => {}
    }

    let is_unknown = carries_a_message && !is_a_call && calls_an_unknown_method(&body);
    let response = run_library(tools.clone(), Request::from_parts(head, Body::from(body))).await;
    let is_refused = carries_a_message && response.status().is_client_error();
    if is_unknown || is_refused {
        // The method's name is the caller's own text, and stays out of the record.
        let code = if is_unknown { METHOD_UNKNOWN } else { MESSAGE_INVALID };
        tools.record_refused_message(code).await;
    }
    if is_refused { as_rpc_error(response).await } else { response }
}

async fn run_library(tools: Tools, request: Request) -> Response {
    // A key must be sent with each request, so a rebound host name gains nothing.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .enforce_origin_validation();
    let sessions = Arc::new(NeverSessionManager::default());
    let service = StreamableHttpService::new(move || Ok(tools.clone()), sessions, config);
    service.handle(request).await.map(Body::new)
}

/// A refusal that the library wrote as plain text becomes a JSON-RPC error.
async fn as_rpc_error(response: Response) -> Response {
    let status = response.status();
    if headers::is_json(response.headers()) {
        return response;
    }
    // The text is in memory and short. Without it, the status and the code would still be right.
    let text = to_bytes(response.into_body(), BODY_BYTES_MAX).await.unwrap_or_default();
    let error = rpc_error(Value::Null, INVALID_REQUEST, &String::from_utf8_lossy(&text));
    (status, Json(error)).into_response()
}

fn rpc_error(id: Value, code: i32, message: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } })
}

async fn refuse(tools: &Tools, status: StatusCode, error: Value) -> Response {
    tools.record_refused_message(MESSAGE_INVALID).await;
    (status, Json(error)).into_response()
}
