//! What nodes know of each other. None of it is needed for a decision to be right.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use talon_domain::Seq;

use super::Database;
use crate::LogError;

const BEAT: &str = "WITH gone AS (DELETE FROM talon_nodes WHERE node IN
        (SELECT node FROM talon_nodes WHERE seen < now() - interval '1 hour' AND node <> $1 FOR UPDATE SKIP LOCKED))
    INSERT INTO talon_nodes VALUES ($1, now(), $2) ON CONFLICT (node) DO UPDATE SET seen = now(), calls = $2";
const LIVE: &str = "SELECT calls FROM talon_nodes WHERE seen > now() - interval '10 seconds'";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replication {
    None,
    /// A failover can lose records that were answered and signed.
    Asynchronous,
    Synchronous,
}

impl Database {
    /// Whether this node runs the timers, which it does if no other does. The database ends that
    /// with its session, so at once for a dead node and after 5 s for a silent one.
    pub fn take_duty(&self) -> Result<bool, LogError> {
        self.0.other.session()?.call(|it| async move {
            if !it.is_on_duty.load(Ordering::Relaxed) {
                let taken = it
                    .query("SELECT pg_try_advisory_lock('talon_head'::regclass::int8)", &[])
                    .await?;
                it.is_on_duty.store(taken.first().is_some_and(|row| row.get(0)), Ordering::Relaxed);
            }
            Ok(it.is_on_duty.load(Ordering::Relaxed))
        })
    }

    /// Says that this node lives, and that it will settle these calls itself.
    pub fn beat(&self, calls: Vec<Seq>) -> Result<(), LogError> {
        let (node, calls) =
            (self.0.node.clone(), calls.into_iter().map(u64::cast_signed).collect::<Vec<_>>());
        self.0
            .other
            .session()?
            .call(|it| async move { it.query(BEAT, &[&node, &calls]).await.map(drop) })
    }

    pub fn calls_of_live_nodes(&self) -> Result<BTreeSet<Seq>, LogError> {
        let nodes = self.0.other.session()?.call(|it| async move {
            it.query(LIVE, &[])
                .await?
                .iter()
                .map(|row| row.try_get(0))
                .collect::<Result<Vec<Vec<i64>>, _>>()
        })?;
        Ok(nodes.into_iter().flatten().map(i64::cast_unsigned).collect())
    }

    pub fn replication(&self) -> Result<Replication, LogError> {
        const ASK: &str = "SELECT current_setting('synchronous_standby_names') <> '', EXISTS (SELECT FROM pg_stat_replication)";
        let rows = self.0.other.session()?.call(|it| async move { it.query(ASK, &[]).await })?;
        Ok(match rows.first().map(|row| (row.get(0), row.get(1))) {
            Some((true, _)) => Replication::Synchronous,
            Some((_, true)) => Replication::Asynchronous,
            _ => Replication::None,
        })
    }
}
