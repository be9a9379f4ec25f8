//! What nodes know of each other. None of it is needed for a decision to be right.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use talon_domain::ids::Seq;

use super::Database;
use crate::LogError;

const TAKE_DUTY: &str = "SELECT pg_try_advisory_lock('talon_head'::regclass::int8)";
/// Each beat also removes the rows of nodes that are long gone.
const BEAT: &str = "WITH gone AS (DELETE FROM talon_nodes WHERE node IN
        (SELECT node FROM talon_nodes WHERE seen < now() - interval '1 hour' AND node <> $1
            FOR UPDATE SKIP LOCKED))
    INSERT INTO talon_nodes VALUES ($1, now(), $2)
        ON CONFLICT (node) DO UPDATE SET seen = now(), calls = $2";
const LIVE_CALLS: &str = "SELECT calls FROM talon_nodes WHERE seen > now() - interval '10 seconds'";
const REPLICATION: &str = "SELECT current_setting('synchronous_standby_names') <> '',
    EXISTS (SELECT FROM pg_stat_replication)";

/// How the database copies its commits to its replicas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replication {
    /// No replica is connected.
    None,
    /// A commit returns before a replica has it.
    Asynchronous,
    /// A commit waits for a replica.
    Synchronous,
}

impl Replication {
    /// Whether a failover can lose records that nodes have answered and signed.
    pub fn can_lose_commits(self) -> bool {
        match self {
            Self::Asynchronous => true,
            Self::None | Self::Synchronous => false,
        }
    }
}

impl Database {
    /// Takes the duty of running the timers if no other node has it, and says whether this node has
    /// it. The duty ends with the connection: at once for a dead node, and after 5 s for a silent one.
    pub fn take_duty(&self) -> Result<bool, LogError> {
        self.call(|connection| async move {
            if connection.is_on_duty.load(Ordering::Relaxed) {
                return Ok(true);
            }
            let rows = connection.query(TAKE_DUTY, &[]).await?;
            let is_taken = rows.first().is_some_and(|row| row.get(0));
            connection.is_on_duty.store(is_taken, Ordering::Relaxed);
            Ok(is_taken)
        })
    }

    /// Says that this node lives, and that it will settle these calls itself.
    pub fn beat(&self, calls: Vec<Seq>) -> Result<(), LogError> {
        let node = self.0.node.clone();
        let calls: Vec<i64> = calls.into_iter().map(u64::cast_signed).collect();
        self.call(|connection| async move { connection.execute(BEAT, &[&node, &calls]).await })
    }

    /// The calls in the latest [`beat`](Self::beat) of each node that has had one in the last 10 s.
    pub fn calls_of_live_nodes(&self) -> Result<BTreeSet<Seq>, LogError> {
        self.call(|connection| async move {
            let mut calls = BTreeSet::new();
            for node in connection.query(LIVE_CALLS, &[]).await? {
                let calls_of_node: Vec<i64> = node.try_get(0)?;
                calls.extend(calls_of_node.into_iter().map(i64::cast_unsigned));
            }
            Ok(calls)
        })
    }

    /// Asks the database how it is replicated at this moment.
    pub fn replication(&self) -> Result<Replication, LogError> {
        let rows =
            self.call(|connection| async move { connection.query(REPLICATION, &[]).await })?;
        let waits_for_a_replica = rows.first().is_some_and(|row| row.get(0));
        let has_a_replica = rows.first().is_some_and(|row| row.get(1));
        if waits_for_a_replica {
            Ok(Replication::Synchronous)
        } else if has_a_replica {
            Ok(Replication::Asynchronous)
        } else {
            Ok(Replication::None)
        }
    }
}
