//! Validates the webhooks and the exporters. An exporter is a webhook that is sent the log in batches,
//! so the two share one set of names.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use talon_domain::encoding::is_default;
use talon_domain::event::{Event, Topic};
use talon_domain::ids::{Label, SecretName, TenantId};

use crate::files::webhooks::{ExporterBlock, NoticeFormat, Start, WebhookBlock};
use crate::urls::{ALLOWED, SECURE, allowed_url, secure_url};
use crate::yaml::Document;
use crate::{Problem, headers};

/// The most entries that each of the two lists may have.
const WEBHOOKS_MAX: usize = 32;
const BATCH_RECORDS_DEFAULT: u32 = 500;
const BATCH_RECORDS_MAX: u32 = 10_000;

/// An address that is told of events.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Webhook {
    /// This is empty if the URL is in the vault.
    pub url: String,
    /// The key that signs deliveries. With `None` they are unsigned.
    pub secret: Option<SecretName>,
    pub topics: Vec<Topic>,
    /// With this, only that tenant's events are sent.
    pub tenant: Option<TenantId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub url_in_vault: Option<UrlInVault>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub kind: WebhookKind,
}

/// A URL that is itself a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UrlInVault {
    pub secret: SecretName,
    pub allows_http: bool,
}

/// What a webhook is sent.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WebhookKind {
    /// Each notice, as Standard Webhooks has it.
    #[default]
    Standard,
    /// Each notice, as a message for people.
    Slack,
    Exporter(Exporter),
}

/// How a webhook is sent the log in batches.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exporter {
    pub format: ExportFormat,
    /// Each header's name, in lower case, with the vault entry that holds its value.
    pub secret_headers: BTreeMap<String, SecretName>,
    pub batch_records: usize,
    /// Without this, it is sent only what follows the moment at which it was added.
    pub starts_at_beginning: bool,
}

/// What an exporter sends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ExportFormat {
    /// Evidence, with one record of JSON on each line.
    Ndjson,
    /// Evidence, as OTLP log records.
    OtlpLogs,
    /// A span for each try at a model call.
    OtlpTraces,
}

impl ExportFormat {
    /// The path at which an OTLP receiver usually takes this format, or `None` if it is not OTLP.
    pub fn otlp_path(self) -> Option<&'static str> {
        match self {
            Self::Ndjson => None,
            Self::OtlpLogs => Some("/v1/logs"),
            Self::OtlpTraces => Some("/v1/traces"),
        }
    }
}

impl WebhookKind {
    /// The value of `format` in the configuration.
    pub fn format_name(&self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Slack => "slack",
            Self::Exporter(exporter) => match exporter.format {
                ExportFormat::Ndjson => "ndjson",
                ExportFormat::OtlpLogs => "otlp_logs",
                ExportFormat::OtlpTraces => "otlp_traces",
            },
        }
    }

    /// Checks a URL, and gives an OTLP receiver's its usual path if it has none. The error says what
    /// was expected, and does not repeat the URL.
    pub fn endpoint(&self, written: &str, allows_http: bool) -> Result<String, &'static str> {
        let mut url = allowed_url(written, allows_http).ok_or(ALLOWED)?;
        if let Self::Exporter(exporter) = self
            && let Some(path) = exporter.format.otlp_path()
            && url.path() == "/"
        {
            url.set_path(path);
            return Ok(url.into());
        }
        Ok(written.into())
    }
}

impl Webhook {
    /// Whether an event is of the tenant that this webhook is limited to, if it is limited.
    pub fn covers(&self, event: &Event) -> bool {
        let tenant_of_event = || event.about().owner.map(|(tenant, _)| tenant);
        self.tenant.as_ref().is_none_or(|only| Some(only) == tenant_of_event())
    }

    /// Whether it is an exporter of traces.
    pub fn takes_traces(&self) -> bool {
        matches!(&self.kind, WebhookKind::Exporter(to) if to.format == ExportFormat::OtlpTraces)
    }
}

/// Validates the `webhooks:` and `exporters:` lists, and adds the webhook of `cost_webhook_url` if there
/// is one.
pub(crate) fn read(
    webhook_blocks: Vec<WebhookBlock>,
    exporter_blocks: Vec<ExporterBlock>,
    document: &Document,
    for_costs: Option<Webhook>,
) -> Result<BTreeMap<Label, Webhook>, Problem> {
    let label = |name: &str| name.parse::<Label>().expect("a valid name");
    for (list, length) in [("webhooks", webhook_blocks.len()), ("exporters", exporter_blocks.len())]
    {
        if length > WEBHOOKS_MAX {
            return Err(document.problem(list, format!("at most {WEBHOOKS_MAX}")));
        }
    }
    let mut webhooks = BTreeMap::new();
    if let Some(webhook) = for_costs {
        webhooks.insert(label("cost_webhook_url"), webhook);
    }
    for (index, block) in webhook_blocks.into_iter().enumerate() {
        let reader = BlockReader { document, key: format!("webhooks.{index}") };
        let name = block.name.clone().unwrap_or_else(|| label("default"));
        if webhooks.insert(name, reader.webhook(block)?).is_some() {
            return Err(document.problem(&reader.key, "give each webhook a name of its own"));
        }
    }
    for (index, block) in exporter_blocks.into_iter().enumerate() {
        let reader = BlockReader { document, key: format!("exporters.{index}") };
        if webhooks.insert(block.name.clone(), reader.exporter(block)?).is_some() {
            return Err(reader.problem("name", "another exporter or webhook has this name"));
        }
    }
    Ok(webhooks)
}

