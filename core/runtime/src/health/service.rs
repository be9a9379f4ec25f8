//! Readiness, warnings and metrics.

use std::sync::Arc;

use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use talon_config::Problem;
use talon_domain::ids::SecretName;
use talon_log::Replication;

use super::disk::Disk;
use crate::admission::service::Admission;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::service::Ledger;
use crate::permits::rules::{AdminPermit, AuditPermit};
use crate::policy::live::LivePolicy;
use crate::policy::publisher::FileStatus;
use crate::secrets::Secrets;
use crate::support::blocking;
use crate::support::metrics::Metrics;

/// Why new work would be refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unready {
    /// The store has stopped flushing or taking writes.
    StoreStalled,
    /// The process is ending, on request or after a fault.
    Stopping,
    /// The database of a shared log does not answer.
    DatabaseUnavailable,
    /// The disk is below its reserve.
    DiskFull,
}

impl Unready {
    /// The status that a probe is given. It is stable across releases.
    pub fn code(self) -> &'static str {
        match self {
            Self::StoreStalled => "store_stalled",
            Self::Stopping => "stopping",
            Self::DatabaseUnavailable => "database_unavailable",
            Self::DiskFull => "disk_full",
        }
    }
}

/// The service for the state of this process. It changes nothing.
pub struct Health {
    ledger: Arc<Ledger>,
    policy: Arc<LivePolicy>,
    secrets: Arc<Secrets>,
    admission: Arc<Admission>,
    disk: Arc<Disk>,
    metrics: Arc<Metrics>,
}

impl Health {
    pub(crate) fn new(foundation: &Foundation, disk: Arc<Disk>) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            policy: foundation.policy.clone(),
            secrets: foundation.secrets.clone(),
            admission: foundation.admission.clone(),
            disk,
            metrics: foundation.metrics.clone(),
        }
    }

    /// Says why new work would be refused now, if it would. It answers even while the writer is stuck.
    pub async fn unready(&self) -> Option<Unready> {
        let engine = self.ledger.engine();
        let writer_answers = tokio::select! {
            biased;
            () = engine.stalled() => return Some(Unready::StoreStalled),
            reached = self.ledger.reach_head() => reached.is_ok(),
        };
        if engine.fault().is_some() {
            Some(Unready::Stopping)
        } else if !writer_answers && engine.trouble().is_some() {
            Some(Unready::DatabaseUnavailable)
        } else if !writer_answers {
            Some(Unready::Stopping)
        } else if engine.check_room().is_err() {
            Some(Unready::DiskFull)
        } else {
            None
        }
    }

    pub(crate) fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub(crate) fn disk(&self) -> &Disk {
        &self.disk
    }

    /// Waits for a fault that stops the log. The process must then end.
    pub async fn failed(&self) {
        self.ledger.engine().failed().await;
    }

    /// What is wrong with this node's files, with a warning if its disk is filling. This reads nothing.
    pub fn status(&self, _: &AuditPermit) -> FileStatus {
        let mut status = self.policy.file_status();
        status.warnings.extend(self.disk.warning());
        status
    }

    /// What needs the operator now, in whole messages.
    pub fn attention(&self, _: &AuditPermit) -> Vec<String> {
        self.attention_messages()
    }

    pub(crate) fn attention_messages(&self) -> Vec<String> {
        let mut messages = Vec::new();
        for error in self.policy.file_status().errors {
            messages.push(format!("{error} (the last good policy stays in force)"));
        }
        messages.extend(self.disk.warning().map(|warning| warning.to_string()));
        messages
    }

    /// The warnings that take a look at the database and the vault. What cannot be read is left out, so
    /// that the operator still gets the rest while the database is unavailable.
    pub async fn storage_warnings(&self, _: &AdminPermit) -> Vec<Problem> {
        let mut warnings = Vec::new();
        if let Ok(Some(replication)) = self.replication().await
            && replication.can_lose_commits()
        {
            let message = "the database has a replica and no synchronous_standby_names, so a failover can fork signed history";
            warnings.push(Problem::in_file("log.postgres_url".as_ref(), message));
        }
        for name in self.secrets.lost().await.unwrap_or_default() {
            let message = format!("the value of {name} is gone; run `talon secrets set {name}`");
            warnings.push(Problem::in_file("the vault".as_ref(), message));
        }
        warnings
    }

    pub(crate) async fn replication(&self) -> Result<Option<Replication>, Fault> {
        let peers = self.ledger.peers().clone();
        Ok(blocking(move || peers.replication()).await?)
    }

    /// The agents' and providers' keys that the policy names and the vault lacks, for the process's own
    /// messages at its start.
    pub async fn missing_secrets(&self) -> Result<Vec<SecretName>, Fault> {
        self.secrets.missing(self.policy.active()?.generation.policy()).await
    }

    /// The agents' keys in the vault that could be guessed.
    pub async fn guessable_keys(&self) -> Vec<SecretName> {
        let Ok(active) = self.policy.active() else { return Vec::new() };
        self.secrets.guessable_keys(active.generation.policy()).await
    }

    /// Adds this process's counters and gauges. This reads nothing, so it works while the log does not.
    pub fn register_metrics(&self, _: &AuditPermit, registry: &mut Registry) {
        self.metrics.register(registry);
        self.admission.register_metrics(registry);
        let engine = self.ledger.engine();
        let mut gauge =
            |name, help, value: u64| registry.register(name, help, ConstGauge::new(value));
        gauge("queue_depth", "Commands and reads that wait for the writer", engine.queued() as u64);
        gauge("disk_free_bytes", "On the data directory's disk", self.disk.free_bytes());
        gauge("log_records", "Records in the log", engine.durable_seq());
        let config_errors = self.policy.file_status().errors.len();
        gauge("config_errors", "Errors in this node's files", config_errors as u64);
    }
}
