//! Folds a log anew, in a scratch store, with the same folds that a server hosts.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::policy::{Generation, Generations};
use talon_log::{DiskReserve, RowWrite, SigningKey, Store};

use crate::fold::Tables;
use crate::{EngineError, Hosted, Reader, RowCache};

/// Nothing waits for these rows, so they are written only to bound the memory that they take.
const UNFLUSHED_EVENTS_MAX: u64 = 16_384;
/// Rows go to the journal, and are written again by a flush and by a compaction.
const DISK_BYTES_PER_ROW_BYTE: u64 = 3;

struct ReplayedFold {
    fold: Hosted,
    rows: RowCache,
}

/// The state and the projections, built from whichever entries the caller applies. Its memory does
/// not grow with the log.
pub struct Replay {
    store: Store,
    tables: Tables,
    /// The state comes first, and then the projections.
    folds: Vec<ReplayedFold>,
    generations: Generations,
    unflushed_events: u64,
    scratch: PathBuf,
    reserve: DiskReserve,
}

impl Replay {
    /// Keeps the rows in `scratch`, an empty or absent directory that the caller removes afterwards.
    pub fn new(scratch: &Path, projections: &[Hosted]) -> Result<Self, EngineError> {
        let store = Store::open(scratch)?;
        let hosted = Hosted::state_and(projections);
        let table_names: Vec<_> = hosted.iter().map(|fold| fold.name.to_owned()).collect();
        let tables = store.tables(&table_names)?;
        let mut folds = Vec::new();
        for (fold, table) in hosted.iter().zip(&tables) {
            folds.push(ReplayedFold { fold: *fold, rows: RowCache::over(table.clone()) });
        }
        Ok(Self {
            store,
            tables: Tables::new(&hosted, &tables),
            folds,
            generations: Generations::default(),
            unflushed_events: 0,
            scratch: scratch.to_owned(),
            reserve: DiskReserve::NONE,
        })
    }

    /// Makes the replay fail before its rows would take any of the reserve.
    pub fn leaving(self, reserve: DiskReserve) -> Self {
        Self { reserve, ..self }
    }

    /// Folds the next entry into the state and every projection.
    pub fn apply(&mut self, entry: &Entry) -> Result<(), EngineError> {
        self.generations.observe(&entry.event)?;
        for ReplayedFold { fold, rows } in &mut self.folds {
            (fold.apply)(rows, entry);
        }
        self.unflushed_events += 1;
        if self.unflushed_events >= UNFLUSHED_EVENTS_MAX { self.flush() } else { Ok(()) }
    }

    /// Gives the generation in force and the rows that the next decision would read.
    pub fn state(&mut self) -> (Option<&Arc<Generation>>, &mut RowCache) {
        (self.generations.current(), &mut self.folds[0].rows)
    }

    /// Gives a reader of the folds' rows as they stand. It has no records.
    pub fn reader(&mut self) -> Result<Reader, EngineError> {
        self.flush()?;
        Ok(Reader::new(self.store.view(), SigningKey::new(&[]), self.tables.clone()))
    }

    fn flush(&mut self) -> Result<(), EngineError> {
        self.unflushed_events = 0;
        let mut changes = Vec::new();
        let mut row_bytes = 0;
        for ReplayedFold { rows, .. } in &mut self.folds {
            rows.check()?;
            // Every earlier flush was written before it returned.
            let writes = rows.take_changes(Seq::MAX);
            row_bytes += writes.iter().map(bytes_of).sum::<u64>();
            changes.push((rows.table(), writes));
        }
        self.reserve.check_room(&self.scratch, row_bytes * DISK_BYTES_PER_ROW_BYTE)?;
        Ok(self.store.write_rows(changes)?)
    }
}

fn bytes_of(write: &RowWrite) -> u64 {
    let (key, value) = write;
    (key.len() + value.as_ref().map_or(0, Vec::len)) as u64
}
