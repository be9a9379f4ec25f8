//! Folds a log anew, in a scratch store, with the same folds that a server hosts.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;

use talon_domain::{Entry, Generation, Generations};
use talon_log::{DiskReserve, LogError, Record, SigningKey, Store};

use crate::folds::Tables;
use crate::{EngineError, Hosted, Reader, RowCache, State, entry_of};

/// Nothing waits for these rows, so they are written only to bound the memory that they take.
const UNFLUSHED_EVENTS_MAX: u64 = 16_384;
/// Rows go to the journal, and are written again by a flush and by a compaction.
const DISK_BYTES_PER_ROW_BYTE: u64 = 3;
const BATCH_RECORDS: usize = 256;
const DECODERS_MAX: usize = 4;

pub struct Replay {
    store: Store,
    tables: Tables,
    /// The state, then the projections.
    folds: Vec<(Hosted, RowCache)>,
    generations: Generations,
    unflushed: u64,
    scratch: PathBuf,
    reserve: DiskReserve,
}

impl Replay {
    pub fn new(scratch: &Path, projections: &[Hosted]) -> Result<Self, EngineError> {
        let (store, hosted) =
            (Store::open(scratch)?, [&[Hosted::of::<State>()], projections].concat());
        let tables = store.tables(&hosted.iter().map(|it| it.name.into()).collect::<Vec<_>>())?;
        let folds =
            hosted.iter().copied().zip(tables.iter().cloned().map(RowCache::over)).collect();
        let tables = hosted.iter().map(|it| it.name).zip(tables).collect();
        Ok(Self {
            store,
            tables,
            folds,
            generations: Generations::default(),
            unflushed: 0,
            scratch: scratch.to_owned(),
            reserve: DiskReserve::NONE,
        })
    }

    /// Makes the replay fail before its rows would take any of the reserve.
    pub fn leaving(self, reserve: DiskReserve) -> Self {
        Self { reserve, ..self }
    }

    pub fn apply(&mut self, entry: &Entry) -> Result<(), EngineError> {
        self.generations.observe(&entry.event)?;
        self.folds.iter_mut().for_each(|(fold, rows)| (fold.apply)(rows, entry));
        self.unflushed += 1;
        if self.unflushed < UNFLUSHED_EVENTS_MAX { Ok(()) } else { self.flush() }
    }

    /// The generation in force, and the rows that a decision would read.
    pub fn state(&mut self) -> (Option<&Arc<Generation>>, &mut RowCache) {
        (self.generations.current(), &mut self.folds[0].1)
    }

    fn flush(&mut self) -> Result<(), EngineError> {
        self.unflushed = 0;
        self.folds.iter_mut().try_for_each(|(_, rows)| rows.check())?;
        let changes: Vec<_> = self.folds.iter_mut().map(|(_, rows)| rows.take_changes()).collect();
        let rows = changes.iter().flat_map(|(_, rows)| rows);
        let row_bytes: usize =
            rows.map(|(key, value)| key.len() + value.as_ref().map_or(0, Vec::len)).sum();
        self.reserve.check_room(&self.scratch, row_bytes as u64 * DISK_BYTES_PER_ROW_BYTE)?;
        Ok(self.store.write_rows(changes)?)
    }

    /// It has the folds' rows, and no records.
    pub fn reader(&mut self) -> Result<Reader, EngineError> {
        self.flush()?;
        Ok(Reader {
            view: self.store.view(),
            key: SigningKey::new(&[]),
            tables: self.tables.clone(),
        })
    }
}

/// Reads on one thread and decodes on others, which is most of a replay's work. Entries arrive in order.
pub fn decode_in_order<E: From<EngineError>>(
    mut records: impl Iterator<Item = Result<Record, LogError>> + Send,
    mut take: impl FnMut(&Entry) -> Result<ControlFlow<()>, E>,
) -> Result<(), E> {
    let decoders = thread::available_parallelism().map_or(1, NonZero::get).min(DECODERS_MAX);
    thread::scope(|scope| {
        let start = |_| {
            let ((to_decoder, batches), (decoded, entries)) =
                (mpsc::sync_channel::<Vec<_>>(2), mpsc::sync_channel(2));
            let decode = |record: Result<Record, LogError>| entry_of(&record?);
            scope.spawn(move || {
                batches
                    .iter()
                    .try_for_each(|it| decoded.send(it.into_iter().map(decode).collect::<Vec<_>>()))
            });
            (to_decoder, entries)
        };
        let (inputs, outputs): (Vec<_>, Vec<_>) = (0..decoders).map(start).unzip();
        scope.spawn(move || {
            for input in inputs.iter().cycle() {
                let batch: Vec<_> = records.by_ref().take(BATCH_RECORDS).collect();
                if batch.is_empty() || input.send(batch).is_err() {
                    break;
                }
            }
        });
        for entry in outputs.iter().cycle().map_while(|output| output.recv().ok()).flatten() {
            if take(&entry?)?.is_break() {
                break;
            }
        }
        Ok(())
    })
}
