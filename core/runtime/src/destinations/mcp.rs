//! Opens a connection to an MCP server that is a source of actions, and lists its tools.

use std::collections::BTreeMap;

use rmcp::RoleClient;
use rmcp::model::{ProtocolVersion, Tool};
use rmcp::service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::{
    StreamableHttpClientTransportConfig, StreamableHttpError,
};
use talon_config::InputSchema;
use talon_domain::action::McpTarget;
use talon_domain::call::ConnectFailure;
use talon_domain::ids::ToolName;
use tokio::time::timeout;

use super::service::{DestinationCredential, Destinations};
use crate::support::connect_error::ConnectError;
use crate::support::http::OnceOnlyClient;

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

/// Why no session was opened.
pub(crate) enum McpUnavailable {
    NotConnected(ConnectError),
    /// The server was reached, or may have been. This says what was wrong with it.
    Unusable(&'static str),
}

impl McpUnavailable {
    fn in_words(&self) -> &'static str {
        let failure = match self {
            Self::Unusable(words) => return words,
            Self::NotConnected(error) => error.failure,
        };
        match failure {
            ConnectFailure::Dns => "its server cannot be reached: its name is not found in DNS",
            ConnectFailure::Refused => "its server cannot be reached: it refuses the connection",
            ConnectFailure::Unreachable => "its server cannot be reached: there is no route to it",
            ConnectFailure::TimedOut => "its server cannot be reached: the connection times out",
            ConnectFailure::Proxy => {
                "its server cannot be reached: the egress proxy does not connect to it"
            }
            ConnectFailure::Certificate => {
                "its server's certificate is not accepted; a private CA goes in network.ca_file"
            }
            ConnectFailure::Tls => "its server cannot be reached: the TLS handshake fails",
            ConnectFailure::Credentials | ConnectFailure::Other => "its server cannot be reached",
        }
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
        self.connect_mcp(url, target, credential).await.map_err(|error| error.in_words())
    }

    /// Like [`open_mcp`](Self::open_mcp), with an error that can be recorded.
    pub(crate) async fn connect_mcp(
        &self,
        url: String,
        target: &McpTarget,
        credential: Option<&DestinationCredential>,
    ) -> Result<McpSession, McpUnavailable> {
        let client = self.client(&url).map_err(McpUnavailable::NotConnected)?;
        let mut config = StreamableHttpClientTransportConfig::with_uri(url);
        if let Some(credential) = credential {
            config.custom_headers.insert(credential.header.clone(), credential.value.clone());
        }
        config.max_json_response_size = MESSAGE_BYTES_MAX;
        config.max_sse_event_size = MESSAGE_BYTES_MAX;
        // Starting a new session by itself, the library would send a call a second time.
        config.reinit_on_expired_session = false;
        let transport = StreamableHttpClientTransport::with_client(client.http.clone(), config);
        timeout(target.timeout, open(transport, &client))
            .await
            .or(Err(McpUnavailable::Unusable("its server did not answer in time")))?
    }
}

async fn open(
    transport: StreamableHttpClientTransport<reqwest::Client>,
    client: &OnceOnlyClient,
) -> Result<McpSession, McpUnavailable> {
    let lifecycle = ClientLifecycleMode::Auto {
        preferred_versions: vec![ProtocolVersion::LATEST],
        legacy_version: Some(ProtocolVersion::LATEST_WITH_INITIALIZE),
    };
    let server = ().serve_with_lifecycle(transport, lifecycle).await;
    let server = server.map_err(|error| why_not_opened(&error, client))?;
    let listed = server.list_all_tools_with_max_pages(PAGES_MAX).await;
    let listed = listed.or(Err(McpUnavailable::Unusable("its server does not list its tools")))?;
    let by_name = listed.items.into_iter().map(|tool| (tool.name.to_string(), tool)).collect();
    Ok(McpSession { server, tools: ToolList(by_name) })
}

fn why_not_opened(error: &ClientInitializeError, client: &OnceOnlyClient) -> McpUnavailable {
    if error.is_authorization_required() {
        return McpUnavailable::Unusable("its server refuses Talon's credential");
    }
    match http_error_in(error) {
        Some(error) if error.is_connect() => McpUnavailable::NotConnected(client.explain(error)),
        _ => McpUnavailable::Unusable("its server cannot be reached, or does not speak MCP there"),
    }
}

/// The library does not give the HTTP client's error as the source of its own.
fn http_error_in(error: &ClientInitializeError) -> Option<&reqwest::Error> {
    match error {
        ClientInitializeError::LegacyFallbackFailed { fallback, .. } => http_error_in(fallback),
        ClientInitializeError::TransportError { error, .. } => match error.error.downcast_ref()? {
            StreamableHttpError::Client(error) => Some(error),
            _ => None,
        },
        _ => None,
    }
}
