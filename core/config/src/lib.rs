//! Turns `talon.config.yaml`, the agent files and the price file into one validated policy.
//!
//! A load either succeeds whole or reports every problem that it found, each with file and line.

mod actions;
mod agents;
mod approvals;
mod classification;
mod cloud_auth;
mod cloud_urls;
mod declarations;
mod detection;
mod files;
mod flow;
mod gateway;
mod headers;
mod input_schema;
mod interceptor;
mod legacy;
mod litellm;
mod load;
mod log;
mod mcp_servers;
mod model_names;
mod network;
mod openshell;
mod prices;
mod problem;
mod proxy;
mod recognizers;
mod salvage;
mod settings;
mod sources;
mod sso;
#[cfg(test)]
mod tests;
mod urls;
mod watch;
mod webhooks;
mod yaml;

pub use declarations::{
    AgentDeclarations, Controller, DeclaredDetails, DeclaredProcessing, DeclaredSystem,
    InstallationDeclarations, TenantDeclarations,
};
pub use detection::{DetectorSettings, ModelSource};
pub use files::schemas;
pub use flow::{AllowedValues, FlowAllow};
pub use headers::FixedHeaders;
pub use input_schema::InputSchema;
pub use interceptor::{ClaimableBy, Interceptor};
pub use litellm::{ImportedModels, LiteLlmPrices};
pub use load::{Config, Loaded};
pub use log::{LogSettings, WitnessSettings};
pub use network::{Network, NoProxyEntry, ProxyChoice, ProxyUrl};
pub use prices::PRICE_FILE;
pub use problem::Problem;
pub use settings::{
    Criticality, HttpHookVersion, Identity, KeySource, Metadata, OfNode, OpenShell, Owners,
    PiiAllow, Profile, Program, Proxy, Settings, SourceSettings, Tls, UseCase,
};
pub use sources::{AGENT_FILE, AgentSource, CONFIG_FILE, Installation, Sources};
pub use sso::Sso;
pub use watch::Watched;
pub use webhooks::{ExportFormat, Exporter, UrlInVault, Webhook, WebhookKind};
