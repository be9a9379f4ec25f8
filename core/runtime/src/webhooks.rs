//! Delivers webhooks at least once and in order, each from its own cursor on the log. Requests
//! never wait for this, so a dead receiver slows nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::Sha256;
use talon_config::Webhook;
use talon_domain::{Change, Command, Delivered, Entry, Event, Label, Notice, Seq, Topic};
use talon_engine::{Reader, State};
use tokio::task::JoinSet;

use crate::{Fault, Talon, locked, now};

const NOTICES_AT_ONCE: usize = 100;
const BACKLOG_COUNTED_MAX: usize = 10_000;
const TIMEOUT: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const RETRY_MAX: Duration = Duration::from_secs(30);
const IDLE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
pub struct WebhookStatus {
    pub name: Label,
    /// Events of its topics that it has yet to be told of, counted up to 10,000.
    pub backlog: usize,
    pub last_error: Option<String>,
}

fn pending(
    reader: &Reader,
    name: &Label,
) -> Result<impl Iterator<Item = Result<Notice, talon_engine::EngineError>> + use<>, Fault> {
    let state = reader.fold::<State>();
    let after = state.get(&Delivered::key(name))?.map_or(Seq::MAX - 1, |it| it.0);
    Ok(state.range(Notice::key(after + 1)..Notice::key(Seq::MAX)))
}

/// Ids and statuses, and never an argument or a reason: the receiver may be a chat room.
fn payload(entry: &Entry, topic: Topic, public_url: Option<String>) -> Value {
    let (tenant, agent) = entry.event.about().owner.unzip();
    let mut data = match &entry.event {
        Event::Operation(event) => {
            let intent = &event.intent;
            let groups: BTreeSet<_> = intent.groups().collect();
            let mut data = json!({
                "operation_id": intent.id,
                "operation_ref": intent.reference,
                "operation_status": event.status,
                "action": intent.action,
                "session_id": intent.session,
                "approval_id": (!groups.is_empty()).then(|| intent.approval_id()),
                "approver_groups": groups,
                "approval_status": event.change.approval_status(),
            });
            match &event.change {
                Change::ApprovalRequested { expires_at } => data["expires_at"] = json!(expires_at),
                Change::ApprovalDecided { by, .. } => data["decided_by"] = json!(by.name),
                Change::AttemptCompleted { outcome, .. } => {
                    data["outcome_code"] = json!(outcome.code)
                }
                _ => {}
            }
            data
        }
        Event::BudgetThresholdCrossed(it) => {
            json!({ "period": it.period, "threshold_pct": it.percent, "limit": it.cap, "spent": it.spent, "currency": it.currency, "denied": it.denied })
        }
        Event::CheckpointPublished { note } => json!({ "checkpoint": note }),
        _ => json!({}),
    };
    (data["tenant_id"], data["agent_id"], data["sequence"]) =
        (json!(tenant), json!(agent), json!(entry.seq));
    let page = match &entry.event {
        Event::Operation(event) => Some(format!("reviews/{}", event.intent.reference)),
        _ => agent.map(|agent| format!("agents/{agent}")),
    };
    if let Some((origin, page)) = public_url.zip(page) {
        data["url"] = json!(format!("{origin}/console/{page}"));
    }
    json!({ "type": topic, "timestamp": entry.time, "data": data })
}

/// As Standard Webhooks asks.
fn signature(secret: &str, signed: &str) -> Result<String, String> {
    let key =
        secret.strip_prefix("whsec_").map_or(Ok(secret.into()), |encoded| BASE64.decode(encoded));
    let hmac = key.ok().and_then(|key| Hmac::<Sha256>::new_from_slice(&key).ok());
    let hmac = hmac.ok_or("its secret starts with whsec_, and the rest is not base64")?;
    Ok(format!("v1,{}", BASE64.encode(hmac.chain_update(signed).finalize().into_bytes())))
}

impl Talon {
    pub(crate) async fn deliver_webhooks(self: &Arc<Self>) {
        let (mut deliverers, mut running) = (JoinSet::new(), BTreeSet::new());
        loop {
            while let Some(Ok(ended)) = deliverers.try_join_next() {
                running.remove(&ended);
            }
            for name in self.active().iter().flat_map(|active| active.settings.webhooks.keys()) {
                if running.insert(name.clone()) {
                    deliverers.spawn(self.clone().keep_delivering(name.clone()));
                }
            }
            tokio::time::sleep(IDLE).await;
        }
    }

