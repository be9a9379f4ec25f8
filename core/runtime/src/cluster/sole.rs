//! The only process on a log of its own. It always leads, and no other can have anything open.

use std::collections::BTreeSet;
use std::future::pending;
use std::time::Duration;

use async_trait::async_trait;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_log::{LogError, Replication};

use super::traits::{Leadership, Peers, Timing};
use crate::support::now;

pub(crate) struct SoleProcess;

#[async_trait]
impl Leadership for SoleProcess {
    async fn until_leading(&self) {}

    async fn until_deposed(&self) {
        pending().await
    }
}

#[async_trait]
impl Peers for SoleProcess {
    fn may_exist(&self) -> bool {
        false
    }

    async fn may_have_appended(&self) {
        pending().await
    }

    async fn announce(&self, _calls: Vec<Seq>) {
        pending().await
    }

    fn announced_calls(&self) -> Result<BTreeSet<Seq>, LogError> {
        Ok(BTreeSet::new())
    }

    fn log_time(&self) -> Result<Timestamp, LogError> {
        Ok(now())
    }

    fn replication(&self) -> Result<Option<Replication>, LogError> {
        Ok(None)
    }

    fn timing(&self) -> Timing {
        Timing {
            abandoned_after: None,
            first_sweep_after: Duration::ZERO,
            between_looks: Duration::ZERO,
            after_a_fault: Duration::from_secs(10),
        }
    }
}
