//! The fjall database: the records, the tree's nodes, and one table of rows for each fold.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fjall::config::{CompressionPolicy, FilterPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, Readable, Slice};
use talon_domain::{LogId, Mac, Seq};

use crate::backlog::{Backlog, SizedKeyspace};
use crate::creation::Creation;
use crate::record::{Header, NO_MAC, split};
use crate::tree::{self, Frontier, Hash, Node, STORED_LEVEL_MIN};
use crate::{DamageKind, Head, LogError, Part, Record, SigningKey, StoreHealth};

const MIB: u64 = 1024 * 1024;
// fjall stores these sizes when it creates a keyspace, so a change would not reach existing ones.
const RECORDS_MEMTABLE_BYTES: u64 = 16 * MIB;
const TREE_MEMTABLE_BYTES: u64 = 2 * MIB;
const TABLE_MEMTABLE_BYTES: u64 = 4 * MIB;
const TABLE_PREFIX: &str = "fold-";

#[derive(Clone)]
pub struct Store {
    path: PathBuf,
    pub(crate) db: Database,
    pub(crate) records: Keyspace,
    pub(crate) tree: Keyspace,
    /// Every write goes through it.
    pub(crate) backlog: Arc<Backlog>,
}

/// The rows of one fold.
#[derive(Clone)]
pub struct Table(pub(crate) Keyspace);

/// A key, and its new value or `None` to remove it.
pub type RowWrite = (Vec<u8>, Option<Vec<u8>>);

/// fjall's own figure, 900, could be more than the descriptors that are kept from connections.
fn cached_files_max() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    (limit.unwrap_or(u64::MAX) / 8).clamp(16, 900) as usize
}

fn options(memtable_bytes: u64) -> KeyspaceCreateOptions {
    KeyspaceCreateOptions::default()
        .max_memtable_size(memtable_bytes)
        .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
}

fn journal_number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(".jnl")?.parse().ok()
}

/// The journals of a store, the oldest first. A store that is not there has none.
pub(crate) fn journals(store: &Path) -> Result<Vec<PathBuf>, LogError> {
    let entries = match std::fs::read_dir(store) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.map_err(LogError::io(store))?,
    };
    let mut journals = Vec::new();
    for entry in entries {
        let path = entry.map_err(LogError::io(store))?.path();
        if journal_number(&path).is_some() {
            journals.push(path);
        }
    }
    journals.sort_by_key(|path| journal_number(path));
    Ok(journals)
}

impl Store {
    /// fjall repairs what it opens, so check a [`PrivateCopy`](crate::PrivateCopy) first.
    pub fn open(path: &Path) -> Result<Self, LogError> {
        let store = Self::open_with_workers(path, 1)?;
        store.expect_writes_to(&[])?;
        Ok(store)
    }

    pub(crate) fn open_with_workers(path: &Path, workers: usize) -> Result<Self, LogError> {
        let creation = Creation::begin_if_absent(path).map_err(LogError::io(path))?;
        let db = Database::builder(path)
            .worker_threads_unchecked(workers)
            // The least that fjall takes. Start-up replays the journals.
            .max_journaling_size(64 * MIB)
            // So that a journal's length bounds the records that it holds.
            .journal_compression(CompressionType::None)
            .cache_size(16 * MIB)
            .max_cached_files(Some(cached_files_max()))
            .open()?;
        // Keys that only rise are found by range, and a filter for them would grow with the log.
        let in_order = |bytes| move || options(bytes).filter_policy(FilterPolicy::disabled());
        let records = db.keyspace("records", in_order(RECORDS_MEMTABLE_BYTES))?;
        let tree = db.keyspace("tree", in_order(TREE_MEMTABLE_BYTES))?;
        if let Some(creation) = creation {
            creation.finish().map_err(LogError::io(path))?;
        }
        let backlog = Arc::new(Backlog::new(db.clone()));
        Ok(Self { path: path.to_owned(), db, records, tree, backlog })
    }

