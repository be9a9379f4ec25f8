//! The webhooks and exporters in `talon.config.yaml`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::event::Topic;
use talon_domain::ids::{Label, SecretName, TenantId};

use crate::ExportFormat;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct WebhookBlock {
    /// Its place in the log is kept under this name. The default is `default`.
    pub(crate) name: Option<Label>,
    #[serde(default)]
    pub(crate) format: NoticeFormat,
    /// https, or http on loopback.
    pub(crate) url: Option<String>,
    /// The vault entry with the URL, in place of `url`.
    pub(crate) url_secret_name: Option<SecretName>,
    /// Allows plain HTTP to the host in `url`, as inside a cluster.
    #[serde(default)]
    pub(crate) allow_http: bool,
    /// The vault entry with the signing secret, as `whsec_` and base64 or as plain text. Slack needs none.
    pub(crate) secret_name: Option<SecretName>,
    /// Empty for all but `log.checkpoint`.
    #[serde(default)]
    pub(crate) events: Vec<Topic>,
    /// Only this tenant's events.
    pub(crate) tenant_id: Option<TenantId>,
}

#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum NoticeFormat {
    /// JSON for a program, signed as Standard Webhooks asks.
    #[default]
    Standard,
    /// A message for one of Slack's incoming webhooks.
    Slack,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExporterBlock {
    /// Its place in the log is kept under this name, which no webhook may have too.
    pub(crate) name: Label,
    pub(crate) format: ExportFormat,
    /// https, or http on loopback. An OTLP URL with no path gets `/v1/traces` or `/v1/logs`.
    pub(crate) url: Option<String>,
    /// The vault entry with the URL, in place of `url`.
    pub(crate) url_secret_name: Option<SecretName>,
    /// Allows plain HTTP to the host in `url`, as inside a cluster.
    #[serde(default)]
    pub(crate) allow_http: bool,
    /// Headers to send, each with the vault entry that holds its whole value.
    #[serde(default)]
    pub(crate) secret_headers: BTreeMap<String, SecretName>,
    /// The default is `beginning` for evidence, and `now` for traces.
    pub(crate) start: Option<Start>,
    /// The most records in one request, from 1 to 10,000. The default is 500.
    pub(crate) batch_records: Option<u32>,
    /// Only this tenant's records.
    pub(crate) tenant_id: Option<TenantId>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Start {
    /// The first record of the log.
    Beginning,
    /// The moment at which this setting is put in force.
    Now,
}
