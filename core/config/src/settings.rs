//! The part of a configuration that stays out of the chain, because it names people, exempts
//! personal data or describes one machine. It is sealed beside the log, and can be erased.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use talon_cloud::CredentialSource;
use talon_domain::action::McpTarget;
use talon_domain::call::Hooks;
use talon_domain::encoding::is_default;
use talon_domain::ids::{ActionName, AgentName, Host, Label, ProviderName, RuntimeRef, SecretName};
use talon_inspect::Exemptions;

use crate::{
    AgentDeclarations, ClaimableBy, DetectorSettings, FixedHeaders, FlowAllow,
    InstallationDeclarations, Interceptor, LogSettings, Network, Sso, Webhook,
};

/// Everything in a valid configuration that is not policy.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub config_file: PathBuf,
    /// `None` turns reloading off.
    pub reload_interval: Option<Duration>,
    /// New work is denied while the data directory's disk has less than this free.
    pub disk_reserve_bytes: u64,
    pub pii_allow: PiiAllow,
    /// `None` if the middleware does not listen.
    pub openshell: Option<OpenShell>,
    /// `None` if the proxy is off.
    pub proxy: Option<Proxy>,
    /// `None` serves the REST listener without TLS.
    pub api_tls: Option<Tls>,
    /// Where people reach this server, with no `/` at its end.
    pub public_url: Option<String>,
    /// The exporters are among these.
    pub webhooks: BTreeMap<Label, Webhook>,
    /// The query of each destination's URL that has one.
    pub queries: BTreeMap<AgentName, BTreeMap<ActionName, String>>,
    pub profiles: BTreeMap<AgentName, Profile>,
    /// Which price tables are in use, in words.
    pub prices: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub network: Network,
    #[serde(default, skip_serializing_if = "is_default")]
    pub detectors: DetectorSettings,
    /// Only the agents that someone may claim are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claimable_by: BTreeMap<AgentName, ClaimableBy>,
    /// Only the sources that have a command or `tools` are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sources: BTreeMap<AgentName, BTreeMap<Label, SourceSettings>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow_allow: FlowAllow,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sso: Option<Sso>,
    /// The baseline's settings that no file sets, by their names in an agent's effective policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub built_in: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: LogSettings,
    /// The `compliance` block of the configuration file.
    #[serde(default, skip_serializing_if = "is_default")]
    pub compliance: InstallationDeclarations,
    /// Only the agents whose `compliance` block declares something are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub agent_compliance: BTreeMap<AgentName, AgentDeclarations>,
}

/// The parts of an MCP source that may hold a token or name a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceSettings {
    /// The query of its URL.
    pub query: Option<String>,
    pub program: Option<Program>,
}

/// An MCP server that Talon runs. A path that starts with `./` is in the configuration's directory.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Program {
    /// A name without a `/` is looked for in `PATH`.
    pub path: PathBuf,
    pub arguments: Vec<String>,
    /// The directory of the agent's file, in which it runs.
    pub directory: PathBuf,
    pub variables: BTreeMap<String, String>,
    /// The variables whose values are in the vault.
    pub secrets: BTreeMap<String, SecretName>,
}

/// The settings that may differ between the nodes of one log.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OfNode {
    pub config_file: PathBuf,
    reload_interval: Option<Duration>,
    disk_reserve_bytes: u64,
    openshell: Option<OpenShell>,
    api_tls: Option<Tls>,
    prices: String,
    #[serde(default, skip_serializing_if = "is_default")]
    network: Network,
}

impl Settings {
    /// The settings of the source that an agent's MCP tool belongs to, if that has any.
    pub fn source_of(&self, agent: &AgentName, target: &McpTarget) -> Option<&SourceSettings> {
        self.sources.get(agent)?.get(target.source.as_ref()?)
    }

    /// Puts in another node's settings, and gives those that were there.
    pub fn replace_node(&mut self, node: OfNode) -> OfNode {
        use std::mem::replace;
        OfNode {
            config_file: replace(&mut self.config_file, node.config_file),
            reload_interval: replace(&mut self.reload_interval, node.reload_interval),
            disk_reserve_bytes: replace(&mut self.disk_reserve_bytes, node.disk_reserve_bytes),
            openshell: replace(&mut self.openshell, node.openshell),
            api_tls: replace(&mut self.api_tls, node.api_tls),
            prices: replace(&mut self.prices, node.prices),
            network: replace(&mut self.network, node.network),
        }
    }
}