    /// Ends when the webhook leaves the configuration.
    async fn keep_delivering(self: Arc<Self>, name: Label) -> Label {
        let mut retry = FIRST_RETRY;
        while let Some(webhook) =
            self.active().ok().and_then(|it| it.settings.webhooks.get(&name).cloned())
        {
            let mut changes = self.engine.changes();
            match self.deliver_some(&name, &webhook).await {
                Ok(found_some) => {
                    locked(&self.webhook_errors).remove(&name);
                    retry = FIRST_RETRY;
                    if !found_some {
                        tokio::time::timeout(10 * IDLE, changes.recv()).await.ok();
                    }
                }
                Err(error) => {
                    if locked(&self.webhook_errors).insert(name.clone(), error.clone()).as_ref()
                        != Some(&error)
                    {
                        tracing::warn!("webhook {name}: {error}; Talon keeps trying");
                    }
                    tokio::time::sleep(retry).await;
                    retry = RETRY_MAX.min(retry * 2);
                }
            }
        }
        name
    }

    async fn deliver_some(&self, name: &Label, webhook: &Webhook) -> Result<bool, String> {
        let wanted = async {
            let reader = self.engine.read().await?;
            let notices = pending(&reader, name)?.take(NOTICES_AT_ONCE);
            notices
                .map(|it| Ok(it.and_then(|Notice(seq, topic)| Ok((reader.entry(seq)?, topic)))?))
                .collect::<Result<Vec<_>, Fault>>()
        };
        let notices = wanted.await.map_err(|fault| fault.to_string())?;
        let (mut through, mut sent) = (None, Ok(()));
        for (entry, topic) in &notices {
            let tenant = entry.event.about().owner.map(|(tenant, _)| tenant);
            if webhook.topics.contains(topic)
                && webhook.tenant.as_ref().is_none_or(|it| Some(it) == tenant)
            {
                sent = self.send(webhook, entry, *topic).await;
            }
            if sent.is_err() {
                break;
            }
            through = Some(entry.seq);
        }
        if let Some(through) = through {
            let mark = Command::MarkDelivered { webhook: name.clone(), through };
            self.engine.submit(mark).await.map_err(|error| error.to_string())?;
        }
        sent.map(|()| through.is_some())
    }

    async fn send(&self, webhook: &Webhook, entry: &Entry, topic: Topic) -> Result<(), String> {
        let (id, second) = (format!("msg_{}_{}", entry.log, entry.seq), now().micros() / 1_000_000);
        let public_url = self.active().ok().and_then(|it| it.settings.public_url.clone());
        let (body, client) =
            (payload(entry, topic, public_url).to_string(), self.once_only.client(&webhook.url)?);
        let mut request =
            client.post(&webhook.url).timeout(TIMEOUT).header("content-type", "application/json");
        if let Some(name) = &webhook.secret {
            let secret = self.secret(name, None).await.map_err(|fault| fault.to_string())?;
            request = request.header(
                "webhook-signature",
                signature(secret.expose_secret(), &format!("{id}.{second}.{body}"))?,
            );
        }
        let response = request
            .header("webhook-id", id)
            .header("webhook-timestamp", second)
            .body(body)
            .send()
            .await;
        // The error's text would hold the URL, and a URL can hold a token.
        let status =
            response
                .map_err(|error| {
                    if error.is_timeout() { "it did not answer" } else { "it cannot be reached" }
                })?
                .status();
        if status.is_success() { Ok(()) } else { Err(format!("it answered {status}")) }
    }

    pub async fn webhook_status(&self) -> Result<Vec<WebhookStatus>, Fault> {
        let (active, reader) = (self.active()?, self.engine.read().await?);
        let status = |(name, webhook): (&Label, &Webhook)| {
            let waiting = pending(&reader, name)?.take(BACKLOG_COUNTED_MAX).flatten();
            let backlog = waiting.filter(|Notice(_, topic)| webhook.topics.contains(topic)).count();
            Ok(WebhookStatus {
                name: name.clone(),
                backlog,
                last_error: locked(&self.webhook_errors).get(name).cloned(),
            })
        };
        active.settings.webhooks.iter().map(status).collect()
    }
}