    /// Has the backlog watch the log's own keyspaces and these tables.
    fn expect_writes_to(&self, tables: &[Table]) -> Result<(), LogError> {
        let sized = |keyspace: &Keyspace, memtable_bytes_max| SizedKeyspace {
            keyspace: keyspace.clone(),
            memtable_bytes_max,
        };
        let mut keyspaces = vec![
            sized(&self.records, RECORDS_MEMTABLE_BYTES),
            sized(&self.tree, TREE_MEMTABLE_BYTES),
        ];
        keyspaces.extend(tables.iter().map(|table| sized(&table.0, TABLE_MEMTABLE_BYTES)));
        self.backlog.set_keyspaces(keyspaces);
        self.backlog.seal_full_memtables()
    }

    /// Opens the tables with these names, and deletes any other.
    pub fn tables(&self, names: &[String]) -> Result<Vec<Table>, LogError> {
        let open = |name: &str| self.db.keyspace(name, || options(TABLE_MEMTABLE_BYTES));
        for found in self.db.list_keyspace_names() {
            let name = found.strip_prefix(TABLE_PREFIX);
            if name.is_some_and(|name| !names.iter().any(|wanted| wanted == name)) {
                self.db.delete_keyspace(open(&found)?)?;
            }
        }
        let mut tables = Vec::new();
        for name in names {
            tables.push(Table(open(&format!("{TABLE_PREFIX}{name}"))?));
        }
        self.expect_writes_to(&tables)?;
        Ok(tables)
    }

    /// Writes all or nothing, without a sync: rows that a crash loses are folded again.
    pub fn write_rows<'a>(
        &self,
        tables: impl IntoIterator<Item = (&'a Table, Vec<RowWrite>)>,
    ) -> Result<(), LogError> {
        let mut batch = self.db.batch();
        for (Table(keyspace), rows) in tables {
            for (key, value) in rows {
                match value {
                    Some(value) => batch.insert(keyspace, key, value),
                    None => batch.remove(keyspace, key),
                }
            }
        }
        self.backlog.commit(batch)
    }

    /// Writes to a deleted journal succeed, and are lost at the next start.
    pub fn check_in_place(&self) -> Result<(), LogError> {
        if journals(&self.path)?.is_empty() {
            return Err(LogError::Store(format!("{} has lost its journal", self.path.display())));
        }
        Ok(())
    }

    /// Whether the next write might have to wait for flushes in the background.
    pub fn is_behind(&self) -> bool {
        self.backlog.is_behind()
    }

    pub fn health(&self) -> StoreHealth {
        self.backlog.health.clone()
    }

    /// Brings [`health`](Self::health) up to date, and fails if the background work has failed.
    /// It can wait for as long as the disk does.
    pub fn observe_health(&self) -> Result<(), LogError> {
        self.backlog.observe()
    }

    pub fn sync(&self) -> Result<(), LogError> {
        Ok(self.db.persist(fjall::PersistMode::SyncData)?)
    }

    pub fn view(&self) -> View {
        View { snapshot: self.db.snapshot(), store: self.clone() }
    }
}

impl Table {
    pub fn get(&self, key: &[u8]) -> Result<Option<impl AsRef<[u8]> + use<>>, LogError> {
        Ok(self.0.get(key)?)
    }
}

/// The store at one moment. It shows only records that are synced.
#[derive(Clone)]
pub struct View {
    snapshot: fjall::Snapshot,
    store: Store,
}

fn seq_of(key: &[u8]) -> Seq {
    key.try_into().map_or(Seq::MAX, Seq::from_be_bytes)
}

impl View {
    pub fn last_seq(&self) -> Result<Seq, LogError> {
        let last = self.snapshot.last_key_value(&self.store.records);
        Ok(last.map(|last| last.key()).transpose()?.map_or(0, |key| seq_of(&key)))
    }

    /// The stored values from `from` on, unchecked, each with the number that it is filed under.
    pub(crate) fn stored(
        &self,
        from: Seq,
    ) -> impl DoubleEndedIterator<Item = Result<(Seq, Slice), LogError>> + use<> {
        let found = self.snapshot.range(&self.store.records, from.to_be_bytes()..);
        found.map(|found| Ok(found.into_inner().map(|(key, value)| (seq_of(&key), value))?))
    }

