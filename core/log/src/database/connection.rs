//! One open connection, and the way in which callers that are not async wait for it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Row, Statement};

use super::outage::Outage;
use crate::LogError;

/// How long a call may take. It is longer than the database lets a paused node hold the head.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// The database takes a connection that is silent for long for a paused node's, and frees its locks.
const PING_INTERVAL: Duration = Duration::from_millis(500);

/// The connections have a runtime of their own, so that a caller may wait for them on any thread.
pub(super) static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let built = Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("talon-database")
        .enable_all()
        .build();
    built.expect("a thread can be started")
});

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

/// Blocks this thread until the work is done, or has taken `patience`.
pub(super) fn wait_for<T: Send + 'static>(
    patience: Duration,
    work: impl Future<Output = Result<T, Outage>> + Send + 'static,
) -> Result<T, Outage> {
    let (sender, receiver) = mpsc::sync_channel(1);
    RUNTIME.spawn(async move {
        if let Ok(result) = timeout(patience, work).await {
            // This cannot fail, since the caller waits until it has a result or the sender is gone.
            sender.send(result).ok();
        }
    });
    receiver.recv().unwrap_or_else(|_timed_out| Err(Outage::silence()))
}

pub(super) struct Connection {
    pub(super) client: Client,
    /// Whether this connection holds the lock that makes its node run the timers.
    pub(super) is_on_duty: AtomicBool,
    are_pings_paused: AtomicBool,
    statements: Mutex<BTreeMap<&'static str, Statement>>,
    call_failed: Notify,
}

impl Connection {
    pub(super) fn new(client: Client) -> Self {
        Self {
            client,
            is_on_duty: AtomicBool::new(false),
            are_pings_paused: AtomicBool::new(false),
            statements: Mutex::default(),
            call_failed: Notify::new(),
        }
    }

    /// Prepares each statement once.
    pub(super) async fn prepared(&self, sql: &'static str) -> Result<Statement, Error> {
        let mut statements = self.statements.lock().await;
        if let Some(statement) = statements.get(sql) {
            return Ok(statement.clone());
        }
        let statement = self.client.prepare(sql).await?;
        statements.insert(sql, statement.clone());
        Ok(statement)
    }

    pub(super) async fn query(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        self.client.query(&self.prepared(sql).await?, parameters).await
    }

    /// Runs a statement whose rows are of no interest.
    pub(super) async fn execute(
        &self,
        sql: &'static str,
        parameters: Parameters<'_>,
    ) -> Result<(), Error> {
        self.query(sql, parameters).await?;
        Ok(())
    }

    /// Waits for the work. Any failure ends the connection, and with it any open transaction.
    pub(super) fn call<T, F>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) -> Result<T, LogError>
    where
        T: Send + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        let work = work(self.clone());
        let result = wait_for(PATIENCE, async { Ok(work.await?) });
        if result.is_err() {
            self.call_failed.notify_one();
        }
        Ok(result?)
    }

    /// Pings come from another thread, so they would keep the head locked for a writer that has
    /// stalled. They are paused while the connection holds that lock.
    pub(super) fn pause_pings(&self, are_paused: bool) {
        self.are_pings_paused.store(are_paused, Ordering::Relaxed);
    }

    /// Pings the database until a ping or a call fails, and says why the connection is over.
    pub(super) async fn keep_alive(&self) -> Outage {
        while timeout(PING_INTERVAL, self.call_failed.notified()).await.is_err() {
            if !self.are_pings_paused.load(Ordering::Relaxed)
                && let Err(outage) = self.ping().await
            {
                return outage;
            }
        }
        Outage::passing("the connection broke")
    }

    async fn ping(&self) -> Result<(), Outage> {
        Ok(timeout(PATIENCE, self.client.check_connection()).await??)
    }
}
