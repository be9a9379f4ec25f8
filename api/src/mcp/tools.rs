//! Lists an agent's actions as tools, and turns a call of one into an operation.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::Value;
use serde_json::value::RawValue;
use talon_domain::action::{OperationRefusal, Target};
use talon_domain::ids::OperationId;
use talon_runtime::{AgentPermit, Fault, Talon, ToolInvocation, ToolResult};

use super::result::{self, EXECUTE_TOOL};

/// The key under which a call's `_meta` may name its operation, which makes the call repeatable.
const OPERATION_ID_KEY: &str = "io.dativo.talon/operationId";
const EXECUTE_DESCRIPTION: &str =
    "Finish a call that was pending approval, or learn how it stands. It never acts twice.";
const EXECUTE_SCHEMA: &str = r#"{
    "type": "object",
    "additionalProperties": false,
    "required": ["operation_id"],
    "properties": {"operation_id": {"type": "string"}}
}"#;

/// The MCP server of one request.
#[derive(Clone)]
pub(super) struct Tools {
    pub(super) talon: Arc<Talon>,
    pub(super) permit: AgentPermit,
    /// The request's headers, which may name a session.
    pub(super) headers: Vec<(String, String)>,
    /// The call's arguments, exactly as the client wrote them.
    pub(super) written_arguments: Option<Box<RawValue>>,
}

impl Tools {
    /// Records that a message was refused before it came to a tool.
    pub(super) async fn record_refused_message(&self, code: &str) {
        // The message is refused either way, and its sender needs that answer more than the log's fault.
        self.record_refusal(code, "").await.ok();
    }

    async fn record_refusal(&self, code: &str, tool: &str) -> Result<(), Fault> {
        self.talon.actions().refuse_tool_call(&self.permit, code, tool).await
    }

    /// Serves a call of Talon's own tool.
    async fn execute_operation(&self, call: &CallToolRequestParams) -> Result<ToolResult, Fault> {
        let named = call.arguments.as_ref().and_then(|arguments| arguments.get("operation_id"));
        let Some(id) = named.and_then(operation_id_in) else {
            let advice = "give the operation_id that the pending call named";
            return Ok(ToolResult::refused("operation_id_required", advice));
        };
        self.talon.actions().finish_tool_call(&self.permit, &id).await
    }

    /// Serves a call of one of the agent's actions. `named_id` is the operation's id, if the client
    /// chose one.
    async fn call_action(
        &self,
        call: &CallToolRequestParams,
        named_id: Option<&Value>,
    ) -> Result<ToolResult, Fault> {
        let id = match named_id.map(operation_id_in) {
            None => self.talon.actions().new_operation_id(&self.permit)?,
            Some(Some(id)) => id,
            Some(None) => {
                let advice = "an operation id is 1 to 128 letters, digits and `_-.:`";
                return Ok(ToolResult::refused("invalid_request", advice));
            }
        };
        let arguments = match &self.written_arguments {
            Some(written) => written.get(),
            // The library has found arguments in a message that Talon could not read.
            None if call.arguments.is_some() => {
                return Ok(ToolResult::refused("invalid_request", "the message has one key twice"));
            }
            None => "{}",
        };
        let invocation = ToolInvocation { id, name: &call.name, arguments };
        self.talon.actions().call_tool(&self.permit, invocation, &self.headers).await
    }
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        let instructions = format!(
            "A call may need a person's approval. It then returns at once, and {EXECUTE_TOOL} \
             finishes it."
        );
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("talon", env!("CARGO_PKG_VERSION")))
            .with_instructions(instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let active = self.talon.policy().active().map_err(internal_error)?;
        let mut tools = Vec::new();
        for offered in active.generation.tools(self.permit.owner()) {
            let definition = &offered.action.definition;
            let read_only = matches!(&definition.target, Target::Mcp(source) if source.read_only);
            let tool = tool(offered.name.as_str(), offered.action.described(), &definition.schema);
            tools.push(tool.annotate(ToolAnnotations::new().read_only(read_only)));
        }
        tools.push(tool(EXECUTE_TOOL, EXECUTE_DESCRIPTION, EXECUTE_SCHEMA));
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let outcome = if call.name == EXECUTE_TOOL {
            self.execute_operation(&call).await
        } else {
            self.call_action(&call, context.meta.get(OPERATION_ID_KEY)).await
        };
        let outcome = outcome.map_err(internal_error)?;
        // A refusal with an operation is recorded on it, and a conflict on the one that has the id.
        if let Some(code) = outcome.code.as_deref()
            && outcome.operation.is_none()
            && code != OperationRefusal::Conflict.code()
        {
            self.record_refusal(code, &call.name).await.map_err(internal_error)?;
        }
        Ok(result::for_client(outcome).into())
    }
}

fn tool(name: &str, description: &str, schema: &str) -> Tool {
    // A schema is checked when policy is loaded, so the empty default is never used.
    let schema = serde_json::from_str(schema).unwrap_or_default();
    Tool::new(name.to_owned(), description.to_owned(), Arc::new(schema))
}

fn operation_id_in(value: &Value) -> Option<OperationId> {
    value.as_str()?.parse().ok()
}

fn internal_error(fault: Fault) -> ErrorData {
    ErrorData::internal_error(fault.to_string(), None)
}
