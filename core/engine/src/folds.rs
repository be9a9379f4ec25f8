//! Folds as caches: each has a version and a cursor, and is rebuilt from the log when need be.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use talon_domain::{Entry, Key, Row, Rows, STATE_VERSION, Seq};
use talon_log::{DamageKind, Store, Table};

use crate::progress::Progress;
use crate::{EngineError, Reader, RowCache};

/// Rows reach the store after this many events, or sooner for a reader. Until then the changes to
/// one row cost one write, and a crash costs only folding these events again.
const UNFLUSHED_EVENTS_MAX: u64 = 512;

pub trait Fold {
    const NAME: &'static str;
    /// Raise it when `apply` or a row changes.
    const VERSION: u32;

    fn apply(rows: &mut RowCache, entry: &Entry);
}

/// The rows that decisions read.
pub struct State;

impl Fold for State {
    const NAME: &'static str = "state";
    const VERSION: u32 = STATE_VERSION;

    fn apply(rows: &mut RowCache, entry: &Entry) {
        talon_domain::apply(rows, entry);
    }
}

/// A fold, as a value.
#[derive(Clone, Copy)]
pub struct Hosted {
    pub(crate) name: &'static str,
    version: u32,
    pub(crate) apply: fn(&mut RowCache, &Entry),
}

impl Hosted {
    pub const fn of<F: Fold>() -> Self {
        Self { name: F::NAME, version: F::VERSION, apply: F::apply }
    }
}

/// The last record that a fold's stored rows reflect.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
struct Cursor(Seq);

impl Row for Cursor {
    const TABLE: u8 = 0;
}

pub(crate) type Tables = Arc<[(&'static str, Table)]>;

pub(crate) struct Running {
    fold: Hosted,
    pub(crate) rows: RowCache,
    cursor: Seq,
}

impl Running {
    pub(crate) fn apply(&mut self, entry: &Entry) {
        if entry.seq > self.cursor {
            assert_eq!(entry.seq, self.cursor + 1, "a fold skipped a record");
            (self.fold.apply)(&mut self.rows, entry);
            self.cursor = entry.seq;
        }
    }
}

pub(crate) struct Folds {
    store: Store,
    pub(crate) tables: Tables,
    /// The state, then the projections.
    running: Vec<Running>,
    flushed: Seq,
}

impl Folds {
    pub(crate) fn open(store: Store, projections: &[Hosted]) -> Result<Self, EngineError> {
        let hosted = [&[Hosted::of::<State>()], projections].concat();
        // Another version has another table, which starts empty.
        let names: Vec<_> = hosted.iter().map(|it| format!("{}-{}", it.name, it.version)).collect();
        let tables: Tables = hosted.iter().map(|it| it.name).zip(store.tables(&names)?).collect();
        let start = |(fold, (_, table)): (Hosted, &(_, Table))| {
            let mut rows = RowCache::over(table.clone());
            let Cursor(cursor) = rows.get(&Key::all()).unwrap_or_default();
            rows.check().map(|()| Running { fold, rows, cursor })
        };
        let running: Vec<_> =
            hosted.into_iter().zip(&*tables).map(start).collect::<Result<_, _>>()?;
        let flushed = running.iter().map(|fold| fold.cursor).min().unwrap_or(0);
        Ok(Self { store, tables, running, flushed })
    }

    pub(crate) fn catch_up(&mut self, log: &Reader) -> Result<(), EngineError> {
        let last = log.last_seq()?;
        if let Some(ahead) = self.running.iter().find(|fold| fold.cursor > last) {
            let detail = format!("the log ends at record {last}, and had {}", ahead.cursor);
            return Err(DamageKind::CutShort.at(last + 1, detail).into());
        }
        let mut progress = Progress::start("building the views from the log", self.flushed, last);
        for entry in log.entries(self.flushed + 1) {
            let entry = entry?;
            self.running.iter_mut().for_each(|fold| fold.apply(&entry));
            self.flush_if_due()?;
            progress.reach(entry.seq);
        }
        self.flush()
    }

    pub(crate) fn state(&mut self) -> &mut Running {
        &mut self.running[0]
    }

    pub(crate) fn project(&mut self, entry: &Entry) {
        self.running[1..].iter_mut().for_each(|fold| fold.apply(entry));
    }

    fn folded(&self) -> Seq {
        self.running.iter().map(|fold| fold.cursor).min().unwrap_or(0)
    }

    pub(crate) fn flush_if_due(&mut self) -> Result<(), EngineError> {
        if self.folded() - self.flushed >= UNFLUSHED_EVENTS_MAX { self.flush() } else { Ok(()) }
    }

    /// Call it only when every folded event is durable.
    pub(crate) fn flush(&mut self) -> Result<(), EngineError> {
        if self.folded() == self.flushed {
            return Ok(());
        }
        for fold in &mut self.running {
            fold.rows.check()?;
            fold.rows.put(Key::all(), Cursor(fold.cursor));
        }
        self.store.write_rows(self.running.iter_mut().map(|fold| fold.rows.take_changes()))?;
        self.flushed = self.folded();
        Ok(())
    }
}
