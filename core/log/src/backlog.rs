//! Holds writes back while fjall's background worker is behind, so that the worker cannot deadlock.
//!
//! The worker reads a channel of 1,000 messages. Every write to a full memtable adds a request to
//! seal that memtable. When the worker seals one, it sends itself a request to flush it, and waits
//! for room in the channel. If the writes have filled the channel it waits for ever, because it is
//! the only reader. fjall 3.1.13 has this fault (its pull request 323).
//!
//! So every write goes through [`Backlog::commit`], which keeps the channel well below its size. It
//! holds at most `SEAL_REQUESTS_MAX` repeated requests, and three messages for each of
//! `QUEUED_FLUSHES_MAX` memtables: to seal it, to flush it, and to compact its keyspace.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use fjall::{AbstractTree, Database, Keyspace, OwnedWriteBatch, PersistMode};
use parking_lot::FairMutex;

use crate::LogError;
use crate::health::StoreHealth;

pub(crate) const SEAL_REQUESTS_MAX: usize = 500;
const QUEUED_FLUSHES_MAX: usize = 64;
/// What the full memtables may hold together before they must be sealed.
const FULL_MEMTABLE_BYTES_MAX: u64 = 128 * 1024 * 1024;
/// This is for each keyspace. With one more, fjall makes a write wait in a loop that no error ends.
const SEALED_MEMTABLES_MAX: usize = 3;
const POLL: Duration = Duration::from_millis(5);

/// A keyspace, and the size above which its memtable is full.
pub(crate) struct SizedKeyspace {
    pub(crate) keyspace: Keyspace,
    pub(crate) memtable_bytes_max: u64,
}

impl SizedKeyspace {
    fn memtable_bytes(&self) -> u64 {
        self.keyspace.tree.active_memtable().size()
    }

    fn is_full(&self) -> bool {
        self.memtable_bytes() > self.memtable_bytes_max
    }

    fn sealed_memtables(&self) -> usize {
        self.keyspace.tree.sealed_memtable_count()
    }

    /// Does the worker's job of sealing a full memtable, unless too many wait for a flush already.
    fn seal_if_possible(&self) -> Result<(), LogError> {
        if self.is_full() && self.sealed_memtables() < SEALED_MEMTABLES_MAX {
            self.keyspace.rotate_memtable()?;
        }
        Ok(())
    }
}

/// The gate that every write to a store passes.
pub(crate) struct Backlog {
    db: Database,
    /// One write passes at a time. The lock is fair, or a log that syncs without a pause would keep
    /// the folds' rows waiting.
    turn: FairMutex<()>,
    keyspaces: Mutex<Vec<SizedKeyspace>>,
    /// How many writes have met a full memtable since the worker last had nothing to do.
    seal_requests: AtomicUsize,
    pub(crate) health: StoreHealth,
}

impl Backlog {
    pub(crate) fn new(db: Database) -> Self {
        Self {
            db,
            turn: FairMutex::default(),
            keyspaces: Mutex::default(),
            seal_requests: AtomicUsize::new(0),
            health: StoreHealth::new(),
        }
    }

    fn keyspaces(&self) -> MutexGuard<'_, Vec<SizedKeyspace>> {
        self.keyspaces.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Names every keyspace that will be written.
    pub(crate) fn set_keyspaces(&self, keyspaces: Vec<SizedKeyspace>) {
        *self.keyspaces() = keyspaces;
    }

    /// A memtable can come back full from the journal, and then nothing has asked to flush it.
    pub(crate) fn seal_full_memtables(&self) -> Result<(), LogError> {
        for keyspace in self.keyspaces().iter() {
            keyspace.seal_if_possible()?;
        }
        Ok(())
    }

    /// Whether the next write might have to wait for the worker.
    pub(crate) fn is_behind(&self) -> bool {
        self.seal_requests.load(Ordering::Relaxed) > 0
    }

    /// Waits for as long as the worker is too far behind, and fails if the worker has failed.
    pub(crate) fn commit(&self, batch: OwnedWriteBatch) -> Result<(), LogError> {
        if batch.is_empty() {
            return Ok(());
        }
        let _turn = self.turn.lock();
        let _timed = self.health.time_write();
        while !self.admit_write()? {
            self.check_worker()?;
            std::thread::sleep(POLL);
        }
        Ok(batch.commit()?)
    }

    /// Counts one more write, and says whether the worker can take what it may cause.
    fn admit_write(&self) -> Result<bool, LogError> {
        // A flush is queued behind the requests for its memtable, so none of those is left either.
        if self.is_behind() && !self.has_work_waiting() {
            self.seal_requests.store(0, Ordering::Relaxed);
        }
        let keyspaces = self.keyspaces();
        let full: Vec<_> = keyspaces.iter().filter(|keyspace| keyspace.is_full()).collect();
        let full_bytes: u64 = full.iter().map(|keyspace| keyspace.memtable_bytes()).sum();
        let mut requests = self.seal_requests.load(Ordering::Relaxed) + full.len();
        if full_bytes > FULL_MEMTABLE_BYTES_MAX {
            requests = SEAL_REQUESTS_MAX;
        }
        self.seal_requests.store(requests.min(SEAL_REQUESTS_MAX), Ordering::Relaxed);
        if requests < SEAL_REQUESTS_MAX {
            return Ok(true);
        }

        // Until the worker has caught up, no write may go to a full memtable. Fresh ones let the
        // writes go on through a long compaction.
        if self.db.outstanding_flushes() >= QUEUED_FLUSHES_MAX {
            return Ok(false);
        }
        for keyspace in &full {
            keyspace.seal_if_possible()?;
        }
        Ok(!full.iter().any(|keyspace| keyspace.is_full()))
    }

    fn has_work_waiting(&self) -> bool {
        let is_waiting =
            |keyspace: &SizedKeyspace| keyspace.is_full() || keyspace.sealed_memtables() > 0;
        self.keyspaces().iter().any(is_waiting) || self.db.outstanding_flushes() > 0
    }

    /// A worker that fails poisons the database, which only a write reveals. This one writes nothing.
    fn check_worker(&self) -> Result<(), LogError> {
        Ok(self.db.persist(PersistMode::Buffer)?)
    }

    /// Tells the store's health whether the worker is getting on.
    pub(crate) fn observe(&self) -> Result<(), LogError> {
        if !self.has_work_waiting() {
            self.health.observe_idle();
            return Ok(());
        }
        // Each flush and each compaction that changes anything makes a new version of its tree.
        let version = |sized: &SizedKeyspace| sized.keyspace.tree.current_version().id();
        let work_done = self.keyspaces().iter().map(version).sum();
        self.health.observe_busy(work_done, self.db.active_compactions() > 0);
        self.check_worker()
    }
}
