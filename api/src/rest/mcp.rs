//! `/mcp`: an agent's actions as tools, over Streamable HTTP. It keeps no session, so any request
//! may go to any server.

use std::sync::Arc;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation,
    ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use talon_domain::{ExecutionProfile, OperationId, OperationRefusal, OperationStatus, Target};
use talon_runtime::{Acting, Fault, Origin, Talon, ToolResult};

use super::auth::Agent;
use super::{ApiError, App, BODY_BYTES_MAX};

const EXECUTE: &str = "talon_execute_operation";
const OPERATION_ID: &str = "io.dativo.talon/operationId";
const GOVERNANCE: &str = "io.dativo.talon/governance";

/// The library would read a call's arguments into a map, which respells numbers and hides a key
/// that is there twice.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    id: Value,
    method: String,
    params: Parameters,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    name: Option<String>,
    arguments: Option<Box<RawValue>>,
}

impl Message {
    fn is_a_broken_call(&self) -> bool {
        let Parameters { name, arguments } = &self.params;
        self.method == "tools/call"
            && (name.is_none() || arguments.as_ref().is_some_and(|it| !it.get().starts_with('{')))
    }
}

/// It serves one request.
#[derive(Clone)]
struct Tools {
    talon: Arc<Talon>,
    acting: Acting,
    headers: Vec<(String, String)>,
    arguments: Option<Box<RawValue>>,
}

pub(super) async fn serve(agent: Result<Agent, ApiError>, app: App, request: Request) -> Response {
    let acting = match agent {
        Ok(Agent(acting)) => acting,
        Err(error) => return ([(header::WWW_AUTHENTICATE, "Bearer")], error).into_response(),
    };
    let (head, body) = request.into_parts();
    let (is_message, headers) =
        (head.method == Method::POST, crate::proxy::header_pairs(&head.headers));
    let mut tools = Tools { talon: app.talon, acting, headers, arguments: None };
    let Ok(body) = to_bytes(body, BODY_BYTES_MAX).await else {
        return tools
            .refuse_message(
                (StatusCode::PAYLOAD_TOO_LARGE, Value::Null),
                -32600,
                "a message is whole, and has at most 512 KiB",
            )
            .await;
    };
    match serde_json::from_slice::<Message>(&body) {
        Ok(message) if message.is_a_broken_call() => {
            let said = "a call has a name, and its arguments are an object";
            return tools.refuse_message((StatusCode::OK, message.id), -32602, said).await;
        }
        Ok(message) => tools.arguments = message.params.arguments,
        Err(error) if is_message && !error.is_data() => {
            return tools
                .refuse_message((StatusCode::BAD_REQUEST, Value::Null), -32700, &error.to_string())
                .await;
        }
        Err(_) => {}
    }
    // A key must be sent with each request, so a rebound host name gains nothing.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true);
    let (config, handler) =
        (config.disable_allowed_hosts().enforce_origin_validation(), tools.clone());
    let service = StreamableHttpService::new(
        move || Ok(handler.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let (head, body) =
        service.handle(Request::from_parts(head, Body::from(body))).await.into_parts();
    if !is_message || !head.status.is_client_error() {
        return Response::from_parts(head, Body::new(body));
    }
    if head.headers.get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json") {
        tools.record("mcp_message_invalid", "").await.ok();
        return Response::from_parts(head, Body::new(body));
    }
    let said = to_bytes(Body::new(body), BODY_BYTES_MAX).await.unwrap_or_default();
    tools.refuse_message((head.status, Value::Null), -32600, &String::from_utf8_lossy(&said)).await
}

impl Tools {
    async fn record(&self, code: &str, tool: &str) -> Result<(), Fault> {
        self.talon.refuse_tool_call(&self.acting.owner, code, tool).await
    }

    async fn refuse_message(
        &self,
        (status, id): (StatusCode, Value),
        code: i32,
        message: &str,
    ) -> Response {
        self.record("mcp_message_invalid", "").await.ok();
        (status, Json(json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }))).into_response()
    }

    async fn call(
        &self,
        call: &CallToolRequestParams,
        named: Option<&Value>,
    ) -> Result<ToolResult, Fault> {
        let (talon, acting) = (&self.talon, &self.acting);
        let id_in = |value: &Value| value.as_str()?.parse::<OperationId>().ok();
        if call.name == EXECUTE {
            let Some(id) = call.arguments.as_ref().and_then(|it| id_in(it.get("operation_id")?))
            else {
                return Ok(ToolResult::refused(
                    "operation_id_required",
                    "give the operation_id that the pending call named",
                ));
            };
            let operation = talon.find_operation(talon.operation_ref(&acting.owner, &id)?).await?;
            return match operation
                .filter(|it| it.intent.profile == ExecutionProfile::TalonForwarded)
            {
                Some(operation) => talon.carry_out(acting, operation).await,
                None => Ok(ToolResult::refused(
                    OperationRefusal::NotFound.code(),
                    "there is no such operation",
                )),
            };
        }
        let id = match named.map(id_in) {
            None => talon.new_operation_id(&acting.owner)?,
            Some(Some(id)) => id,
            Some(None) => {
                return Ok(ToolResult::refused(
                    "invalid_request",
                    "an operation id is 1 to 128 letters, digits and `_-.:`",
                ));
            }
        };
        let arguments = match (&self.arguments, &call.arguments) {
            (Some(written), _) => written.get(),
            (None, None) => "{}",
            (None, Some(_)) => {
                return Ok(ToolResult::refused("invalid_request", "the message has one key twice"));
            }
        };
        talon.call_tool(acting, (id, &call.name, arguments), Origin::Caller(&self.headers)).await
    }
}

