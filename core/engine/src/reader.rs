//! Reading the log and its folds at one moment.

use std::ops::Range;

use talon_domain::event::{Entry, Event};
use talon_domain::ids::Seq;
use talon_domain::policy::Generations;
use talon_domain::state::{InForce, Key, Row, Rows};
use talon_log::{LogError, Record, SigningKey, Table, View};

use crate::cache::decode;
use crate::fold::Tables;
use crate::{EngineError, Fold, RowCache, entry_of, verifier_key_in};

/// The log and every fold at one moment. Later records never show in it.
///
/// Its methods may wait for the disk. Each record's MAC is checked as the record is read.
#[derive(Clone)]
pub struct Reader {
    view: View,
    key: SigningKey,
    tables: Tables,
}

impl Reader {
    pub(crate) fn new(view: View, key: SigningKey, tables: Tables) -> Self {
        Self { view, key, tables }
    }

    /// The number of the last record, or 0 if there is none.
    pub fn last_seq(&self) -> Result<Seq, EngineError> {
        Ok(self.view.last_seq()?)
    }

    /// The entries from record `from` to the end. A damaged record gives an error, and is the last.
    pub fn entries(&self, from: Seq) -> impl Iterator<Item = Result<Entry, EngineError>> + use<> {
        self.view.records(from, &self.key).map(|record| entry_of(&record?))
    }

    /// The entry of a record that is known to exist. One that does not is reported as damage.
    pub fn entry(&self, seq: Seq) -> Result<Entry, EngineError> {
        entry_of(&self.record(seq)?)
    }

    /// Works as [`entry`](Self::entry), but leaves the event undecoded.
    pub fn record(&self, seq: Seq) -> Result<Record, EngineError> {
        Ok(self.view.record(seq, &self.key)?)
    }

    /// Every record from the first, undecoded. A damaged record gives an error, and is the last.
    pub fn records(&self) -> impl Iterator<Item = Result<Record, LogError>> + use<> {
        self.view.records(1, &self.key)
    }

    /// The records with these numbers, which must rise and be in the log.
    pub fn records_at(&self, seqs: &[Seq]) -> Result<Vec<Record>, LogError> {
        if let [first, .., last] = *seqs
            && last - first + 1 == seqs.len() as u64
        {
            // A scan is much quicker than a look for each.
            return self.view.records(first, &self.key).take(seqs.len()).collect();
        }
        seqs.iter().map(|seq| self.view.record(*seq, &self.key)).collect()
    }

    /// Checks these records, and the nodes of the tree that they complete.
    pub fn verify(&self, records: Range<Seq>) -> Result<(), LogError> {
        self.view.verify_records(records, &self.key, verifier_key_in)
    }

    /// The store at the same moment, for proofs and sizes.
    pub fn log(&self) -> &View {
        &self.view
    }

    /// The rows of the fold `F`. This panics if the engine was not started with that fold.
    pub fn fold<F: Fold>(&self) -> FoldView<'_> {
        let table = self.tables.of::<F>().expect("the engine hosts this fold");
        FoldView { view: &self.view, table }
    }

    /// Rebuilds the generation in force, and the parts of a next one, without reading the whole log.
    /// `state` must be at this reader's last record.
    pub(crate) fn generations(&self, state: &mut RowCache) -> Result<Generations, EngineError> {
        let in_force = state.get(&InForce::key());
        state.check()?;
        let mut generations = Generations::default();
        if let Some(in_force) = in_force {
            let its_records = in_force.first_part..=in_force.activated;
            for (_seq, entry) in its_records.zip(self.entries(in_force.first_part)) {
                generations.observe(&entry?.event)?;
            }
        }
        // A copy of a shared log may end between a generation's parts.
        for entry in self.entries(self.start_of_trailing_parts()?) {
            generations.observe(&entry?.event)?;
        }
        Ok(generations)
    }

    /// The first of the generation parts at the end of the log, or one past the end if it has none.
    fn start_of_trailing_parts(&self) -> Result<Seq, EngineError> {
        let mut first = self.last_seq()? + 1;
        while first > 1 && matches!(self.entry(first - 1)?.event, Event::GenerationPart { .. }) {
            first -= 1;
        }
        Ok(first)
    }
}

/// One fold's rows, at the moment of the [`Reader`] that gave them.
#[derive(Clone, Copy)]
pub struct FoldView<'a> {
    view: &'a View,
    table: &'a Table,
}

impl FoldView<'_> {
    /// The row under this key, or `None` if there is none.
    pub fn get<R: Row>(&self, key: &Key<R>) -> Result<Option<R>, EngineError> {
        self.view.row(self.table, key.as_bytes())?.map(decode).transpose()
    }

    /// The rows from the range's start up to, but not including, its end, in the order of their keys.
    pub fn range<R: Row>(
        &self,
        keys: Range<Key<R>>,
    ) -> impl DoubleEndedIterator<Item = Result<R, EngineError>> + use<R> {
        let rows = self.view.rows(self.table, keys.start.into_bytes()..keys.end.into_bytes());
        rows.map(|row| decode(row?))
    }

    /// The rows whose keys start with `prefix`, in the order of their keys.
    pub fn under<R: Row>(
        &self,
        prefix: Key<R>,
    ) -> impl DoubleEndedIterator<Item = Result<R, EngineError>> + use<R> {
        // No key part starts with a longer run of the highest byte.
        self.range(prefix.clone()..prefix.bytes([0xFF; 33]))
    }
}
