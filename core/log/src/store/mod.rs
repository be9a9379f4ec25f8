//! The fjall database: the records, the tree's hashes, and one table of rows for each fold.

mod view;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fjall::config::{CompressionPolicy, FilterPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions};

pub(crate) use self::view::StoredValue;
pub use self::view::View;
use crate::backlog::{Backlog, SizedKeyspace};
use crate::creation::Creation;
use crate::{LogError, StoreHealth};

const MIB: u64 = 1024 * 1024;
// fjall stores these sizes when it creates a keyspace, so a change would not reach existing ones.
const RECORDS_MEMTABLE_BYTES: u64 = 16 * MIB;
const TREE_MEMTABLE_BYTES: u64 = 2 * MIB;
const TABLE_MEMTABLE_BYTES: u64 = 4 * MIB;
const TABLE_PREFIX: &str = "fold-";

/// An open store. Clones share it, and its directory stays locked until the last one is dropped.
#[derive(Clone)]
pub struct Store {
    path: PathBuf,
    pub(crate) db: Database,
    pub(crate) records: Keyspace,
    pub(crate) tree: Keyspace,
    /// Every write goes through it.
    pub(crate) backlog: Arc<Backlog>,
}

/// The rows of one fold, as bytes under keys.
#[derive(Clone)]
pub struct Table(pub(crate) Keyspace);

/// A key, and its new value or `None` to remove it.
pub type RowWrite = (Vec<u8>, Option<Vec<u8>>);

/// fjall's own figure, 900, could be more than the descriptors that are kept from connections.
fn cached_files_max() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    (limit.unwrap_or(u64::MAX) / 8).clamp(16, 900) as usize
}

fn keyspace_options(memtable_bytes: u64) -> KeyspaceCreateOptions {
    KeyspaceCreateOptions::default()
        .max_memtable_size(memtable_bytes)
        .data_block_compression_policy(CompressionPolicy::all(CompressionType::Lz4))
}

fn journal_number(path: &Path) -> Option<u64> {
    path.file_name()?.to_str()?.strip_suffix(".jnl")?.parse().ok()
}

/// Lists the journals of a store, the oldest first. A store that is not there has none.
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
    /// Opens the store in this directory, or creates it.
    ///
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
            // This is the least that fjall takes. Start-up replays the journals.
            .max_journaling_size(64 * MIB)
            // Without compression, a journal's length bounds the records that it holds.
            .journal_compression(CompressionType::None)
            .cache_size(16 * MIB)
            .max_cached_files(Some(cached_files_max()))
            .open()?;
        // Keys that only rise are found by range, and a filter for them would grow with the log.
        let in_order =
            |bytes| move || keyspace_options(bytes).filter_policy(FilterPolicy::disabled());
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

    /// Opens or creates the tables with these names, in this order, and deletes every other table.
    pub fn tables(&self, names: &[String]) -> Result<Vec<Table>, LogError> {
        let open = |name: &str| self.db.keyspace(name, || keyspace_options(TABLE_MEMTABLE_BYTES));
        for found in self.db.list_keyspace_names() {
            if let Some(name) = found.strip_prefix(TABLE_PREFIX)
                && !names.iter().any(|wanted| wanted == name)
            {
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

    /// Fails if the store's files have been deleted. Writes to a deleted journal would succeed, and
    /// be lost at the next start.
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

    /// Gives a handle that tells whether the store is keeping up, and never waits for the disk.
    pub fn health(&self) -> StoreHealth {
        self.backlog.health.clone()
    }

    /// Brings [`health`](Self::health) up to date, and fails if the background work has failed.
    /// It can wait for as long as the disk does.
    pub fn observe_health(&self) -> Result<(), LogError> {
        self.backlog.observe()
    }

    /// Returns once everything that has been written is on disk.
    pub fn sync(&self) -> Result<(), LogError> {
        Ok(self.db.persist(fjall::PersistMode::SyncData)?)
    }

    /// Gives the store as it is at this moment. Later writes never show in the view.
    pub fn view(&self) -> View {
        View::of(self)
    }
}

impl Table {
    /// The bytes that were last written under this key, or `None` if it has no row.
    pub fn get(&self, key: &[u8]) -> Result<Option<impl AsRef<[u8]> + use<>>, LogError> {
        Ok(self.0.get(key)?)
    }
}
