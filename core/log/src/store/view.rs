//! Reads a store as it was at one moment: its records, its tree and the folds' rows.

use std::ops::{Bound, Range};

use fjall::{Readable, Slice};
use talon_domain::ids::{LogId, Mac, Seq};

use super::{Store, Table};
use crate::record::{Header, NO_MAC, no_header, split_stored};
use crate::tree::{self, Frontier, Hash, STORED_LEVEL_MIN, Subtree};
use crate::{DamageKind, Head, LogError, Part, Record, SigningKey};

/// The store at one moment. It shows only committed records, and it keeps the store open.
#[derive(Clone)]
pub struct View {
    snapshot: fjall::Snapshot,
    store: Store,
    /// If this is set, the view ends at that record, although the snapshot may have later ones.
    last: Option<Seq>,
}

/// A record's MAC and bytes as the store has them, unchecked.
pub(crate) struct StoredValue {
    pub(crate) filed_under: Seq,
    pub(crate) value: Slice,
}

/// A damaged key gives a number that no record has.
fn seq_of(key: &[u8]) -> Seq {
    key.try_into().map_or(Seq::MAX, Seq::from_be_bytes)
}

fn not_stored(seq: Seq) -> LogError {
    DamageKind::Missing.at(seq, "it is not in the store")
}

impl View {
    pub(super) fn of(store: &Store) -> Self {
        Self { snapshot: store.db.snapshot(), store: store.clone(), last: None }
    }

    /// The same view without the records after `last`, which must be one that it has.
    pub fn through(self, last: Seq) -> Self {
        Self { last: Some(last), ..self }
    }

    /// The number of the last record, or 0 if there is none.
    pub fn last_seq(&self) -> Result<Seq, LogError> {
        if let Some(last) = self.last {
            return Ok(last);
        }
        match self.snapshot.last_key_value(&self.store.records) {
            Some(last) => Ok(seq_of(&last.key()?)),
            None => Ok(0),
        }
    }

    /// The size of the whole store on disk, with the folds' rows.
    pub fn disk_bytes(&self) -> Result<u64, LogError> {
        Ok(self.store.db.disk_space()?)
    }

    pub(crate) fn stored_from(
        &self,
        from: Seq,
    ) -> impl DoubleEndedIterator<Item = Result<StoredValue, LogError>> + use<> {
        let start = Bound::Included(from.to_be_bytes());
        let end = match self.last {
            Some(last) => Bound::Excluded(from.max(last + 1).to_be_bytes()),
            None => Bound::Unbounded,
        };
        self.snapshot.range(&self.store.records, (start, end)).map(|found| {
            let (key, value) = found.into_inner()?;
            Ok(StoredValue { filed_under: seq_of(&key), value })
        })
    }

    fn stored(&self, seq: Seq) -> Result<Slice, LogError> {
        if self.last.is_some_and(|last| seq > last) {
            return Err(not_stored(seq));
        }
        self.snapshot.get(&self.store.records, seq.to_be_bytes())?.ok_or_else(|| not_stored(seq))
    }

    /// Gives `read` a record's MAC and bytes, unchecked.
    fn read_stored<T>(&self, seq: Seq, read: impl Fn(Mac, &[u8]) -> T) -> Result<T, LogError> {
        let stored = self.stored(seq)?;
        let (mac, bytes) = split_stored(&stored).ok_or_else(|| not_stored(seq))?;
        Ok(read(mac, bytes))
    }

    /// A record's MAC as it is stored, unchecked. For 0 it is what the first record follows.
    pub fn mac(&self, seq: Seq) -> Result<Mac, LogError> {
        if seq == 0 { Ok(NO_MAC) } else { self.read_stored(seq, |mac, _bytes| mac) }
    }

    pub(crate) fn log_of(&self, seq: Seq) -> Result<LogId, LogError> {
        let header = self.read_stored(seq, |_mac, bytes| Header::decode(bytes))?;
        Ok(header.ok_or_else(|| no_header(seq))?.log)
    }

    /// The end of the log as it is stored, unchecked. It fails for a log that has no record.
    pub fn head(&self) -> Result<Head, LogError> {
        let last = self.last_seq()?;
        Ok(Head { log: self.log_of(last)?, mac: self.mac(last)?, tree: self.tree_at(last)? })
    }

    /// One record, checked against the stored MAC of the one before. An absent one is damage.
    pub fn record(&self, seq: Seq, key: &SigningKey) -> Result<Record, LogError> {
        let stored = self.stored(seq)?;
        let previous = self.mac(seq.saturating_sub(1))?;
        Record::open(stored, seq, &previous, key)
    }

    /// The records from `from` on, each checked against the one before. An error is the last item.
    pub fn records(
        &self,
        from: Seq,
        key: &SigningKey,
    ) -> impl Iterator<Item = Result<Record, LogError>> + use<> {
        let from = from.max(1);
        let mut chain = ChainReader { view: self.clone(), key: key.clone(), previous: None };
        let mut has_failed = false;
        (from..=Seq::MAX).zip(self.stored_from(from)).map_while(move |(seq, stored)| {
            if has_failed {
                return None;
            }
            let record = stored.and_then(|stored| chain.open(seq, stored));
            has_failed = record.is_err();
            Some(record)
        })
    }

    /// The tree as it was with `size` records.
    pub(crate) fn tree_at(&self, size: u64) -> Result<Frontier, LogError> {
        Frontier::at(size, |subtree| self.subtree_hash(subtree))
    }

    pub(crate) fn subtree_hash(&self, subtree: Subtree) -> Result<Hash, LogError> {
        let Subtree { level, index } = subtree;
        if level == 0 {
            return self.read_stored(subtree.first_record(), |_mac, bytes| tree::leaf(bytes));
        }
        if level < STORED_LEVEL_MIN {
            let child = |index| self.subtree_hash(Subtree { level: level - 1, index });
            return Ok(tree::parent(&child(2 * index)?, &child(2 * index + 1)?));
        }
        let stored = self.snapshot.get(&self.store.tree, subtree.key())?;
        stored.and_then(|hash| Hash::try_from(&*hash).ok()).ok_or_else(|| {
            DamageKind::Missing.of(Part::Tree, Some(subtree.first_record()), "a node is not stored")
        })
    }

    /// The bytes of a fold's row, or `None` if the key has none.
    pub fn row(
        &self,
        table: &Table,
        key: &[u8],
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, LogError> {
        Ok(self.snapshot.get(&table.0, key)?)
    }

    /// The bytes of a fold's rows in a range of keys, in the order of those keys.
    pub fn rows(
        &self,
        table: &Table,
        keys: Range<Vec<u8>>,
    ) -> impl DoubleEndedIterator<Item = Result<impl AsRef<[u8]> + use<>, LogError>> + use<> {
        self.snapshot.range(&table.0, keys).map(|row| Ok(row.value()?))
    }
}

/// Opens consecutive records, carrying each one's MAC on to the next.
struct ChainReader {
    view: View,
    key: SigningKey,
    /// It is `None` before the first record, whose predecessor's MAC comes from the store.
    previous: Option<Mac>,
}

impl ChainReader {
    fn open(&mut self, seq: Seq, stored: StoredValue) -> Result<Record, LogError> {
        let previous = match self.previous {
            Some(mac) => mac,
            None => self.view.mac(seq - 1)?,
        };
        if stored.filed_under != seq {
            return Err(not_stored(seq));
        }
        let record = Record::open(stored.value, seq, &previous, &self.key)?;
        self.previous = Some(record.mac);
        Ok(record)
    }
}
