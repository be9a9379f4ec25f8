//! Adding records: stage a batch after the head, then commit it with one sync.

use std::sync::Arc;

use fjall::{OwnedWriteBatch, PersistMode, Slice};
use talon_domain::ids::{LogId, Mac, Seq};
use talon_domain::time::Timestamp;

use crate::backlog::Backlog;
use crate::chain::check_may_follow;
use crate::record::{Header, MAC_BYTES};
use crate::{EVENT_BYTES_MAX, Head, LogError, Record, SigningKey, Store, VerifierKeyIn, tree};

/// Adds records to a store. A store may have only one appender at a time.
pub struct Appender {
    store: Store,
    key: SigningKey,
    /// The head includes what is staged.
    head: Head,
    /// Which of the chain's keys signed the head.
    key_version: usize,
    staged: OwnedWriteBatch,
    role: StoreRole,
    /// Each new record is put together here.
    scratch: Vec<u8>,
}

/// Records that have their places in the chain, and are not in the store yet. The appender that
/// gave them can stage more meanwhile.
#[must_use = "the records that follow these cannot be stored without them"]
pub struct StagedRecords {
    backlog: Arc<Backlog>,
    batch: OwnedWriteBatch,
    head: Head,
}

impl StagedRecords {
    /// Works as [`Appender::commit`], and gives the head after these records. Call it only once all
    /// records that were taken earlier are committed.
    pub fn commit(self) -> Result<Head, LogError> {
        self.backlog.commit(self.batch)?;
        Ok(self.head)
    }
}

enum StoreRole {
    /// The store is the log itself, so each commit is synced.
    Original,
    /// The database makes each record durable, so the store needs no sync before a checkpoint.
    Copy {
        /// The stored values that are staged here, and that the database does not have yet.
        unsent: Vec<Slice>,
    },
}

impl StoreRole {
    /// fjall's default is not to sync, and killing the process would not reveal that.
    fn new_batch(&self, store: &Store) -> OwnedWriteBatch {
        let durability = match self {
            Self::Original => PersistMode::SyncData,
            Self::Copy { .. } => PersistMode::Buffer,
        };
        store.db.batch().durability(Some(durability))
    }
}

impl Appender {
    /// Fails unless `head` is the last record in the store.
    pub fn new(store: Store, key: SigningKey, head: Head) -> Result<Self, LogError> {
        let view = store.view();
        if view.last_seq()? != head.seq() || view.mac(head.seq())? != head.mac {
            return Err(LogError::Store("it changed after it was verified".into()));
        }
        let key_version =
            if head.seq() == 0 { 0 } else { view.record(head.seq(), &key)?.key_version };
        let role = StoreRole::Original;
        let staged = role.new_batch(&store);
        Ok(Self { staged, store, key, head, key_version, role, scratch: Vec::new() })
    }

    /// Treats the store as a node's copy of a shared log. Commits are then not synced, and new
    /// records wait for [`take_unsent`](Self::take_unsent). Nothing may be staged yet.
    pub fn into_copy(self) -> Self {
        let role = StoreRole::Copy { unsent: Vec::new() };
        Self { staged: role.new_batch(&self.store), role, ..self }
    }

    /// Whether this came from [`into_copy`](Self::into_copy).
    pub fn is_copy(&self) -> bool {
        matches!(self.role, StoreRole::Copy { .. })
    }

    /// Forgets what is staged. `head` must be the last record in the store.
    pub fn rewind_to(&mut self, head: Head) -> Result<(), LogError> {
        let rewound = Self::new(self.store.clone(), self.key.clone(), head)?;
        *self = if self.is_copy() { rewound.into_copy() } else { rewound };
        Ok(())
    }

    /// The end of the log, with what is staged.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// Gives what [`stage`](Self::stage) has added to a copy since the last call, for
    /// [`Turn::append`](crate::Turn::append). A store that is no copy gives nothing.
    pub fn take_unsent(&mut self) -> Vec<Slice> {
        match &mut self.role {
            StoreRole::Original => Vec::new(),
            StoreRole::Copy { unsent } => std::mem::take(unsent),
        }
    }

    /// Stages what another node appended, if it is authentic and the next record.
    pub(crate) fn follow(
        &mut self,
        stored: &[u8],
        verifier_key_in: VerifierKeyIn,
    ) -> Result<Record, LogError> {
        let record = Record::open(stored.into(), self.head.seq() + 1, &self.head.mac, &self.key)?;
        let announced = verifier_key_in(record.event());
        check_may_follow(&record, announced.as_ref(), self.head.log, self.key_version)?;
        self.adopt(&record);
        Ok(record)
    }

    /// Makes an encoded event the next record, and returns that record's log, number and MAC. No
    /// reader sees it before [`commit`](Self::commit). An event over [`EVENT_BYTES_MAX`] panics.
    pub fn stage(&mut self, time: Timestamp, event: &[u8]) -> (LogId, Seq, Mac) {
        assert!(event.len() <= EVENT_BYTES_MAX, "the writer staged an event that is too large");
        let header =
            Header { log: self.head.log, seq: self.head.seq() + 1, time, key: self.key.id() };
        self.scratch.clear();
        self.scratch.resize(MAC_BYTES, 0);
        header.write_with(event, &mut self.scratch);
        let (place_of_mac, bytes) = self.scratch.split_at_mut(MAC_BYTES);
        let mac = self.key.sign(&self.head.mac, bytes);
        place_of_mac.copy_from_slice(&mac.0);
        let stored = Slice::new(&self.scratch);
        if let StoreRole::Copy { unsent } = &mut self.role {
            unsent.push(stored.clone());
        }
        self.key_version = self.key.versions() - 1;
        self.push(stored, mac);
        (header.log, header.seq, mac)
    }

    /// Stages a record of a log that is being copied, unchanged. It panics unless that is the next
    /// record. The caller has verified it.
    pub fn adopt(&mut self, record: &Record) {
        assert_eq!(record.seq, self.head.seq() + 1, "a copy skipped a record");
        self.head.log = record.log;
        self.key_version = record.key_version;
        self.push(record.stored.clone(), record.mac);
    }

    fn push(&mut self, stored: Slice, mac: Mac) {
        self.head.mac = mac;
        self.head.tree.push(tree::leaf(&stored[MAC_BYTES..]), |subtree, hash| {
            self.staged.insert(&self.store.tree, subtree.key(), hash);
        });
        self.staged.insert(&self.store.records, self.head.seq().to_be_bytes(), stored);
    }

    /// Makes later records belong to another log. The next one must announce its verifier key.
    pub fn continue_as(&mut self, successor: LogId) {
        self.head.log = successor;
    }

    /// Signs all later records with the newest of these keys.
    pub fn sign_with(&mut self, key: SigningKey) {
        self.key = key;
    }

    /// Returns once the staged records are in the store, and synced unless that is a copy. After an
    /// error they may or may not be there, and the store takes no further write.
    pub fn commit(&mut self) -> Result<&Head, LogError> {
        self.take_staged().commit()?;
        Ok(&self.head)
    }

    /// Hands over what is staged, so that another thread can commit it.
    pub fn take_staged(&mut self) -> StagedRecords {
        let batch = std::mem::replace(&mut self.staged, self.role.new_batch(&self.store));
        StagedRecords { backlog: self.store.backlog.clone(), batch, head: self.head.clone() }
    }
}
