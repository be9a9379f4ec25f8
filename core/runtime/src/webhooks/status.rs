//! How far each webhook has got, and what the operator should know of it.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use talon_config::{Webhook, WebhookKind};
use talon_domain::event::{Notice, Paused};
use talon_domain::ids::Label;
use talon_engine::{EngineError, Reader, State};

use super::message::{SECRET_PREFIX, signing_key};
use super::notices::undelivered;
use super::post::Failure;
use super::service::{Trouble, Webhooks};
use crate::error::Fault;
use crate::permits::rules::{AdminPermit, AuditPermit};
use crate::support::{blocking, locked, now};
use crate::telemetry::batch::Backlog;

const NOTICES_COUNTED_MAX: usize = 10_000;
/// A webhook needs attention once a record has waited this long for it.
const LAG_SECONDS_MAX: u64 = 300;

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WebhookStatus {
    pub name: Label,
    /// `standard`, `slack`, `ndjson`, `otlp_logs` or `otlp_traces`.
    #[serde(default)]
    pub format: String,
    /// Events of its topics that it has yet to be told of, counted up to 10,000. For an exporter, the
    /// records of the log that it has yet to go through.
    pub backlog: usize,
    /// How long the oldest of those has waited.
    #[serde(default)]
    pub lag_seconds: u64,
    #[serde(default)]
    pub paused: bool,
    pub last_error: Option<String>,
    /// The spans that its receiver has rejected since this node began to deliver.
    #[serde(default)]
    pub rejected_spans: u64,
    /// What is amiss with its secrets or its settings, and whether it has lost spans.
    #[serde(default)]
    pub warnings: Vec<String>,
}

impl WebhookStatus {
    /// Says why the webhook needs the operator, if it does.
    pub fn attention(&self) -> Option<String> {
        let Self { name, backlog, lag_seconds, .. } = self;
        let cause = self.last_error.as_ref().map(|error| format!(" ({error})")).unwrap_or_default();
        if self.paused {
            let resume = format!("talon webhooks resume {name}");
            Some(format!("{name} is paused{cause} with a backlog of {backlog}; run `{resume}`"))
        } else if *lag_seconds >= LAG_SECONDS_MAX {
            Some(format!("{name} is {} minutes behind{cause}", lag_seconds / 60))
        } else {
            None
        }
    }

    fn read(
        reader: &Reader,
        name: &Label,
        webhook: &Webhook,
        trouble: Trouble,
    ) -> Result<Self, EngineError> {
        let backlog = match webhook.kind {
            WebhookKind::Standard | WebhookKind::Slack => notices_to_come(reader, name, webhook)?,
            WebhookKind::Exporter(_) => Backlog::of_exporter(reader, name)?,
        };
        let waited_micros = backlog.since.map_or(0, |since| now().micros() - since.micros());
        Ok(Self {
            name: name.clone(),
            format: webhook.kind.format_name().into(),
            backlog: backlog.records,
            // The log's clock may be ahead of this machine's.
            lag_seconds: u64::try_from(waited_micros / 1_000_000).unwrap_or(0),
            paused: reader.fold::<State>().get(&Paused::key(name))?.is_some(),
            last_error: trouble.last_error,
            rejected_spans: trouble.rejected_spans,
            warnings: Vec::new(),
        })
    }
}

fn notices_to_come(
    reader: &Reader,
    name: &Label,
    webhook: &Webhook,
) -> Result<Backlog, EngineError> {
    let mut backlog = Backlog::default();
    for notice in undelivered(reader, name)?.take(NOTICES_COUNTED_MAX) {
        let Notice(seq, topic) = notice?;
        if webhook.topics.contains(&topic) {
            backlog.records += 1;
            if backlog.since.is_none() {
                backlog.since = Some(reader.entry(seq)?.time);
            }
        }
    }
    Ok(backlog)
}

impl Webhooks {
    /// How far each configured webhook has got. Only the node that delivers them knows their errors.
    pub async fn status(&self, _: &AdminPermit) -> Result<Vec<WebhookStatus>, Fault> {
        let mut statuses = self.status_of_all().await?;
        for status in &mut statuses {
            if let Some(webhook) = self.configured(&status.name) {
                status.warnings = self.warnings_on(&webhook).await;
            }
            if status.rejected_spans > 0 {
                status
                    .warnings
                    .push(format!("its receiver has rejected {} spans", status.rejected_spans));
            }
        }
        Ok(statuses)
    }

