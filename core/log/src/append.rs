//! Adding records: stage a batch after the head, then commit it with one sync.

use fjall::{OwnedWriteBatch, PersistMode};
use talon_domain::{LogId, Mac, Seq, Timestamp};

use crate::VerifierKeyIn;
use crate::record::{Header, NO_MAC};
use crate::tree::{self, Frontier};
use crate::{CheckpointSigner, EVENT_BYTES_MAX, LogError, Record, SigningKey, Store};

/// The end of a log.
#[derive(Debug, Clone)]
pub struct Head {
    pub(crate) log: LogId,
    pub(crate) mac: Mac,
    pub(crate) tree: Frontier,
}

impl Head {
    pub fn empty(log: LogId) -> Self {
        Self { log, mac: NO_MAC, tree: Frontier::default() }
    }

    pub fn log(&self) -> LogId {
        self.log
    }

    pub fn mac(&self) -> Mac {
        self.mac
    }

    pub fn seq(&self) -> Seq {
        self.tree.size()
    }

    pub fn checkpoint(&self, signer: &CheckpointSigner) -> String {
        signer.checkpoint(&self.tree)
    }
}

pub struct Appender {
    store: Store,
    key: SigningKey,
    /// Includes what is staged.
    head: Head,
    /// Of the key that signed the head.
    key_version: usize,
    staged: OwnedWriteBatch,
    /// For a copy of a shared log: the stored values that are staged here and not yet there.
    unsent: Option<Vec<fjall::Slice>>,
}

/// fjall's default is not to sync, and killing the process would not reveal that. A copy needs no
/// sync before its next checkpoint, since the database has made each record durable.
fn batch(store: &Store, is_copy: bool) -> OwnedWriteBatch {
    store.db.batch().durability(Some(if is_copy {
        PersistMode::Buffer
    } else {
        PersistMode::SyncData
    }))
}

impl Appender {
    pub fn new(store: Store, key: SigningKey, head: Head) -> Result<Self, LogError> {
        let view = store.view();
        if view.last_seq()? != head.seq() || view.mac(head.seq())? != head.mac {
            return Err(LogError::Store("it changed after it was verified".into()));
        }
        let key_version =
            if head.seq() == 0 { 0 } else { view.record(head.seq(), &key)?.key_version };
        Ok(Self { staged: batch(&store, false), store, key, head, key_version, unsent: None })
    }

    /// For a node's copy of a shared log.
    pub fn into_copy(self) -> Self {
        Self { staged: batch(&self.store, true), unsent: Some(Vec::new()), ..self }
    }

    /// Forgets what is staged. `head` must be the last record in the store.
    pub fn rewind_to(&mut self, head: Head) -> Result<(), LogError> {
        let rewound = Self::new(self.store.clone(), self.key.clone(), head)?;
        *self = if self.is_copy() { rewound.into_copy() } else { rewound };
        Ok(())
    }

    pub fn is_copy(&self) -> bool {
        self.unsent.is_some()
    }

    /// With what is staged.
    pub fn head(&self) -> &Head {
        &self.head
    }

    pub fn take_unsent(&mut self) -> Vec<fjall::Slice> {
        self.unsent.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// Stages what another node appended, if it is the next record.
    pub(crate) fn follow(
        &mut self,
        stored: &[u8],
        verifier_key_in: VerifierKeyIn,
    ) -> Result<Record, LogError> {
        let record = Record::open(stored.into(), self.head.seq() + 1, &self.head.mac, &self.key)?;
        record.may_follow((self.head.log, self.key_version), verifier_key_in)?;
        self.adopt(&record);
        Ok(record)
    }

    /// Returns the record's place and MAC. No reader sees it before [`commit`](Self::commit).
    pub fn stage(&mut self, time: Timestamp, event: &[u8]) -> (LogId, Seq, Mac) {
        assert!(event.len() <= EVENT_BYTES_MAX, "the writer staged an event that is too large");
        let (log, seq) = (self.head.log, self.head.seq() + 1);
        let bytes = Header { log, seq, time, key: self.key.id() }.with(event);
        let mac = self.key.sign(&self.head.mac, &bytes);
        let stored = fjall::Slice::from([&mac.0[..], &bytes].concat());
        self.unsent.iter_mut().for_each(|it| it.push(stored.clone()));
        self.key_version = self.key.versions() - 1;
        self.push(stored, (mac, &bytes));
        (log, seq, mac)
    }

    /// Stages the next record of a log that is being copied.
    pub fn adopt(&mut self, record: &Record) {
        assert_eq!(record.seq, self.head.seq() + 1, "a copy skipped a record");
        (self.head.log, self.key_version) = (record.log, record.key_version);
        self.push(record.stored.clone(), (record.mac, record.bytes()));
    }

    fn push(&mut self, stored: fjall::Slice, (mac, bytes): (Mac, &[u8])) {
        self.head.mac = mac;
        self.head.tree.push(tree::leaf(bytes), |node, hash| {
            self.staged.insert(&self.store.tree, node.key(), hash);
        });
        self.staged.insert(&self.store.records, self.head.seq().to_be_bytes(), stored);
    }

    /// Later records belong to this log. The next one must announce its verifier key.
    pub fn continue_as(&mut self, successor: LogId) {
        self.head.log = successor;
    }

    pub fn sign_with(&mut self, key: SigningKey) {
        self.key = key;
    }

    /// Returns once the staged records are on disk. After an error they may or may not be there,
    /// and the store takes no further write.
    pub fn commit(&mut self) -> Result<&Head, LogError> {
        let next = batch(&self.store, self.is_copy());
        let staged = std::mem::replace(&mut self.staged, next);
        self.store.backlog.commit(staged)?;
        Ok(&self.head)
    }
}
