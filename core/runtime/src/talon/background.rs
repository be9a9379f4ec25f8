//! A server's work between requests, and the end of that work.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::access::service::Access;
use crate::audit::service::Audit;
use crate::calls::sandbox::awaited::AwaitedReplies;
use crate::calls::settlement::Settlements;
use crate::cluster::traits::Leadership;
use crate::health::disk::Disk;
use crate::ledger::sealing::Sealer;
use crate::people::names::Names;
use crate::policy::live::LivePolicy;
use crate::refusals::service::Refusals;
use crate::runs::schedule::Scheduler;
use crate::secrets::Secrets;
use crate::upkeep::deadlines::Deadlines;
use crate::upkeep::eraser::Eraser;
use crate::webhooks::service::Webhooks;
use crate::witnesses::service::Witnesses;

/// The parts that work with no request, and that no adapter calls.
pub(super) struct Background {
    pub(super) leadership: Arc<dyn Leadership>,
    pub(super) stopping: CancellationToken,
    pub(super) disk: Arc<Disk>,
    pub(super) refusals: Arc<Refusals>,
    pub(super) sealer: Arc<Sealer>,
    pub(super) settlements: Arc<Settlements>,
    pub(super) awaited_replies: Arc<AwaitedReplies>,
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) deadlines: Deadlines,
    pub(super) eraser: Arc<Eraser>,
    pub(super) webhooks: Arc<Webhooks>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) secrets: Arc<Secrets>,
    pub(super) names: Arc<Names>,
    pub(super) access: Arc<Access>,
    pub(super) audit: Arc<Audit>,
    pub(super) witnesses: Arc<Witnesses>,
    /// How long replaced files are spared, if they are.
    pub(super) erasure_grace: Option<Duration>,
}

impl Background {
    /// Never ends by itself.
    pub(super) async fn run(&self) {
        tokio::join!(
            self.disk.keep_watching(),
            self.refusals.keep_reporting(),
            self.settlements.keep_announcing(),
            self.awaited_replies.keep_forgetting_overdue(),
            self.secrets.keep_forgetting_replaced(),
            self.names.keep_forgetting_erased(),
            self.audit.keep_verifying(),
            self.lead_when_chosen(),
        );
    }

    async fn lead_when_chosen(&self) {
        loop {
            self.leadership.until_leading().await;
            tokio::select! {
                () = self.lead() => {}
                () = self.leadership.until_deposed() => {}
            }
        }
    }

    /// The work that only one node does at a time. All of it ends when this future is dropped.
    async fn lead(&self) {
        tokio::join!(
            self.scheduler.keep_driving(),
            self.deadlines.keep_meeting(),
            self.settlements.keep_sweeping(),
            self.eraser.keep_sweeping(),
            self.audit.keep_finishing_erasures(),
            self.witnesses.keep_asking(),
            self.webhooks.keep_publishing_checkpoints(),
            self.webhooks.keep_delivering(),
            self.access.keep_confirming_rights(),
            self.keep_erasing_replaced(),
        );
    }

    /// Erases the secrets and settings that were too new to be erased when they were replaced.
    async fn keep_erasing_replaced(&self) {
        let Some(grace) = self.erasure_grace else { return };
        loop {
            let secrets = self.secrets.erase_replaced().await;
            let settings = self.policy.erase_replaced_settings().await;
            if let Err(fault) = secrets.and(settings) {
                tracing::error!("cannot erase what was replaced: {fault}");
            }
            tokio::time::sleep(grace).await;
        }
    }
}
