//! The services of an open installation, and its end.

use std::sync::Arc;

use super::background::Background;
use crate::access::service::Access;
use crate::actions::service::Actions;
use crate::admission::service::Admission;
use crate::audit::service::Audit;
use crate::calls::service::Calls;
use crate::error::Fault;
use crate::health::service::Health;
use crate::interception::Interceptions;
use crate::ledger::service::Ledger;
use crate::policy::service::Policies;
use crate::runs::service::Runs;
use crate::secrets::Secrets;
use crate::support::blocking;
use crate::views::Views;
use crate::webhooks::service::Webhooks;

/// An open installation. It holds the services and does none of their work, and no service holds it.
pub struct Talon {
    pub(super) access: Arc<Access>,
    pub(super) admission: Arc<Admission>,
    pub(super) calls: Arc<Calls>,
    pub(super) actions: Arc<Actions>,
    pub(super) interceptions: Interceptions,
    pub(super) runs: Runs,
    pub(super) policy: Policies,
    pub(super) secrets: Arc<Secrets>,
    pub(super) audit: Arc<Audit>,
    pub(super) views: Views,
    pub(super) health: Health,
    pub(super) background: Background,
    pub(crate) ledger: Arc<Ledger>,
}

impl Talon {
    /// Identifies callers, and keeps people's credentials.
    pub fn access(&self) -> &Access {
        &self.access
    }

    /// Hands out each caller's share of this process.
    pub fn admission(&self) -> &Admission {
        &self.admission
    }

    /// Decides, sends and settles model calls.
    pub fn calls(&self) -> &Arc<Calls> {
        &self.calls
    }

    /// Establishes, reviews and attempts operations.
    pub fn actions(&self) -> &Arc<Actions> {
        &self.actions
    }

    /// Rules on the calls to OpenShell's gateway.
    pub fn interceptions(&self) -> &Interceptions {
        &self.interceptions
    }

    /// Starts and cancels native runs.
    pub fn runs(&self) -> &Runs {
        &self.runs
    }

    /// Has the policy in force, and changes it.
    pub fn policy(&self) -> &Policies {
        &self.policy
    }

    /// Keeps the vault.
    pub fn secrets(&self) -> &Arc<Secrets> {
        &self.secrets
    }

    /// Proves, copies and erases from the log, and rotates its keys.
    pub fn audit(&self) -> &Arc<Audit> {
        &self.audit
    }

    /// Delivers webhooks.
    pub fn webhooks(&self) -> &Webhooks {
        &self.background.webhooks
    }

    /// Reads the log and its folds.
    pub fn views(&self) -> &Views {
        &self.views
    }

    /// Says whether this process can work.
    pub fn health(&self) -> &Health {
        &self.health
    }

    /// Does a server's work between requests. It never ends by itself, and stops when it is dropped.
    pub async fn run_timers(self: &Arc<Self>) {
        tokio::join!(
            self.policy.keep_current(),
            self.access.keep_refreshing_gateway_keys(),
            self.actions.keep_ending_finished_sessions(),
            self.background.run(),
        );
    }

    /// Ends the model calls that are still open. Each is settled, and its caller gets an error.
    pub fn interrupt_calls(&self) {
        self.background.stopping.cancel();
    }

    /// Waits for the outcomes of attempts in flight, and closes the log. It fails if the engine had stopped
    /// on a fault.
    pub async fn close(self: Arc<Self>) -> Result<(), Fault> {
        self.interrupt_calls();
        tokio::select! {
            () = self.finish_open_work() => {}
            () = self.health.failed() => {}
        }
        self.background.refusals.report().await;
        Ok(blocking(move || self.ledger.engine().stop()).await?)
    }

    async fn finish_open_work(&self) {
        let Background { settlements, scheduler, sealer, .. } = &self.background;
        tokio::join!(self.actions.finish(), settlements.finish(), scheduler.finish());
        sealer.finish().await;
    }
}
