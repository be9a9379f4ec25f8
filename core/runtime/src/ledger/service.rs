//! Reads the state, and submits the commands whose only result is whether they changed anything.

use std::sync::Arc;

use talon_domain::access::Administrator;
use talon_domain::command::Command;
use talon_domain::event::Entry;
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{
    Committed, Engine, EngineError, FoldView, Reader, RowCache, State, SubmitError,
};
use tokio::sync::broadcast;

use crate::admission::pool::Resource;
use crate::admission::share::Share;
use crate::admission::turns::Work;
use crate::cluster::traits::Peers;
use crate::error::Fault;
use crate::storage::data_dir::Lock;
use crate::storage::snapshot::Snapshot;
use crate::support::blocking;
use crate::support::call_metrics::CallMetrics;
use crate::support::metrics::Metrics;

/// Whether a command that was carried out had anything left to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CommandEffect {
    /// Its events are on disk.
    Recorded,
    /// It was so already, and the log has not grown.
    AlreadySo,
}

impl CommandEffect {
    pub(super) fn of(entries: &Committed) -> Self {
        if entries.is_empty() { Self::AlreadySo } else { Self::Recorded }
    }

    /// Whether the command changed anything.
    pub fn is_recorded(self) -> bool {
        self == Self::Recorded
    }
}

/// What keeps the engine's store from being used by another process, or removed.
pub(crate) enum StoreGuard {
    Locked { _lock: Lock },
    PrivateCopy { _snapshot: Box<Snapshot> },
}

pub(crate) struct Ledger {
    engine: Engine,
    peers: Arc<dyn Peers>,
    pub(super) call_metrics: Arc<CallMetrics>,
    /// It comes after the engine, so that it outlives it.
    _guard: StoreGuard,
}

impl Ledger {
    pub(crate) fn new(
        engine: Engine,
        peers: Arc<dyn Peers>,
        guard: StoreGuard,
        metrics: &Metrics,
    ) -> Self {
        Self { engine, peers, call_metrics: metrics.calls.clone(), _guard: guard }
    }

    /// The engine, for its head, its health and its keys. Commands go through the ledger's own methods.
    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    pub(crate) fn peers(&self) -> &Arc<dyn Peers> {
        &self.peers
    }

    /// The time by which the writer decides.
    pub(crate) async fn time(&self) -> Result<Timestamp, Fault> {
        let peers = self.peers.clone();
        Ok(blocking(move || peers.log_time()).await?)
    }

    /// The same for a party's request. Asking a database takes a thread, and so one of the party's turns.
    pub(super) async fn time_for(&self, share: &Share) -> Result<Timestamp, Fault> {
        if !self.peers.may_exist() {
            return Ok(self.peers.log_time()?);
        }
        let peers = self.peers.clone();
        Ok(share.in_turn(Work::Storage, move || peers.log_time()).await??)
    }

    /// Every later entry but those of model calls, once it is durable.
    pub(crate) fn changes(&self) -> broadcast::Receiver<Arc<Entry>> {
        self.engine.changes()
    }

    /// Returns once this node has every record that any node has answered for. So do all the reads below.
    pub(crate) async fn reach_head(&self) -> Result<(), EngineError> {
        self.look_up(|_| ()).await
    }

    pub(crate) async fn row<R: Row>(&self, key: Key<R>) -> Result<Option<R>, EngineError> {
        self.look_up(move |state| state.get(&key)).await
    }

    /// Looks up a few rows of the state. This takes the writer's time, so a scan uses `query` instead.
    pub(crate) async fn look_up<T: Send + 'static>(
        &self,
        look: impl FnOnce(&mut RowCache) -> T + Send + 'static,
    ) -> Result<T, EngineError> {
        self.engine.peek(look).await
    }

    /// The log and all its folds at one moment.
    pub(crate) async fn view(&self) -> Result<Reader, EngineError> {
        self.engine.read().await
    }

    /// Runs a query of the state on a thread of its own.
    pub(crate) async fn query<T: Send + 'static>(
        &self,
        query: impl FnOnce(FoldView<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let view = self.view().await?;
        blocking(move || query(view.fold::<State>())).await
    }

    /// Submits a command that counts against no share.
    pub(crate) async fn submit(&self, command: Command) -> Result<CommandEffect, SubmitError> {
        Ok(CommandEffect::of(&self.engine.submit(command).await?))
    }

    /// The same for an administrative command, whose records name who asked for it.
    pub(crate) async fn submit_by(
        &self,
        administrator: Administrator,
        command: Command,
    ) -> Result<CommandEffect, SubmitError> {
        self.submit(command.by(administrator)).await
    }

    /// Submits a command for a party. New work takes a place in its share of the writer's queue.
    pub(crate) async fn submit_for(
        &self,
        share: &Share,
        command: Command,
    ) -> Result<CommandEffect, SubmitError> {
        Ok(CommandEffect::of(&self.commit_for(share, command).await?))
    }

    pub(super) async fn commit_for(
        &self,
        share: &Share,
        command: Command,
    ) -> Result<Committed, SubmitError> {
        let places = usize::from(command.is_new_work());
        let place = share.take(Resource::Decisions, places).or(Err(SubmitError::Overloaded))?;
        self.engine.submit_holding(command, place).await
    }
}

/// The error for a result that the writer can only give if Talon has a bug.
pub(super) fn bug() -> SubmitError {
    SubmitError::Stopped("Talon found a bug in itself".into())
}
