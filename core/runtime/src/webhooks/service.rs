//! Delivers webhooks at least once and in order, each from its own cursor on the log. Requests
//! never wait for this, so a dead receiver slows nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use talon_config::Webhook;
use talon_domain::command::Command;
use talon_domain::event::{Delivered, Entry, Notice, Topic};
use talon_domain::ids::{Label, Seq};
use talon_engine::{EngineError, Reader, State};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::message::{payload, signature};
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::permits::rules::AdminPermit;
use crate::policy::live::LivePolicy;
use crate::secrets::Secrets;
use crate::support::{locked, now};

const NOTICES_AT_ONCE: usize = 100;
const BACKLOG_COUNTED_MAX: usize = 10_000;
const SEND_TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(30);
/// A new webhook in the configuration is noticed within this.
const CONFIG_POLL: Duration = Duration::from_secs(1);
/// A webhook with nothing to send looks again after this, even if it has heard of no change.
const IDLE: Duration = Duration::from_secs(10);
/// The writer publishes at most one checkpoint a day, however often it is offered one.
const CHECKPOINT_POLL: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WebhookStatus {
    pub name: Label,
    /// Events of its topics that it has yet to be told of, counted up to 10,000.
    pub backlog: usize,
    pub last_error: Option<String>,
}

/// An event that some webhook may want.
struct DueNotice {
    entry: Entry,
    topic: Topic,
}

/// The service for webhooks.
pub struct Webhooks {
    ledger: Arc<Ledger>,
    policy: Arc<LivePolicy>,
    secrets: Arc<Secrets>,
    last_errors: Mutex<BTreeMap<Label, String>>,
}