/// The listener that OpenShell calls as its middleware.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpenShell {
    /// `host:port`, with the host filled in.
    pub listen: String,
    /// `None` serves plain HTTP/2.
    pub tls: Option<Tls>,
    pub identity: Identity,
    /// The name that the middleware is registered under.
    pub name: RuntimeRef,
    pub max_payload_bytes: u64,
    pub request_timeout: Duration,
    /// Where sandboxes reach Talon's own routes. A host with no port stands for any port.
    pub own_hosts: Vec<(Host, Option<u16>)>,
    /// How long a sandbox's assertion for Talon's own routes is valid.
    pub assertion_lifetime: Duration,
    pub hooks: Hooks,
    #[serde(default, skip_serializing_if = "is_default")]
    pub http_hooks: HttpHookVersion,
    /// `None` if Talon is no gateway interceptor.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interceptor: Option<Interceptor>,
}

/// Which of OpenShell's two sets of HTTP hooks Talon's manifest asks for. Both are always served.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum HttpHookVersion {
    /// The hooks that OpenShell has before 0.2.0.
    #[default]
    V1,
    /// The hooks that OpenShell has from 0.1.9, which let Talon redact a stream.
    V2,
    /// `v2` if the gateway or supervisor that asks supports it, and otherwise `v1`.
    Newest,
}

impl OpenShell {
    /// The largest payload that OpenShell itself passes to a middleware.
    pub const PAYLOAD_BYTES_MAX: u64 = 4 * 1024 * 1024;
}

/// Where the proxy listens, how long it waits for a provider, and which headers it fixes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proxy {
    /// The path below which the proxy serves. It has no `/` at its end.
    pub prefix: String,
    /// The time to open a connection.
    pub connect: Duration,
    /// The time until a reply's headers have come.
    pub head: Duration,
    /// The time for all of a reply that is no stream.
    pub whole_reply: Duration,
    /// The time between two pieces of a stream.
    pub idle: Duration,
    /// Only the providers that have a fixed header are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub headers: BTreeMap<ProviderName, FixedHeaders>,
    /// Only the providers that need more than a key are listed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials: BTreeMap<ProviderName, CredentialSource>,
}

/// The absolute paths of a listener's certificate chain and private key, in PEM.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tls {
    pub cert_file: PathBuf,
    pub key_file: PathBuf,
}

/// What the tokens of OpenShell's gateway and sandboxes are checked against.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub issuer: SmolStr,
    pub audience: SmolStr,
    pub keys: KeySource,
}

/// Where the JSON Web Key Set that verifies those tokens is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeySource {
    File(PathBuf),
    Url { url: String, ca_file: Option<PathBuf> },
}

/// What is never taken for personal data.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PiiAllow {
    /// Whole values, in any letter case or grouping.
    pub values: Vec<String>,
    /// E-mail addresses at these domains and their subdomains.
    pub domains: Vec<String>,
    /// IP addresses in these ranges, such as `10.0.0.0/8`.
    #[schemars(with = "Vec<String>")]
    pub ranges: Vec<IpNet>,
}

impl From<&PiiAllow> for Exemptions {
    fn from(allow: &PiiAllow) -> Self {
        let PiiAllow { values, domains, ranges } = allow.clone();
        Self { values, domains, ranges }
    }
}

/// An agent's operating record. It has no effect on policy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Profile {
    /// From the configuration's directory, if it is below that.
    pub file: PathBuf,
    pub version: Option<String>,
    pub description: Option<String>,
    pub use_case: UseCase,
    pub metadata: Metadata,
}

/// Declares blocks of optional keys that are sealed as they are written. An empty key is not stored.
macro_rules! records {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$note:meta])* $key:ident: $kind:ty,)* })*) => {$(
        #[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        $(#[$doc])*
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            $($(#[$note])* #[serde(skip_serializing_if = "is_default")] pub $key: $kind,)*
        }
    )*};
}
pub(crate) use records;

records! {
    struct UseCase {
        purpose: String,
        department: String,
        criticality: Option<Criticality>,
        references: Vec<String>,
        /// The accountable contacts.
        owners: Owners,
    }
    struct Owners {
        business: String,
        technical: String,
        budget: String,
        risk: String,
    }
    struct Metadata {
        /// Goes into every record, for good, and into cost reports.
        team: String,
        owner: String,
        department: String,
        created_at: String,
        tags: Vec<String>,
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Criticality {
    Experimental,
    Standard,
    Important,
    Critical,
}
