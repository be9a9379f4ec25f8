//! The folds of a running engine. Each stores a cursor with its rows, and goes on from there.

use serde::{Deserialize, Serialize};
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::state::{Key, Row, Rows};
use talon_log::{DamageKind, RowWrite, Store, Table};

use crate::fold::Tables;
use crate::progress::Progress;
use crate::{EngineError, Hosted, Reader, RowCache};

/// Rows reach the store after this many events, or sooner for a reader. Until then the changes to
/// one row cost one write, and a crash costs only folding these events again.
pub(crate) const UNFLUSHED_EVENTS_MAX: u64 = 4096;

/// The last record that a fold's stored rows reflect.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct StoredCursor(Seq);

impl Row for StoredCursor {
    const TABLE: u8 = 0;
}

/// The writes that bring one fold's table up to some record.
pub(crate) struct FoldChanges {
    table: Table,
    writes: Vec<RowWrite>,
}

/// Writes the changes of several folds, all or nothing. Every event that they follow from must be
/// durable.
pub(crate) fn write_changes(store: &Store, changes: Vec<FoldChanges>) -> Result<(), EngineError> {
    let (tables, writes): (Vec<_>, Vec<_>) =
        changes.into_iter().map(|fold| (fold.table, fold.writes)).unzip();
    Ok(store.write_rows(tables.iter().zip(writes))?)
}

pub(crate) struct LiveFold {
    fold: Hosted,
    pub(crate) rows: RowCache,
    /// The last record that `rows` reflect, whether they are flushed or not.
    cursor: Seq,
}

impl LiveFold {
    fn open(fold: Hosted, table: Table) -> Result<Self, EngineError> {
        let mut rows = RowCache::over(table);
        let StoredCursor(cursor) = rows.get(&Key::all()).unwrap_or_default();
        rows.check()?;
        rows.resume_after(cursor);
        Ok(Self { fold, rows, cursor })
    }

    /// Gives the same fold as its table has it, without the changes that are only in memory.
    pub(crate) fn reopened(&self) -> Result<Self, EngineError> {
        Self::open(self.fold, self.rows.table().clone())
    }

    pub(crate) fn cursor(&self) -> Seq {
        self.cursor
    }

    /// Skips an entry that the fold has had, as happens while another fold is rebuilt.
    pub(crate) fn apply(&mut self, entry: &Entry) {
        if entry.seq > self.cursor {
            assert_eq!(entry.seq, self.cursor + 1, "a fold skipped a record");
            self.rows.advance_to(entry.seq);
            (self.fold.apply)(&mut self.rows, entry);
            self.cursor = entry.seq;
        }
    }

    /// Gives the changed rows and the cursor. `stored_through` is the last record whose changes the
    /// table is known to have.
    pub(crate) fn take_changes(&mut self, stored_through: Seq) -> Result<FoldChanges, EngineError> {
        self.rows.check()?;
        self.rows.put(Key::all(), StoredCursor(self.cursor));
        let writes = self.rows.take_changes(stored_through);
        Ok(FoldChanges { table: self.rows.table().clone(), writes })
    }
}

/// Every fold of an engine that is starting. The writer then takes the state, and the projector
/// the rest.
pub(crate) struct LiveFolds {
    pub(crate) state: LiveFold,
    pub(crate) projections: Vec<LiveFold>,
    pub(crate) tables: Tables,
}

impl LiveFolds {
    pub(crate) fn open(store: &Store, projections: &[Hosted]) -> Result<Self, EngineError> {
        let hosted = Hosted::state_and(projections);
        // Another version has another table, which starts empty.
        let table_names: Vec<_> =
            hosted.iter().map(|fold| format!("{}-{}", fold.name, fold.version)).collect();
        let tables = store.tables(&table_names)?;
        let mut folds = Vec::new();
        for (fold, table) in hosted.iter().zip(&tables) {
            folds.push(LiveFold::open(*fold, table.clone())?);
        }
        let state = folds.remove(0);
        Ok(Self { state, projections: folds, tables: Tables::new(&hosted, &tables) })
    }

    fn all(&mut self) -> impl Iterator<Item = &mut LiveFold> {
        std::iter::once(&mut self.state).chain(&mut self.projections)
    }

    /// Folds and flushes every record of `log` that some fold lacks.
    pub(crate) fn catch_up(&mut self, store: &Store, log: &Reader) -> Result<(), EngineError> {
        let last = log.last_seq()?;
        if let Some(ahead) = self.all().find(|fold| fold.cursor > last) {
            let detail = format!("the log ends at record {last}, and had {}", ahead.cursor);
            return Err(DamageKind::CutShort.at(last + 1, detail).into());
        }
        let mut flushed = self.all().map(|fold| fold.cursor).min().unwrap_or(0);
        let mut progress = Progress::start("building the views from the log", flushed, last);
        for entry in log.entries(flushed + 1) {
            let entry = entry?;
            for fold in self.all() {
                fold.apply(&entry);
            }
            if entry.seq == last || entry.seq - flushed >= UNFLUSHED_EVENTS_MAX {
                let changes = self.all().map(|fold| fold.take_changes(flushed));
                write_changes(store, changes.collect::<Result<_, _>>()?)?;
                flushed = entry.seq;
            }
            progress.reach(entry.seq);
        }
        Ok(())
    }
}