impl Webhooks {
    pub(crate) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            secrets: foundation.secrets.clone(),
            last_errors: Mutex::default(),
        }
    }

    /// How far each configured webhook has got. Only the node that delivers them knows their errors.
    pub async fn status(&self, _: &AdminPermit) -> Result<Vec<WebhookStatus>, Fault> {
        self.status_of_all().await
    }

    pub(crate) async fn status_of_all(&self) -> Result<Vec<WebhookStatus>, Fault> {
        let active = self.policy.active()?;
        let reader = self.ledger.view().await?;
        let mut statuses = Vec::new();
        for (name, webhook) in &active.settings.webhooks {
            let notices = undelivered(&reader, name)?.take(BACKLOG_COUNTED_MAX).flatten();
            let backlog = notices.filter(|Notice(_, topic)| webhook.topics.contains(topic)).count();
            let last_error = locked(&self.last_errors).get(name).cloned();
            statuses.push(WebhookStatus { name: name.clone(), backlog, last_error });
        }
        Ok(statuses)
    }

    /// Gives each configured webhook a task. They all end when this future is dropped.
    pub(crate) async fn keep_delivering(self: &Arc<Self>) {
        let mut tasks = JoinSet::new();
        let mut with_a_task = BTreeSet::new();
        loop {
            while let Some(Ok(ended)) = tasks.try_join_next() {
                with_a_task.remove(&ended);
            }
            if let Ok(active) = self.policy.active() {
                for name in active.settings.webhooks.keys() {
                    if with_a_task.insert(name.clone()) {
                        tasks.spawn(self.clone().deliver_while_configured(name.clone()));
                    }
                }
            }
            sleep(CONFIG_POLL).await;
        }
    }

    /// Gives the name back when the webhook has left the configuration.
    async fn deliver_while_configured(self: Arc<Self>, name: Label) -> Label {
        let mut retry_after = FIRST_RETRY;
        while let Some(webhook) = self.configured(&name) {
            let mut changes = self.ledger.changes();
            match self.deliver_some(&name, &webhook).await {
                Ok(has_advanced) => {
                    locked(&self.last_errors).remove(&name);
                    retry_after = FIRST_RETRY;
                    if !has_advanced {
                        // Whether a change came or the time ran out, the log is read again.
                        timeout(IDLE, changes.recv()).await.ok();
                    }
                }
                Err(error) => {
                    let earlier = locked(&self.last_errors).insert(name.clone(), error.clone());
                    if earlier.as_ref() != Some(&error) {
                        tracing::warn!("webhook {name}: {error}; Talon keeps trying");
                    }
                    sleep(retry_after).await;
                    retry_after = RETRY_MAX.min(retry_after * 2);
                }
            }
        }
        name
    }

    fn configured(&self, name: &Label) -> Option<Webhook> {
        self.policy.active().ok()?.settings.webhooks.get(name).cloned()
    }

    /// Sends the next events up to the first failure, and says whether the cursor has advanced.
    async fn deliver_some(&self, name: &Label, webhook: &Webhook) -> Result<bool, String> {
        let all_due = self.next_due(name).await.map_err(|fault| fault.to_string())?;
        let mut through = None;
        let mut failure = None;
        for due in &all_due {
            if wants(webhook, due)
                && let Err(error) = self.send(webhook, due).await
            {
                failure = Some(error);
                break;
            }
            through = Some(due.entry.seq);
        }
        if let Some(through) = through {
            let mark = Command::MarkDelivered { webhook: name.clone(), through };
            self.ledger.submit(mark).await.map_err(|error| error.to_string())?;
        }
        match failure {
            Some(error) => Err(error),
            None => Ok(through.is_some()),
        }
    }

    async fn next_due(&self, name: &Label) -> Result<Vec<DueNotice>, EngineError> {
        let reader = self.ledger.view().await?;
        let mut due = Vec::new();
        for notice in undelivered(&reader, name)?.take(NOTICES_AT_ONCE) {
            let Notice(seq, topic) = notice?;
            due.push(DueNotice { entry: reader.entry(seq)?, topic });
        }
        Ok(due)
    }

    async fn send(
        &self,
        webhook: &Webhook,
        DueNotice { entry, topic }: &DueNotice,
    ) -> Result<(), String> {
        let id = format!("msg_{}_{}", entry.log, entry.seq);
        let second = now().micros() / 1_000_000;
        let active = self.policy.active().map_err(|fault| fault.to_string())?;
        let body = payload(entry, *topic, active.settings.public_url.as_deref()).to_string();
        let unreachable = |error| format!("it cannot be reached: {error}");
        let client = active.egress.once_only_client(&webhook.url).map_err(unreachable)?;
        let mut request = client.http.post(&webhook.url);
        request = request.timeout(SEND_TIMEOUT).header("content-type", "application/json");
        if let Some(name) = &webhook.secret {
            let secret =
                self.secrets.value_for(name, None).await.map_err(|fault| fault.to_string())?;
            let signed = format!("{id}.{second}.{body}");
            request =
                request.header("webhook-signature", signature(secret.expose_secret(), &signed)?);
        }
        request = request.header("webhook-id", id).header("webhook-timestamp", second);
        // The error's own text would hold the URL, and a URL can hold a token.
        match request.body(body).send().await {
            Ok(response) if response.status().is_success() => Ok(()),
            Ok(response) => Err(format!("it answered {}", response.status())),
            Err(error) if error.is_connect() => Err(unreachable(client.explain(&error))),
            Err(error) if error.is_timeout() => Err("it did not answer".into()),
            Err(_) => Err("it closed the connection without an answer".into()),
        }
    }

    /// Logs a daily checkpoint for as long as a webhook wants those.
    pub(crate) async fn keep_publishing_checkpoints(&self) {
        loop {
            let is_wanted = self.policy.active().is_ok_and(|active| {
                let mut webhooks = active.settings.webhooks.values();
                webhooks.any(|webhook| webhook.topics.contains(&Topic::Checkpoint))
            });
            if is_wanted {
                let engine = self.ledger.engine();
                let note = engine.durable_head().checkpoint(&engine.signer());
                // If this fails, the next round offers a newer one.
                self.ledger.submit(Command::PublishCheckpoint(note)).await.ok();
            }
            sleep(CHECKPOINT_POLL).await;
        }
    }
}

/// The notices after a webhook's cursor. One that the log does not know yet has none.
fn undelivered(
    reader: &Reader,
    name: &Label,
) -> Result<impl Iterator<Item = Result<Notice, EngineError>> + use<>, EngineError> {
    let state = reader.fold::<State>();
    let first = match state.get(&Delivered::key(name))? {
        Some(Delivered(through)) => through + 1,
        None => Seq::MAX,
    };
    Ok(state.range(Notice::key(first)..Notice::key(Seq::MAX)))
}

fn wants(webhook: &Webhook, due: &DueNotice) -> bool {
    let tenant = due.entry.event.about().owner.map(|(tenant, _)| tenant);
    webhook.topics.contains(&due.topic)
        && webhook.tenant.as_ref().is_none_or(|only| Some(only) == tenant)
}