/// The names whose cursors are put at the end of the log when they are added. Any other has no cursor at
/// first, and so starts at the beginning.
pub(crate) fn starting_when_added(webhooks: &BTreeMap<Label, Webhook>) -> BTreeSet<Label> {
    let mut names = BTreeSet::new();
    for (name, webhook) in webhooks {
        if !matches!(&webhook.kind, WebhookKind::Exporter(to) if to.starts_at_beginning) {
            names.insert(name.clone());
        }
    }
    names
}

/// Validates the entry of either list that is at `key`.
struct BlockReader<'a> {
    document: &'a Document,
    key: String,
}

impl BlockReader<'_> {
    fn problem(&self, field: &str, message: impl Into<String>) -> Problem {
        self.document.problem(&format!("{}.{field}", self.key), message.into())
    }

    fn webhook(&self, block: WebhookBlock) -> Result<Webhook, Problem> {
        let kind = match block.format {
            NoticeFormat::Standard => WebhookKind::Standard,
            NoticeFormat::Slack => WebhookKind::Slack,
        };
        if kind == WebhookKind::Standard && block.secret_name.is_none() {
            let message = "secret_name is missing; only `format: slack` needs no signing secret";
            return Err(self.document.problem(&self.key, message));
        }
        Ok(Webhook {
            secret: block.secret_name,
            topics: if block.events.is_empty() { usual_topics() } else { block.events },
            tenant: block.tenant_id,
            ..self.addressed(kind, block.url, block.url_secret_name, block.allow_http)?
        })
    }

    fn exporter(&self, block: ExporterBlock) -> Result<Webhook, Problem> {
        let batch_records = block.batch_records.unwrap_or(BATCH_RECORDS_DEFAULT);
        if !(1..=BATCH_RECORDS_MAX).contains(&batch_records) {
            return Err(self.problem("batch_records", format!("expected 1 to {BATCH_RECORDS_MAX}")));
        }
        let headers_key = format!("{}.secret_headers", self.key);
        let secret_headers =
            headers::by_name(block.secret_headers, self.document, &headers_key, |_, _| Ok(()))?;
        let kind = WebhookKind::Exporter(Exporter {
            format: block.format,
            secret_headers,
            batch_records: batch_records as usize,
            starts_at_beginning: match block.start {
                Some(start) => start == Start::Beginning,
                None => block.format != ExportFormat::OtlpTraces,
            },
        });
        Ok(Webhook {
            tenant: block.tenant_id,
            ..self.addressed(kind, block.url, block.url_secret_name, block.allow_http)?
        })
    }

    /// A webhook that has only its kind and its address.
    fn addressed(
        &self,
        kind: WebhookKind,
        url: Option<String>,
        url_secret: Option<SecretName>,
        allows_http: bool,
    ) -> Result<Webhook, Problem> {
        match (url, url_secret) {
            (Some(url), None) => match kind.endpoint(&url, allows_http) {
                Ok(url) => Ok(Webhook { url, kind, ..Webhook::default() }),
                Err(expected) => Err(self.problem("url", expected)),
            },
            (None, Some(secret)) => {
                let url_in_vault = Some(UrlInVault { secret, allows_http });
                Ok(Webhook { url_in_vault, kind, ..Webhook::default() })
            }
            _ => Err(self.document.problem(&self.key, "expected either url or url_secret_name")),
        }
    }
}

/// The Go Talon's webhook, which is told of budgets alone and has no signature.
pub(crate) fn for_costs(
    url: Option<String>,
    document: &Document,
) -> Result<Option<Webhook>, Problem> {
    let Some(url) = url.filter(|url| !url.is_empty()) else { return Ok(None) };
    if secure_url(&url).is_none() {
        return Err(document.problem("gateway.organization_policy.cost_webhook_url", SECURE));
    }
    Ok(Some(Webhook { url, topics: vec![Topic::BudgetThreshold], ..Webhook::default() }))
}

fn usual_topics() -> Vec<Topic> {
    Topic::ALL.iter().copied().filter(|topic| *topic != Topic::Checkpoint).collect()
}

/// The names of the exporters of evidence that do not start at the beginning of the log.
pub(crate) fn exporting_evidence(webhooks: &BTreeMap<Label, Webhook>) -> BTreeSet<Label> {
    let mut names = starting_when_added(webhooks);
    names.retain(|name| {
        let webhook = &webhooks[name];
        matches!(webhook.kind, WebhookKind::Exporter(_)) && !webhook.takes_traces()
    });
    names
}