    /// Of the whole store, with the folds.
    pub fn disk_bytes(&self) -> Result<u64, LogError> {
        Ok(self.store.db.disk_space()?)
    }

    fn with_stored<T>(&self, seq: Seq, read: impl Fn(Mac, &[u8]) -> T) -> Result<T, LogError> {
        let stored = self.snapshot.get(&self.store.records, seq.to_be_bytes())?;
        let parts = stored.as_deref().and_then(split);
        parts.map(|(mac, bytes)| read(mac, bytes)).ok_or_else(|| not_stored(seq))
    }

    pub fn mac(&self, seq: Seq) -> Result<Mac, LogError> {
        if seq == 0 { Ok(NO_MAC) } else { self.with_stored(seq, |mac, _| mac) }
    }

    pub(crate) fn log_of(&self, seq: Seq) -> Result<LogId, LogError> {
        let header = self.with_stored(seq, |_, bytes| Header::of(bytes))?;
        Ok(header.ok_or_else(|| DamageKind::Changed.at(seq, "it has no record's header"))?.log)
    }

    /// Of a log that has a record.
    pub fn head(&self) -> Result<Head, LogError> {
        let last = self.last_seq()?;
        Ok(Head {
            log: self.log_of(last)?,
            mac: self.mac(last)?,
            tree: Frontier::at(last, |it| self.node(it))?,
        })
    }

    pub fn record(&self, seq: Seq, key: &SigningKey) -> Result<Record, LogError> {
        let stored = self.snapshot.get(&self.store.records, seq.to_be_bytes())?;
        Record::open(
            stored.ok_or_else(|| not_stored(seq))?,
            seq,
            &self.mac(seq.saturating_sub(1))?,
            key,
        )
    }

    /// The records from `from` on, each checked against the one before. It ends at a bad one.
    pub fn records(
        &self,
        from: Seq,
        key: &SigningKey,
    ) -> impl Iterator<Item = Result<Record, LogError>> + use<> {
        let (view, key, from) = (self.clone(), key.clone(), from.max(1));
        let mut previous = None;
        let mut failed = false;
        (from..=Seq::MAX).zip(self.stored(from)).map_while(move |(seq, stored)| {
            let open = |(filed_under, stored)| {
                let previous = previous.map_or_else(|| view.mac(seq - 1), Ok)?;
                if filed_under != seq {
                    return Err(not_stored(seq));
                }
                Record::open(stored, seq, &previous, &key)
            };
            let record = (!failed).then(|| stored.and_then(open))?;
            (previous, failed) = (record.as_ref().ok().map(|it| it.mac), record.is_err());
            Some(record)
        })
    }

    pub(crate) fn node(&self, node: Node) -> Result<Hash, LogError> {
        let Node { level, index } = node;
        if level == 0 {
            return self.with_stored(index + 1, |_, bytes| tree::leaf(bytes));
        }
        if level < STORED_LEVEL_MIN {
            let child = |index| self.node(Node { level: level - 1, index });
            return Ok(tree::parent(&child(2 * index)?, &child(2 * index + 1)?));
        }
        let stored = self.snapshot.get(&self.store.tree, node.key())?;
        stored.and_then(|hash| Hash::try_from(&*hash).ok()).ok_or_else(|| {
            DamageKind::Missing.of(Part::Tree, Some((index << level) + 1), "a node is not stored")
        })
    }

    pub fn row(
        &self,
        table: &Table,
        key: &[u8],
    ) -> Result<Option<impl AsRef<[u8]> + use<>>, LogError> {
        Ok(self.snapshot.get(&table.0, key)?)
    }

    pub fn rows(
        &self,
        table: &Table,
        keys: Range<Vec<u8>>,
    ) -> impl DoubleEndedIterator<Item = Result<impl AsRef<[u8]> + use<>, LogError>> + use<> {
        self.snapshot.range(&table.0, keys).map(|row| Ok(row.value()?))
    }
}

fn not_stored(seq: Seq) -> LogError {
    DamageKind::Missing.at(seq, "it is not in the store")
}
