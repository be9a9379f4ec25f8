//! The folds of a running engine. Each stores a cursor with its rows, and goes on from there.

use serde::{Deserialize, Serialize};
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::state::{Key, Row, Rows};
use talon_log::{DamageKind, Store, Table};

use crate::fold::Tables;
use crate::progress::Progress;
use crate::{EngineError, Hosted, Reader, RowCache};

/// Rows reach the store after this many events, or sooner for a reader. Until then the changes to
/// one row cost one write, and a crash costs only folding these events again.
const UNFLUSHED_EVENTS_MAX: u64 = 512;

/// The last record that a fold's stored rows reflect.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct StoredCursor(Seq);

impl Row for StoredCursor {
    const TABLE: u8 = 0;
}

struct LiveFold {
    fold: Hosted,
    rows: RowCache,
    /// The last record that `rows` reflect, whether they are flushed or not.
    cursor: Seq,
}

impl LiveFold {
    fn open(fold: Hosted, table: Table) -> Result<Self, EngineError> {
        let mut rows = RowCache::over(table);
        let StoredCursor(cursor) = rows.get(&Key::all()).unwrap_or_default();
        rows.check()?;
        Ok(Self { fold, rows, cursor })
    }

    /// Skips an entry that the fold has had, as happens while another fold is rebuilt.
    fn apply(&mut self, entry: &Entry) {
        if entry.seq > self.cursor {
            assert_eq!(entry.seq, self.cursor + 1, "a fold skipped a record");
            (self.fold.apply)(&mut self.rows, entry);
            self.cursor = entry.seq;
        }
    }
}

pub(crate) struct LiveFolds {
    store: Store,
    tables: Tables,
    /// The state comes first, and then the projections.
    folds: Vec<LiveFold>,
    /// The last record that the stored rows of every fold reflect.
    flushed: Seq,
}

impl LiveFolds {
    pub(crate) fn open(store: Store, projections: &[Hosted]) -> Result<Self, EngineError> {
        let hosted = Hosted::state_and(projections);
        // Another version has another table, which starts empty.
        let table_names: Vec<_> =
            hosted.iter().map(|fold| format!("{}-{}", fold.name, fold.version)).collect();
        let tables = store.tables(&table_names)?;
        let mut folds = Vec::new();
        for (fold, table) in hosted.iter().zip(&tables) {
            folds.push(LiveFold::open(*fold, table.clone())?);
        }
        let flushed = lowest_cursor(&folds);
        Ok(Self { store, tables: Tables::new(&hosted, &tables), folds, flushed })
    }

    pub(crate) fn tables(&self) -> Tables {
        self.tables.clone()
    }

    /// Folds and flushes every record of `log` that some fold lacks.
    pub(crate) fn catch_up(&mut self, log: &Reader) -> Result<(), EngineError> {
        let last = log.last_seq()?;
        if let Some(ahead) = self.folds.iter().find(|fold| fold.cursor > last) {
            let detail = format!("the log ends at record {last}, and had {}", ahead.cursor);
            return Err(DamageKind::CutShort.at(last + 1, detail).into());
        }
        let mut progress = Progress::start("building the views from the log", self.flushed, last);
        for entry in log.entries(self.flushed + 1) {
            let entry = entry?;
            self.apply_to_state(&entry);
            self.apply_to_projections(&entry);
            self.flush_if_due()?;
            progress.reach(entry.seq);
        }
        self.flush()
    }

    pub(crate) fn state_rows(&mut self) -> &mut RowCache {
        &mut self.folds[0].rows
    }

    pub(crate) fn apply_to_state(&mut self, entry: &Entry) {
        self.folds[0].apply(entry);
    }

    pub(crate) fn apply_to_projections(&mut self, entry: &Entry) {
        for projection in &mut self.folds[1..] {
            projection.apply(entry);
        }
    }

    pub(crate) fn flush_if_due(&mut self) -> Result<(), EngineError> {
        let unflushed_events = lowest_cursor(&self.folds) - self.flushed;
        if unflushed_events >= UNFLUSHED_EVENTS_MAX { self.flush() } else { Ok(()) }
    }

    /// Writes every fold's changed rows and its cursor, all or nothing. Call it only when every
    /// folded event is durable.
    pub(crate) fn flush(&mut self) -> Result<(), EngineError> {
        let folded = lowest_cursor(&self.folds);
        if folded == self.flushed {
            return Ok(());
        }
        for fold in &mut self.folds {
            fold.rows.check()?;
            fold.rows.put(Key::all(), StoredCursor(fold.cursor));
        }
        self.store.write_rows(self.folds.iter_mut().map(|fold| fold.rows.take_changes()))?;
        self.flushed = folded;
        Ok(())
    }
}

fn lowest_cursor(folds: &[LiveFold]) -> Seq {
    folds.iter().map(|fold| fold.cursor).min().unwrap_or(0)
}