    /// The webhooks that need the operator now, in whole messages.
    pub async fn attention(&self, _: &AuditPermit) -> Result<Vec<String>, Fault> {
        Ok(self.status_of_all().await?.iter().filter_map(WebhookStatus::attention).collect())
    }

    /// Adds each webhook's gauges. It adds none while the log cannot be read.
    pub async fn register_metrics(&self, _: &AuditPermit, registry: &mut Registry) {
        type ByName<Metric> = Family<[(&'static str, String); 1], Metric>;
        type Count = Gauge<u64, AtomicU64>;
        let backlogs = ByName::<Count>::default();
        let lags = ByName::<Count>::default();
        let pauses = ByName::<Count>::default();
        let rejections = ByName::<Counter>::default();
        for status in self.status_of_all().await.unwrap_or_default() {
            let labels = [("name", status.name.to_string())];
            backlogs.get_or_create(&labels).set(status.backlog as u64);
            lags.get_or_create(&labels).set(status.lag_seconds);
            pauses.get_or_create(&labels).set(status.paused.into());
            rejections.get_or_create(&labels).inc_by(status.rejected_spans);
        }
        registry.register(
            "webhook_backlog",
            "Records that wait for a webhook or exporter",
            backlogs,
        );
        registry.register("webhook_lag_seconds", "How long the oldest of them has waited", lags);
        registry.register("webhook_paused", "1 while it waits to be resumed", pauses);
        registry.register("webhook_rejected_spans", "Spans that a receiver rejected", rejections);
    }

    /// This leaves out the warnings, which take a look at the vault.
    pub(crate) async fn status_of_all(&self) -> Result<Vec<WebhookStatus>, Fault> {
        let active = self.policy.active()?;
        if active.settings.webhooks.is_empty() {
            return Ok(Vec::new());
        }
        let reader = self.ledger.view().await?;
        let mut troubles = locked(&self.troubles).clone();
        let statuses = blocking(move || {
            let statuses = active.settings.webhooks.iter().map(|(name, webhook)| {
                let trouble = troubles.remove(name).unwrap_or_default();
                WebhookStatus::read(&reader, name, webhook, trouble)
            });
            statuses.collect::<Result<Vec<_>, _>>()
        });
        Ok(statuses.await?)
    }

    async fn warnings_on(&self, webhook: &Webhook) -> Vec<String> {
        let mut failures = Vec::new();
        failures.extend(self.url_of(webhook).await.err());
        failures.extend(self.check_signing_secret(webhook).await.err());
        if let WebhookKind::Exporter(exporter) = &webhook.kind {
            failures.extend(self.secret_headers(exporter).await.err());
        }
        let mut warnings: Vec<_> = failures.into_iter().map(|failure| failure.message).collect();
        let lacks_public_url =
            self.policy.active().is_ok_and(|active| active.settings.public_url.is_none());
        if webhook.kind == WebhookKind::Slack && lacks_public_url {
            warnings.push("its messages have no link until public_url is set".into());
        }
        warnings
    }

    async fn check_signing_secret(&self, webhook: &Webhook) -> Result<(), Failure> {
        let Some(name) = &webhook.secret else { return Ok(()) };
        let secret = self.secrets.value_for(name, None).await?;
        signing_key(secret.expose_secret()).map_err(Failure::passing)?;
        if secret.expose_secret().starts_with(SECRET_PREFIX) {
            return Ok(());
        }
        Err(Failure::passing(format!(
            "the secret {name} does not start with {SECRET_PREFIX}, so Talon signs with its text as it \
             is. The official Standard Webhooks libraries read it as base64, and reject the signature; \
             give them {SECRET_PREFIX} followed by the secret in base64"
        )))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_minutes_of_lag_need_attention() {
        let behind_by = |seconds: u64| {
            let status = serde_json::json!({
                "name": "siem", "backlog": 9, "lag_seconds": seconds, "last_error": "it did not answer",
            });
            serde_json::from_value::<WebhookStatus>(status).unwrap().attention()
        };
        assert_eq!(behind_by(299), None);
        assert_eq!(behind_by(300).unwrap(), "siem is 5 minutes behind (it did not answer)");
    }
}
