//! What a node of a shared log does besides: it follows the others, says that it lives, and runs
//! the timers if no other does. None of this decides anything.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::Event;
use talon_domain::Timestamp;
use talon_engine::Shared;
use talon_log::{Database, LogError, Replication};
use tokio::time::{sleep, timeout};

use crate::keyring::Keyring;
use crate::keys::OperatorKey;
use crate::now;
use crate::sealed::UNNAMED_YET;
use crate::{DataDir, Fault, Mode, Talon, blocking, locked};

/// Also how late a lost notification, or the database's return, is noticed.
const POLL: Duration = Duration::from_millis(250);
const BEAT: Duration = Duration::from_secs(1);

pub(crate) fn shared(
    dir: &DataDir,
    (operator_key, keyring): (Arc<Mutex<OperatorKey>>, Arc<Keyring>),
    mode: Mode,
) -> Option<Shared> {
    let (database, dir) = (dir.database.clone()?, dir.clone());
    let keys = move |log| {
        let chain = keyring.refresh().and_then(|_| locked(&operator_key).clone().chain_in(&dir));
        if chain.is_ok() && mode != Mode::Read {
            dir.copy_keys_to(&dir.spare_keys())?;
        }
        chain.map(|it| (it, keyring.signer(log))).map_err(|fault| match fault {
            Fault::Log(away @ LogError::Away { .. }) => away,
            _ => LogError::Database("another node has replaced the signing key or the secrets key; start this one with the new keys".into()),
        })
    };
    Some(Shared { database, keys: Box::new(keys), takes_part: mode != Mode::Read })
}

impl Talon {
    pub(crate) fn is_shared(&self) -> bool {
        self.dir.database.is_some()
    }

    /// Makes the policy here that of the shared head. A failure shows in whatever is tried next.
    pub async fn catch_up(&self) {
        if self.is_shared() && self.engine.peek(|_| ()).await.is_ok() {
            Box::pin(self.reloaded()).await;
        }
    }

    /// By the clock that the writer decides by. It may wait for the database.
    pub(crate) fn log_time(&self) -> Result<Timestamp, LogError> {
        self.dir.database.as_ref().map_or_else(|| Ok(now()), |it| Ok(it.head()?.time))
    }

    /// `None` for a log of its own.
    pub async fn replication(&self) -> Result<Option<Replication>, Fault> {
        let database = self.dir.database.clone();
        Ok(blocking(move || database.map(|it| it.replication()).transpose()).await?)
    }

    pub(crate) async fn take_part(self: &Arc<Self>) {
        let Some(database) = &self.dir.database else { return self.do_duties().await };
        tokio::join!(
            self.follow(database),
            self.beat(database),
            self.share_duties(database),
            self.forget_secrets()
        );
    }

    async fn follow(&self, database: &Database) {
        loop {
            timeout(POLL, database.appended()).await.ok();
            self.catch_up().await;
        }
    }

    async fn beat(&self, database: &Database) {
        loop {
            let (database, held) = (database.clone(), self.calls.held());
            blocking(move || database.beat(held)).await.ok();
            sleep(BEAT).await;
        }
    }

    /// Two nodes may both believe that they have them for a moment, which repeats nothing but a
    /// webhook or a run's model call.
    async fn share_duties(self: &Arc<Self>, database: &Database) {
        let until_duty_is = async |wanted| loop {
            let database = database.clone();
            if blocking(move || database.take_duty()).await.unwrap_or(false) == wanted {
                break;
            }
            sleep(POLL).await;
        };
        loop {
            until_duty_is(true).await;
            tracing::info!("this node runs the timers, webhooks and runs");
            tokio::select! { _ = async { tokio::join!(self.do_duties(), self.keep_erasing_replaced()) } => {}, () = until_duty_is(false) => {} }
        }
    }

    /// A key that another node has erased leaves this one's memory too.
    async fn forget_secrets(&self) {
        let mut changes = self.engine.changes();
        loop {
            if changes.recv().await.map_or(true, |it| {
                matches!(it.event, Event::SecretSet(_) | Event::SecretDeleted { .. })
            }) {
                self.calls.provider_keys.clear();
            }
        }
    }

    /// The secrets and settings that were too new to be erased when they were replaced.
    async fn keep_erasing_replaced(&self) {
        loop {
            self.erase_replaced()
                .await
                .inspect_err(|fault| tracing::error!("cannot erase what was replaced: {fault}"))
                .ok();
            sleep(UNNAMED_YET).await;
        }
    }

    async fn erase_replaced(&self) -> Result<(), Fault> {
        let vault = self.vault.lock().await;
        self.erase_secrets(vault.clone(), None).await?;
        drop(vault);
        let (_files, shelf, kept) = (
            self.files.lock().await,
            self.sealed_settings.clone(),
            self.engine.generation().map(|it| it.settings()),
        );
        Ok(blocking(move || shelf.keep_only(|id| Some(id) == kept)).await?)
    }
}
