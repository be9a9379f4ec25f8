//! The webhooks in `talon.config.yaml`.

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::event::Topic;
use talon_domain::ids::{Label, SecretName, TenantId};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookBlock {
    /// Its place in the log is kept under this name. The default is `default`.
    pub(crate) name: Option<Label>,
    /// https, or http on loopback.
    pub(crate) url: String,
    /// Allows plain HTTP to the host in `url`, as inside a cluster.
    #[serde(default)]
    pub(crate) allow_http: bool,
    /// The vault entry with the signing secret, as `whsec_` and base64 or as plain text.
    pub(crate) secret_name: SecretName,
    /// Empty for all but `log.checkpoint`.
    #[serde(default)]
    pub(crate) events: Vec<Topic>,
    /// Only this tenant's events.
    pub(crate) tenant_id: Option<TenantId>,
}
