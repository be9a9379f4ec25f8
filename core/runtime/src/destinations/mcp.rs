//! Opens a connection to an MCP server that is a source of actions, and lists its tools.

use std::collections::BTreeMap;

use rmcp::RoleClient;
use rmcp::model::{ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use talon_config::InputSchema;
use talon_domain::action::McpTarget;
use talon_domain::ids::ToolName;
use tokio::time::timeout;

use super::service::{DestinationCredential, Destinations};

const MESSAGE_BYTES_MAX: usize = 16 * 1024 * 1024;
const PAGES_MAX: usize = 32;
const DESCRIPTION_BYTES_MAX: usize = 4096;

pub(crate) struct McpSession {
    pub(crate) server: RunningService<RoleClient, ()>,
    pub(crate) tools: ToolList,
}

/// A server's tools by name.
pub(crate) struct ToolList(BTreeMap<String, Tool>);

/// What a generation keeps of a tool.
#[derive(Default)]
pub(crate) struct Pin {
    pub(crate) schema: String,
    pub(crate) description: String,
}

impl ToolList {
    /// An error says why the tool cannot be used.
    pub(crate) fn pin(&self, name: &ToolName) -> Result<Pin, String> {
        let Some(tool) = self.0.get(name.as_str()) else {
            return Err(format!("its server has no tool named {name}"));
        };
        let schema = InputSchema::pin(tool.schema_as_json_value());
        let schema = schema.map_err(|why| format!("its server's schema cannot be used: {why}"))?;
        let description = tool.description.as_deref().unwrap_or_default();
        let kept = description.floor_char_boundary(DESCRIPTION_BYTES_MAX);
        Ok(Pin { schema, description: description[..kept].into() })
    }
}

impl Destinations {
    /// An error holds none of the library's words, which would quote the URL or the server.
    pub(crate) async fn open_mcp(
        &self,
        url: String,
        target: &McpTarget,
        credential: Option<&DestinationCredential>,
    ) -> Result<McpSession, &'static str> {
        let client = self.client(&url).or(Err("this machine has no root certificates"))?.clone();
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        if let Some(credential) = credential {
            config.custom_headers.insert(credential.header.clone(), credential.value.clone());
        }
        config.max_json_response_size = MESSAGE_BYTES_MAX;
        config.max_sse_event_size = MESSAGE_BYTES_MAX;
        // Starting a new session by itself, the library would send a call a second time.
        config.reinit_on_expired_session = false;
        let transport = StreamableHttpClientTransport::with_client(client, config);
        timeout(target.timeout, open(transport))
            .await
            .or(Err("its server did not answer in time"))?
    }
}

async fn open(
    transport: StreamableHttpClientTransport<reqwest::Client>,
) -> Result<McpSession, &'static str> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let server = match ().serve_with_lifecycle(transport, lifecycle).await {
        Ok(server) => server,
        Err(error) if error.is_authorization_required() => {
            return Err("its server refuses Talon's credential");
        }
        Err(_) => return Err("its server cannot be reached, or does not speak MCP there"),
    };
    let listed = server.list_all_tools_with_max_pages(PAGES_MAX).await;
    let listed = listed.or(Err("its server does not list its tools"))?;
    let by_name = listed.items.into_iter().map(|tool| (tool.name.to_string(), tool)).collect();
    Ok(McpSession { server, tools: ToolList(by_name) })
}
