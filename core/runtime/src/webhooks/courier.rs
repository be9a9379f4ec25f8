//! Delivers to one webhook at least once and in order, from its cursor on the log. It holds one request
//! in memory, however far behind it is, and never passes over a record that was not taken.

use std::sync::Arc;
use std::time::Duration;

use talon_config::{ExportFormat, Exporter, Webhook, WebhookKind};
use talon_domain::access::Administrator;
use talon_domain::command::Command;
use talon_domain::event::{Entry, Event, Paused};
use talon_domain::ids::{Label, Seq};
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::notices::next_due;
use super::post::{Failure, FailureKind};
use super::service::{CONFIG_POLL, Trouble, Webhooks};
use crate::support::{blocking, locked};
use crate::telemetry::batch::{Batch, BatchReader, Payload};
use crate::telemetry::otlp::Rejected;

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const BACKOFF_MAX: Duration = Duration::from_secs(30);
/// A receiver that asks for a longer wait is tried again after this.
const RETRY_AFTER_MAX: Duration = Duration::from_secs(3600);
/// A webhook with nothing to send looks again after this, even if it has heard of no change.
const IDLE: Duration = Duration::from_secs(10);
/// An exporter that has caught up lets records gather for this long. Each batch costs the log a record.
const GATHER: Duration = Duration::from_secs(1);

type Changes = broadcast::Receiver<Arc<Entry>>;

/// What follows a round that did not fail.
enum Next {
    MoreAtOnce,
    /// Nothing is to be done until a notice comes, or the webhook is resumed.
    AwaitChange,
    AwaitRecordAfter(Seq),
}

pub(super) struct Courier {
    webhooks: Arc<Webhooks>,
    name: Label,
    backoff: Duration,
    /// The size of the next batch. It is halved when one is refused, and then grows back slowly.
    batch_records: usize,
}

impl Courier {
    pub(super) fn new(webhooks: Arc<Webhooks>, name: Label) -> Self {
        Self { webhooks, name, backoff: FIRST_BACKOFF, batch_records: usize::MAX }
    }

    /// Gives the name back when the webhook has left the configuration.
    pub(super) async fn deliver_while_configured(mut self) -> Label {
        while let Some(webhook) = self.webhooks.configured(&self.name) {
            let mut changes = self.webhooks.ledger.changes();
            match self.deliver_some(&webhook).await {
                Ok(next) => self.wait_for(next, &mut changes).await,
                Err(failure) => self.recover_from(failure, &webhook, &mut changes).await,
            }
        }
        self.name.clone()
    }

    async fn deliver_some(&mut self, webhook: &Webhook) -> Result<Next, Failure> {
        if self.webhooks.ledger.row(Paused::key(&self.name)).await?.is_some() {
            return Ok(Next::AwaitChange);
        }
        let next = match &webhook.kind {
            WebhookKind::Standard | WebhookKind::Slack => self.deliver_notices(webhook).await?,
            WebhookKind::Exporter(exporter) => self.deliver_batch(webhook, exporter).await?,
        };
        self.change_trouble(|trouble| trouble.last_error = None);
        self.backoff = FIRST_BACKOFF;
        Ok(next)
    }

    /// Sends the next notices up to the first failure.
    async fn deliver_notices(&self, webhook: &Webhook) -> Result<Next, Failure> {
        let reader = self.webhooks.ledger.view().await?;
        let name = self.name.clone();
        let all_due = blocking(move || next_due(&reader, &name)).await?;
        let mut through = None;
        let mut outcome = Ok(if all_due.is_empty() { Next::AwaitChange } else { Next::MoreAtOnce });
        for due in &all_due {
            if due.is_wanted_by(webhook)
                && let Err(failure) = self.webhooks.post_notice(webhook, due).await
            {
                outcome = Err(self.naming_a_refused_record(failure, due.entry.seq));
                break;
            }
            through = Some(due.entry.seq);
        }
        self.move_cursor(through).await?;
        outcome
    }

    async fn deliver_batch(
        &mut self,
        webhook: &Webhook,
        exporter: &Exporter,
    ) -> Result<Next, Failure> {
        self.batch_records = self.batch_records.min(exporter.batch_records);
        let Batch { payload, new_cursor, next_is_after } =
            self.read_batch(webhook, exporter).await?;
        if let Some(Payload { body, records, last }) = payload {
            match self.webhooks.post_batch(webhook, exporter, body).await {
                Ok(None) => {}
                Ok(Some(rejected)) => self.note_rejected(exporter.format, rejected, last)?,
                Err(failure) if failure.kind == FailureKind::BodyRefused && records > 1 => {
                    self.batch_records = records / 2;
                    return if failure.retry_after.is_zero() {
                        Ok(Next::MoreAtOnce)
                    } else {
                        Err(failure)
                    };
                }
                Err(failure) => return Err(self.naming_a_refused_record(failure, last)),
            }
            self.batch_records += self.batch_records.div_ceil(8);
        }
        self.move_cursor(new_cursor).await?;
        Ok(next_is_after.map_or(Next::MoreAtOnce, Next::AwaitRecordAfter))
    }

