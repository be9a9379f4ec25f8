//! `talon.config.yaml`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::family::Family;
use talon_domain::ids::{ActionName, ModelName, RuntimeRef, SecretName};
use talon_domain::interception::OnBypass;
use talon_domain::policy::{Glob, SandboxStreams, StoreMode, ToolAction};
use talon_domain::run::RunApi;

use super::auth::AuthBlock;
use super::block::blocks;
use super::detection::{DetectionBlock, ScannerBlock};
use super::organization::{OrganizationPolicy, RateLimits};
use super::shared::{ProviderRef, Region, Span};
use super::sso::SsoBlock;
use super::webhooks::{ExporterBlock, WebhookBlock};
use crate::{HttpHookVersion, InstallationDeclarations};

blocks! {
    /// Talon's installation: providers, the organization's baseline and the listeners.
    #[schemars(title = "talon.config.yaml")]
    struct ConfigFile {
        /// Holds the log, the keys and the vault. The default is `~/.talon`.
        #[serde(rename = "data_dir")]
        _data_dir: Option<PathBuf>,
        /// The chain's HMAC key, of 32 bytes or more. Prefer TALON_SIGNING_KEY, or the key file.
        #[serde(rename = "signing_key")]
        _signing_key: Option<String>,
        /// The vault's key: 32 bytes or 64 hex digits. Prefer TALON_SECRETS_KEY, or the key file.
        #[serde(rename = "secrets_key")]
        _secrets_key: Option<String>,
        /// Every `agent.talon.yaml` below this directory is one agent.
        #[serde(rename = "agents_dir")]
        _agents_dir: Option<PathBuf>,
        /// The one agent file, when `agents_dir` is not set.
        #[serde(rename = "default_policy")]
        _default_policy: Option<PathBuf>,
        /// `error`, `warn`, `info`, `debug` or `trace`.
        #[serde(rename = "log_level")]
        _log_level: Option<String>,
        /// `console` or `json`.
        #[serde(rename = "log_format")]
        _log_format: Option<String>,
        /// How often the files are checked for changes. The default is 2s, and 0 means never.
        agents_reload_interval: Option<Span>,
        /// How long an operation's arguments and reasons are kept. The default is 400 days.
        content_retention_days: Option<u32>,
        log: Log,
        api: Api,
        network: NetworkBlock,
        /// Where people reach this server, such as `https://talon.example.com`. Webhooks link to its console.
        public_url: Option<String>,
        webhooks: Vec<WebhookBlock>,
        /// Send evidence to a SIEM, and traces to a collector.
        exporters: Vec<ExporterBlock>,
        sso: Option<SsoBlock>,
        mcp: Mcp,
        llm: Llm,
        sovereignty: Sovereignty,
        detection: DetectionBlock,
        scanner: Option<ScannerBlock>,
        gateway: Gateway,
        compliance: InstallationDeclarations,
    }
    struct Log {
        /// Shares the log with other nodes. If it holds a password, prefer TALON_POSTGRES_URL.
        #[serde(rename = "postgres_url")] _postgres_url: Option<String>,
        /// New work is denied while the data directory's disk has fewer MiB free. The default is 256.
        disk_reserve_mb: Option<u32>,
        /// Up to 8 outside parties that cosign the log's checkpoints, so that no one can rewrite it unseen.
        witnesses: Vec<WitnessBlock>,
        /// How often they are asked. The default is 1m.
        witness_interval: Option<Span>,
        /// The rest between two passes of the background verification. The default is 1h, and 0 means never.
        verify_interval: Option<Span>,
        /// After the clock jumps ahead, no content is erased by the new time for this long. The default and the most is 24h.
        clock_grace: Option<Span>,
    }
    /// A witness that speaks C2SP's tlog-witness protocol.
    struct WitnessBlock {
        /// The address that `/add-checkpoint` follows.
        url: String,
        /// Its Ed25519 verifier key, as `talon witness key` prints it.
        key: String,
        /// Allows plain HTTP to another host.
        allow_http: bool,
    }

    /// The REST listener. `talon serve --host` and `--port` give its address.
    struct Api {
        tls: TlsBlock,
    }
    /// How Talon's own requests leave this machine.
    struct NetworkBlock {
        /// An egress proxy, or `none`. By default HTTPS_PROXY, HTTP_PROXY and NO_PROXY decide.
        proxy_url: Option<String>,
        /// Domains, IP addresses and ranges that are reached without the proxy.
        no_proxy: Vec<String>,
        /// The certificates of a private CA, in PEM, trusted besides the system's.
        ca_file: Option<PathBuf>,
        /// `false` keeps to HTTP/1.1 with providers. The default is true.
        http2: Option<bool>,
    }
    struct Mcp {
        /// The programs that an agent's file may run as MCP servers. Words after the program, as in
        /// `npx -y some-server`, are the arguments that the command must begin with.
        allowed_commands: Vec<String>,
    }
    struct Llm {
        /// Overrides the built-in prices model by model. The default is `pricing/models.yaml`.
        pricing_file: Option<PathBuf>,
    }
    struct Sovereignty {
        mode: Option<SovereigntyMode>,
    }
    struct Gateway {
        /// `false` turns off every listener for model traffic.
        enabled: Option<bool>,
        /// Where the proxy is on the REST listener. The default is `/v1/proxy`.
        listen_prefix: Option<String>,
        timeouts: TimeoutsBlock,
        providers: BTreeMap<String, ProviderBlock>,
        /// The names that the proxy serves at its root address, such as `/v1/chat/completions`.
        models: BTreeMap<ModelName, ModelBlock>,
        organization_policy: OrganizationPolicy,
        rate_limits: RateLimits,
        openshell: OpenShellBlock,
    }
    /// Of the proxy's calls to a provider.
    struct TimeoutsBlock {
        /// The default is 10s.
        connect_timeout: Option<Span>,
        /// For a whole reply that is no stream. The default is 600s.
        request_timeout: Option<Span>,
        /// The default is `request_timeout`.
        response_header_timeout: Option<Span>,
        /// The default is 600s, and 0 means no limit.
        stream_idle_timeout: Option<Span>,
    }
    struct ProviderBlock {
        /// A provider serves nothing until this is true.
        enabled: Option<bool>,
        /// The proxy adds a request's path to it. A sandbox's request is matched by its host.
        base_url: Option<String>,
        /// The vault entry with the provider's key. Never read for a sandbox's request.
        secret_name: Option<SecretName>,
        /// Chooses how the key is sent, the shape of refusals, and the built-in prices.
        api_family: Option<Family>,
        /// The default is the key in `secret_name`, or at Vertex AI the credentials file in it.
        auth: Option<AuthBlock>,
        /// At Vertex AI, the project that pays for every call, whichever the caller names.
        project: Option<String>,
        /// At Vertex AI, where every call runs, such as `europe-west1`.
        location: Option<String>,
        /// Headers that the proxy sets, whatever the caller sends. An empty value drops the header.
        headers: BTreeMap<String, Option<String>>,
        region: Option<Region>,
        allowed_models: Vec<Glob>,
        blocked_models: Vec<Glob>,
        /// Names that the provider resolves to other models. The target is checked and priced.
        model_aliases: BTreeMap<ModelName, ModelName>,
        forbidden_tools: Vec<Glob>,
        /// Replaces the organization's default.
        tool_policy_action: Option<ToolAction>,
        /// Where the proxy goes, in order, once its tries at this provider have failed.
        fallback: Vec<FallbackBlock>,
        /// The proxy asks for a chat stream's usage, and hides it. The default is true, except at Mistral.
        inject_stream_usage: Option<bool>,
        responses_store_mode: StoreMode,
        /// The API of native runs at a provider of the OpenAI or Azure family. The default is `auto`.
        run_api: RunApi,
    }
    /// One name for a model at one or more providers.
    struct ModelBlock {
        targets: Vec<TargetBlock>,
        /// How long a target is passed over after it has failed. The default is 30s.
        rest: Option<Span>,
    }
    /// The middleware for NVIDIA OpenShell.
    struct OpenShellBlock {
        enabled: bool,
        /// `host:port`, reachable from the gateway and from every supervisor.
        listen: Option<String>,
        tls: TlsBlock,
        /// Serves plain HTTP/2. OpenShell then sends no token, and every request is denied.
        allow_insecure_transport: bool,
        identity: IdentityBlock,
        /// The registration's name in gateway.toml. The default is `talon`.
        middleware_name: Option<RuntimeRef>,
        /// 1 to 4194304, the default. Keep it equal to the registration's.
        max_payload_bytes: Option<u64>,
        /// 10ms to 30s. The default is 10s.
        request_timeout: Option<Span>,
        /// The default is `v1`. A gateway refuses middleware of both versions on one host.
        http_hooks: HttpHookVersion,
        self_destination: SelfDestination,
        response_governance: ResponseGovernance,
        websocket_governance: WebSocketGovernance,
        interceptor: InterceptorBlock,
        /// The MCP servers that sandboxes may call. Rules on actions know a tool as `<server>__<tool>`.
        mcp_servers: BTreeMap<ActionName, McpServerBlock>,
    }
    struct McpServerBlock {
        /// The address of its Streamable HTTP endpoint, as a sandbox calls it. It may have no query.
        url: String,
        /// Personal data in what is sent to it is then recorded, and neither redacted nor blocked.
        receives_personal_data: bool,
        /// An approved call with no answer by then has an unknown outcome. The default is 5m.
        timeout: Option<Span>,
    }
    /// Binds sandboxes by their label, and keeps their policies from going around Talon.
    struct InterceptorBlock {
        enabled: bool,
        /// The audience of both registrations. The default is `urn:openshell:extension:interceptor:talon`.
        audience: Option<String>,
        /// The default is `refuse`.
        on_bypass: OnBypass,
        /// Addresses and networks, such as `10.2.0.0/16`, at which no provider or MCP server can be reached.
        allowed_addresses: Vec<String>,
        /// Other names at which a provider or an MCP server can be reached, such as a relay's.
        aliases: Vec<String>,
        /// Each sandbox then returns to its own policy, which Talon may never have seen.
        allow_global_policy_removal: bool,
    }
    /// Settles from real usage, and applies policy to responses. They then need Talon to be up.
    struct ResponseGovernance {
        enabled: bool,
        /// A call with no response by then is settled as an estimate. The default is 5m.
        settlement_timeout: Option<Span>,
        /// With the `v1` hooks, under a `response_pii_action` of `redact` or `block`.
        streams: SandboxStreams,
    }
    /// Allows WebSockets to the Responses API, and decides each text message.
    struct WebSocketGovernance {
        enabled: bool,
    }
    /// Lets a sandbox use the action routes without a key.
    struct SelfDestination {
        /// The `host` or `host:port` at which sandboxes reach Talon's REST listener.
        hosts: Vec<String>,
        /// The default is 60s, and the most 5m.
        assertion_ttl: Option<Span>,
    }
    struct TlsBlock {
        cert_file: Option<PathBuf>,
        key_file: Option<PathBuf>,
    }
    struct IdentityBlock {
        /// `openshell-gateway:<gateway_id>`.
        issuer: String,
        /// The registration's audience.
        audience: String,
        /// The gateway's `/.well-known/jwks.json`: https, or http on loopback.
        jwks_url: Option<String>,
        /// The certificates of a private CA, trusted for `jwks_url` in place of the system's.
        jwks_ca_file: Option<PathBuf>,
        /// A copy of the key set.
        jwks_file: Option<PathBuf>,
    }
}

#[derive(Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SovereigntyMode {
    /// Refuses providers whose region is not EU or LOCAL.
    EuStrict,
    /// Tries the targets of a model's name in the region EU or LOCAL first.
    EuPreferred,
    Global,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct FallbackBlock {
    pub(crate) provider: ProviderRef,
    /// The default is the caller's.
    pub(crate) model: Option<ModelName>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TargetBlock {
    pub(crate) provider: ProviderRef,
    /// The model's name at that provider. Policy and prices judge this one.
    pub(crate) model: ModelName,
    /// Its share of the calls. The default is 1, and 0 keeps it for when no other target can be used.
    pub(crate) weight: Option<u32>,
}
