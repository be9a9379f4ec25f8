//! Reading the log and its folds at one moment.

use std::ops::Range;

use talon_domain::{Entry, Event, Generations, InForce, Key, Row, Seq};
use talon_log::{LogError, Record, SigningKey, Table, VerifierKey, View};

use crate::cache::decode;
use crate::folds::Tables;
use crate::{EngineError, Fold, State};

/// Its methods may wait for the disk.
#[derive(Clone)]
pub struct Reader {
    pub(crate) view: View,
    pub(crate) key: SigningKey,
    pub(crate) tables: Tables,
}

pub fn entry_of(record: &Record) -> Result<Entry, EngineError> {
    let Record { log, seq, time, mac, .. } = *record;
    let event =
        ciborium::from_reader(record.event()).map_err(|_| EngineError::UnknownEvent(seq))?;
    Ok(Entry { log, seq, time, mac, event })
}

/// It is asked of every record, so it decodes only the kinds that can have a key.
pub fn verifier_key_in(event: &[u8]) -> Option<VerifierKey> {
    event.get(2..).filter(|kind| kind.starts_with(b"log_") || kind.starts_with(b"keys_"))?;
    match ciborium::from_reader(event).ok()? {
        Event::LogCreated { verifier_key } => verifier_key.parse().ok(),
        Event::LogContinued(it) => it.verifier_key.parse().ok(),
        Event::KeysRotated(it) => it.verifier_key.parse().ok(),
        _ => None,
    }
}

impl Reader {
    pub fn last_seq(&self) -> Result<Seq, EngineError> {
        Ok(self.view.last_seq()?)
    }

    /// Each record's MAC is checked as it is read.
    pub fn entries(&self, from: Seq) -> impl Iterator<Item = Result<Entry, EngineError>> + use<> {
        self.view.records(from, &self.key).map(|record| entry_of(&record?))
    }

    /// A record that is known to exist.
    pub fn entry(&self, seq: Seq) -> Result<Entry, EngineError> {
        entry_of(&self.record(seq)?)
    }

    pub fn record(&self, seq: Seq) -> Result<Record, EngineError> {
        Ok(self.view.record(seq, &self.key)?)
    }

    pub fn records(&self) -> impl Iterator<Item = Result<Record, LogError>> + use<> {
        self.view.records(1, &self.key)
    }

    pub fn log(&self) -> &View {
        &self.view
    }

    pub fn fold<F: Fold>(&self) -> FoldView<'_> {
        let found = self.tables.iter().find(|(name, _)| *name == F::NAME);
        FoldView { view: &self.view, table: &found.expect("the engine hosts this fold").1 }
    }

    pub(crate) fn generations(&self) -> Result<Generations, EngineError> {
        let mut generations = Generations::default();
        if let Some(in_force) = self.fold::<State>().get(&InForce::key())? {
            let records =
                self.entries(in_force.first_part).zip(in_force.first_part..=in_force.activated);
            for (entry, _) in records {
                generations.observe(&entry?.event)?;
            }
        }
        // A copy may end between a generation's parts.
        let mut first = self.last_seq()? + 1;
        while first > 1 && matches!(self.entry(first - 1)?.event, Event::GenerationPart { .. }) {
            first -= 1;
        }
        for entry in self.entries(first) {
            generations.observe(&entry?.event)?;
        }
        Ok(generations)
    }
}

#[derive(Clone, Copy)]
pub struct FoldView<'a> {
    view: &'a View,
    table: &'a Table,
}

impl FoldView<'_> {
    pub fn get<R: Row>(&self, key: &Key<R>) -> Result<Option<R>, EngineError> {
        self.view.row(self.table, key.as_bytes())?.map(decode).transpose()
    }

    pub fn range<R: Row>(
        &self,
        keys: Range<Key<R>>,
    ) -> impl DoubleEndedIterator<Item = Result<R, EngineError>> + use<R> {
        let rows = self.view.rows(self.table, keys.start.into_bytes()..keys.end.into_bytes());
        rows.map(|row| decode(row?))
    }

    pub fn under<R: Row>(
        &self,
        prefix: Key<R>,
    ) -> impl DoubleEndedIterator<Item = Result<R, EngineError>> + use<R> {
        // No key part starts with a longer run of the highest byte.
        self.range(prefix.clone()..prefix.bytes([0xFF; 33]))
    }
}