    async fn read_batch(&self, webhook: &Webhook, exporter: &Exporter) -> Result<Batch, Failure> {
        let Some(describe) = self.webhooks.describe_evidence.get() else {
            return Err(Failure::passing("this program has not said how to describe evidence"));
        };
        let batch_reader = BatchReader {
            reader: self.webhooks.ledger.view().await?,
            generation: self.webhooks.policy.active()?.generation.clone(),
            describe: *describe,
            name: self.name.clone(),
            webhook: webhook.clone(),
            records_max: self.batch_records,
        };
        let format = exporter.format;
        Ok(blocking(move || batch_reader.read(format)).await?)
    }

    /// OTLP does not say which records were rejected, and forbids sending them again unasked. Spans are
    /// therefore counted and given up, while evidence waits for the operator.
    fn note_rejected(
        &self,
        format: ExportFormat,
        Rejected { count, reason }: Rejected,
        last: Seq,
    ) -> Result<(), Failure> {
        let name = &self.name;
        let message =
            format!("it rejected {count} of a batch that ends at record {last}: {reason:?}");
        if format != ExportFormat::OtlpTraces {
            let message = format!(
                "{message}; `talon webhooks skip {name} --through {last}` gives the batch up"
            );
            return Err(Failure::new(FailureKind::NeedsOperator, message));
        }
        tracing::warn!("webhook {name}: {message}");
        self.change_trouble(|trouble| {
            trouble.rejected_spans = trouble.rejected_spans.saturating_add(count);
        });
        Ok(())
    }

    fn naming_a_refused_record(&self, mut failure: Failure, record: Seq) -> Failure {
        if failure.kind == FailureKind::BodyRefused {
            let skip = format!("talon webhooks skip {} --through {record}", self.name);
            failure.message += &format!(" to record {record}, which `{skip}` would give up");
        }
        failure
    }

    async fn move_cursor(&self, through: Option<Seq>) -> Result<(), Failure> {
        if let Some(through) = through {
            let mark = Command::MarkDelivered { webhook: self.name.clone(), through };
            self.webhooks.ledger.submit(mark).await?;
        }
        Ok(())
    }

    /// Whether a change comes or the time runs out, the log is read again.
    async fn wait_for(&self, next: Next, changes: &mut Changes) {
        match next {
            Next::MoreAtOnce => {}
            Next::AwaitChange => {
                timeout(IDLE, changes.recv()).await.ok();
            }
            Next::AwaitRecordAfter(seq) => {
                timeout(IDLE, self.webhooks.ledger.engine().grown_past(seq)).await.ok();
                sleep(GATHER).await;
            }
        }
    }

    async fn recover_from(&mut self, failure: Failure, webhook: &Webhook, changes: &mut Changes) {
        let Failure { kind, message, retry_after } = failure;
        let name = &self.name;
        let earlier = self.change_trouble(|trouble| trouble.last_error.replace(message.clone()));
        if kind == FailureKind::NeedsOperator {
            let pause = Command::SwitchWebhook { webhook: name.clone(), paused: true };
            // If the pause cannot be recorded, the next try meets the same answer.
            if self.webhooks.ledger.submit_by(Administrator::Talon, pause).await.is_ok() {
                let resume = format!("talon webhooks resume {name}");
                tracing::warn!("webhook {name}: {message}; it is paused until `{resume}`");
                return;
            }
        }
        if earlier.as_ref() != Some(&message) {
            tracing::warn!("webhook {name}: {message}; Talon keeps trying");
        }
        self.back_off(retry_after.clamp(self.backoff, RETRY_AFTER_MAX), webhook, changes).await;
        self.backoff = BACKOFF_MAX.min(self.backoff * 2);
    }

    /// The wait ends early if the operator changes, pauses or resumes the webhook.
    async fn back_off(&self, wait: Duration, webhook: &Webhook, changes: &mut Changes) {
        let until = Instant::now() + wait;
        while Instant::now() < until
            && self.webhooks.configured(&self.name).as_ref() == Some(webhook)
        {
            let next_look = until.min(Instant::now() + CONFIG_POLL);
            tokio::select! {
                () = sleep_until(next_look) => {}
                Ok(entry) = changes.recv() => {
                    if self.is_switched_by(&entry) {
                        return;
                    }
                }
            }
        }
    }

    fn is_switched_by(&self, entry: &Entry) -> bool {
        matches!(&entry.event, Event::WebhookSwitched { name, .. } if *name == self.name)
    }

    fn change_trouble<T>(&self, change: impl FnOnce(&mut Trouble) -> T) -> T {
        change(locked(&self.webhooks.troubles).entry(self.name.clone()).or_default())
    }
}

impl Drop for Courier {
    /// A node that no longer delivers must not go on showing an old error.
    fn drop(&mut self) {
        locked(&self.webhooks.troubles).remove(&self.name);
    }
}
