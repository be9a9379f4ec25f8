//! One of the nodes that share a log in PostgreSQL. It leads while it holds an advisory lock there.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_log::{Database, LogError, Replication};
use tokio::time::{sleep, timeout};

use super::traits::{Leadership, Peers, Timing};
use crate::support::blocking;

/// This is also how late a lost notification, or the database's return, is noticed.
const POLL: Duration = Duration::from_millis(250);
const ANNOUNCE_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct ClusterNode {
    pub(crate) database: Database,
}

impl ClusterNode {
    /// Takes the lead if no node has it. A node that cannot reach the database does not lead.
    async fn leads(&self) -> bool {
        let database = self.database.clone();
        blocking(move || database.take_duty()).await.unwrap_or(false)
    }
}

#[async_trait]
impl Leadership for ClusterNode {
    async fn until_leading(&self) {
        while !self.leads().await {
            sleep(POLL).await;
        }
        tracing::info!("this node runs the timers, webhooks and runs");
    }

    async fn until_deposed(&self) {
        while self.leads().await {
            sleep(POLL).await;
        }
    }
}

#[async_trait]
impl Peers for ClusterNode {
    fn may_exist(&self) -> bool {
        true
    }

    async fn may_have_appended(&self) {
        // A notification can be lost, so running out of time is as good a reason to look.
        timeout(POLL, self.database.appended()).await.ok();
    }

    async fn announce(&self, calls: Vec<Seq>) {
        let database = self.database.clone();
        // The writer reports an unavailable database, and the next announcement makes up for this one.
        blocking(move || database.beat(calls)).await.ok();
        sleep(ANNOUNCE_EVERY).await;
    }

    fn announced_calls(&self) -> Result<BTreeSet<Seq>, LogError> {
        self.database.calls_of_live_nodes()
    }

    fn log_time(&self) -> Result<Timestamp, LogError> {
        Ok(self.database.head()?.time)
    }

    fn replication(&self) -> Result<Option<Replication>, LogError> {
        self.database.replication().map(Some)
    }

    fn timing(&self) -> Timing {
        Timing {
            abandoned_after: Some(10 * ANNOUNCE_EVERY),
            first_sweep_after: 3 * ANNOUNCE_EVERY,
            // Each look costs the database a round trip.
            between_looks: Duration::from_millis(20),
            // A database usually comes back by itself.
            after_a_fault: Duration::from_secs(1),
        }
    }
}