fn answer(ToolResult { operation, reply, code, mut text }: ToolResult) -> CallToolResult {
    let mut facts = operation.as_ref().map_or(json!({}), |it| {
        json!({ "operationId": it.intent.id, "status": it.status, "approvalId": it.approval.as_ref().map(|_| it.intent.approval_id()) })
    });
    facts["code"] = json!(code);
    let pending = operation.filter(|it| it.status == OperationStatus::AwaitingApproval);
    if let Some(id) = pending.as_ref().map(|it| &it.intent.id) {
        text += &format!(
            r#" Do not make this call again. Tell the user, and once it is approved call {EXECUTE} with {{"operation_id": "{id}"}} to finish it."#
        );
    }
    let is_tool_result = reply.as_ref().is_some_and(|it| it.is_tool_result);
    let mut body: Value =
        reply.and_then(|it| serde_json::from_str(&it.body?).ok()).unwrap_or_default();
    let blocks = (is_tool_result && code.is_none())
        .then(|| serde_json::from_str(&body["content"].to_string()).ok());
    let mut result = CallToolResult::success(
        blocks.flatten().unwrap_or_else(|| vec![ContentBlock::text(&text)]),
    );
    result.is_error = Some(code.is_some() && pending.is_none());
    result.meta.get_or_insert_default().insert(GOVERNANCE.into(), facts.clone());
    // Some clients show a model this alone.
    let structured = if is_tool_result { body["structuredContent"].take() } else { body };
    if structured.is_null() || code.is_some() {
        facts["message"] = text.into()
    } else {
        facts["result"] = structured
    }
    facts.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null()));
    result.structured_content = Some(facts);
    result
}

fn internal(fault: Fault) -> ErrorData {
    ErrorData::internal_error(fault.to_string(), None)
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("talon", env!("CARGO_PKG_VERSION")))
            .with_instructions(format!("A call may need a person's approval. It then returns at once, and {EXECUTE} finishes it."))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let active = self.talon.active().map_err(internal)?;
        let tool = |name: &str, description: &str, schema: &str| {
            Tool::new(
                name.to_owned(),
                description.to_owned(),
                Arc::new(serde_json::from_str(schema).unwrap_or_default()),
            )
        };
        let actions = active.generation.tools(&self.acting.owner).map(|it| {
            let read_only = matches!(&it.action.definition.target, Target::Mcp(it) if it.read_only);
            tool(it.name.as_str(), it.action.described(), &it.action.definition.schema)
                .annotate(ToolAnnotations::new().read_only(read_only))
        });
        let execute = tool(
            EXECUTE,
            "Finish a call that was pending approval, or learn how it stands. It never acts twice.",
            r#"{"type":"object","additionalProperties":false,"required":["operation_id"],"properties":{"operation_id":{"type":"string"}}}"#,
        );
        Ok(ListToolsResult::with_all_items(actions.chain([execute]).collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let result = self.call(&call, context.meta.get(OPERATION_ID)).await.map_err(internal)?;
        // A conflict is recorded on the operation that has the id.
        let unrecorded = result
            .code
            .as_deref()
            .filter(|it| result.operation.is_none() && *it != OperationRefusal::Conflict.code());
        if let Some(code) = unrecorded {
            self.record(code, &call.name).await.map_err(internal)?;
        }
        Ok(answer(result).into())
    }
}
