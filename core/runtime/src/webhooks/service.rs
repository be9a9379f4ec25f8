//! Keeps a courier running for each webhook, and carries out the operator's commands on them. Requests
//! never wait for this, so a dead receiver slows nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use talon_config::Webhook;
use talon_domain::command::Command;
use talon_domain::event::Topic;
use talon_domain::ids::{Label, Seq};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::courier::Courier;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::{CommandEffect, Ledger};
use crate::permits::rules::AdminPermit;
use crate::policy::live::LivePolicy;
use crate::secrets::Secrets;
use crate::telemetry::batch::DescribeEvidence;

/// A new or changed webhook in the configuration is noticed within this.
pub(super) const CONFIG_POLL: Duration = Duration::from_secs(1);
/// The writer publishes at most one checkpoint a day, however often it is offered one.
const CHECKPOINT_POLL: Duration = Duration::from_secs(60);

/// What only the node that delivers a webhook knows of it.
#[derive(Clone, Default)]
pub(super) struct Trouble {
    pub(super) last_error: Option<String>,
    pub(super) rejected_spans: u64,
}

/// The service for webhooks and exporters.
pub struct Webhooks {
    pub(super) ledger: Arc<Ledger>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) describe_evidence: OnceLock<DescribeEvidence>,
    pub(super) troubles: Mutex<BTreeMap<Label, Trouble>>,
}

impl Webhooks {
    pub(crate) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            secrets: foundation.secrets.clone(),
            describe_evidence: OnceLock::new(),
            troubles: Mutex::default(),
        }
    }

    /// Says how an entry becomes evidence, which the projections know and this crate does not. Until a
    /// server has called this, its exporters send nothing and keep their cursors.
    pub fn describe_evidence_with(&self, describe: DescribeEvidence) {
        self.describe_evidence.get_or_init(|| describe);
    }

    /// Pauses or resumes a webhook, on every node. Its cursor stays where it is.
    pub async fn switch(
        &self,
        permit: &AdminPermit,
        name: Label,
        paused: bool,
    ) -> Result<CommandEffect, Fault> {
        self.check_is_configured(&name).await?;
        let command = Command::SwitchWebhook { webhook: name, paused };
        Ok(self.ledger.submit_by(permit.administrator(), command).await?)
    }

    /// Moves a webhook's cursor forward, so that it is never sent the records up to `through`.
    pub async fn skip(&self, permit: &AdminPermit, name: Label, through: Seq) -> Result<(), Fault> {
        self.check_is_configured(&name).await?;
        let last = self.ledger.engine().durable_seq();
        if through > last {
            return Err(Fault::invalid_request(format!("the log ends at record {last}")));
        }
        let command = Command::SkipDeliveries { webhook: name, through };
        self.ledger.submit_by(permit.administrator(), command).await?;
        Ok(())
    }

    async fn check_is_configured(&self, name: &Label) -> Result<(), Fault> {
        self.policy.catch_up().await;
        if self.configured(name).is_none() {
            let message =
                format!("no webhook or exporter is named {name}; see `talon webhooks list`");
            return Err(Fault::Unacceptable { code: "webhook_not_found", message });
        }
        Ok(())
    }

    pub(super) fn configured(&self, name: &Label) -> Option<Webhook> {
        self.policy.active().ok()?.settings.webhooks.get(name).cloned()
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
                        let courier = Courier::new(self.clone(), name.clone());
                        tasks.spawn(courier.deliver_while_configured());
                    }
                }
            }
            sleep(CONFIG_POLL).await;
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
