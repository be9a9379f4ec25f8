//! A fold's rows in memory, over its table on disk.
//!
//! Changes stay here until they are flushed, which happens only after their events are durable.
//! So this is also the overlay on which a batch is decided.

use std::any::Any;
use std::collections::hash_map::Entry;

use talon_domain::{Key, Row, Rows, to_cbor};
use talon_log::{RowWrite, Table};

use crate::EngineError;

/// Past this, the cache starts again from empty. Busy rows are back after one read each.
const CACHED_ROWS_MAX: usize = 65_536;

trait AnyRow: Any + Send {
    fn encode(&self) -> Vec<u8>;
}

impl<R: Row> AnyRow for R {
    fn encode(&self) -> Vec<u8> {
        to_cbor(self)
    }
}

pub(crate) fn decode<R: Row>(bytes: impl AsRef<[u8]>) -> Result<R, EngineError> {
    ciborium::from_reader(bytes.as_ref()).map_err(|_| EngineError::UnreadableRow)
}

#[derive(Default)]
struct Slot {
    row: Option<Box<dyn AnyRow>>,
    dirty: bool,
    /// The table is known not to have this key.
    unstored: bool,
}

impl Slot {
    fn row<R: Row>(&mut self) -> Option<&mut R> {
        let row: &mut dyn Any = self.row.as_deref_mut()?;
        Some(row.downcast_mut().expect("two kinds of row in one fold share a table byte"))
    }
}

pub struct RowCache {
    table: Table,
    slots: foldhash::HashMap<Vec<u8>, Slot>,
    dirty: Vec<Vec<u8>>,
    fault: Option<EngineError>,
}

fn load<R: Row>(table: &Table, key: &[u8], fault: &mut Option<EngineError>) -> Slot {
    let read = || table.get(key)?.map(decode::<R>).transpose();
    let row = read().unwrap_or_else(|error| {
        fault.get_or_insert(error);
        None
    });
    Slot { unstored: row.is_none(), row: row.map(|row| Box::new(row) as _), dirty: false }
}

impl RowCache {
    pub(crate) fn over(table: Table) -> Self {
        Self { table, slots: foldhash::HashMap::default(), dirty: Vec::new(), fault: None }
    }

    /// Fails if any read has failed, in which case nothing that followed it may be kept.
    pub(crate) fn check(&mut self) -> Result<(), EngineError> {
        self.fault.take().map_or(Ok(()), Err)
    }

    /// The changes since the last call. The caller writes them before it uses the cache again.
    pub(crate) fn take_changes(&mut self) -> (&Table, Vec<RowWrite>) {
        let change = |key: Vec<u8>| {
            let slot = self.slots.get_mut(&key).expect("a dirty row stays until it is flushed");
            let value = slot.row.as_deref().map(AnyRow::encode);
            let was_unstored = std::mem::replace(&mut slot.unstored, value.is_none());
            slot.dirty = false;
            if value.is_none() {
                self.slots.remove(&key);
            }
            // A row that came and went between two flushes costs no write.
            (value.is_some() || !was_unstored).then_some((key, value))
        };
        let changes = self.dirty.drain(..).filter_map(change).collect();
        if self.slots.len() > CACHED_ROWS_MAX {
            self.slots.clear();
        }
        (&self.table, changes)
    }

    fn changed<R: Row>(&mut self, key: Key<R>, needs_old_row: bool) -> &mut Slot {
        let mut slot = match self.slots.entry(key.into_bytes()) {
            Entry::Occupied(slot) => slot,
            Entry::Vacant(place) if needs_old_row => {
                let slot = load::<R>(&self.table, place.key(), &mut self.fault);
                place.insert_entry(slot)
            }
            Entry::Vacant(place) => place.insert_entry(Slot::default()),
        };
        if !std::mem::replace(&mut slot.get_mut().dirty, true) {
            self.dirty.push(slot.key().clone());
        }
        slot.into_mut()
    }
}

impl Rows for RowCache {
    fn get<R: Row>(&mut self, key: &Key<R>) -> Option<R> {
        let key = key.as_bytes();
        if let Some(slot) = self.slots.get_mut(key) {
            return slot.row().cloned();
        }
        // Reads alone never lead to a flush, and a caller can ask for keys that do not exist without end.
        if self.slots.len() > CACHED_ROWS_MAX + self.dirty.len() {
            self.slots.retain(|_, slot| slot.dirty);
        }
        let slot = load::<R>(&self.table, key, &mut self.fault);
        self.slots.entry(key.to_vec()).or_insert(slot).row().cloned()
    }

    fn put<R: Row>(&mut self, key: Key<R>, row: R) {
        self.changed(key, false).row = Some(Box::new(row));
    }

    fn insert<R: Row>(&mut self, key: Key<R>, row: R) {
        let slot = self.changed(key, false);
        slot.row = Some(Box::new(row));
        slot.unstored = true;
    }

    fn remove<R: Row>(&mut self, key: Key<R>) {
        self.changed(key, false).row = None;
    }

    fn upsert<R: Row>(
        &mut self,
        key: Key<R>,
        new: impl FnOnce() -> R,
        change: impl FnOnce(&mut R),
    ) {
        let slot = self.changed(key, true);
        slot.row.get_or_insert_with(|| Box::new(new()));
        slot.row().map(change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, serde::Serialize, serde::Deserialize)]
    struct Mark;

    impl Row for Mark {
        const TABLE: u8 = b'm';
    }

    #[test]
    fn looking_for_keys_that_do_not_exist_is_bounded_and_loses_no_change() {
        let dir = tempfile::tempdir().unwrap();
        let store = talon_log::Store::open(dir.path()).unwrap();
        let mut rows = RowCache::over(store.tables(&["marks".into()]).unwrap().remove(0));
        rows.put(Key::all().text("unflushed"), Mark);
        for number in 0..CACHED_ROWS_MAX as u64 + 1000 {
            assert!(rows.get::<Mark>(&Key::all().number(number)).is_none());
        }
        assert!(rows.slots.len() <= 1001, "{}", rows.slots.len());
        assert_eq!(rows.take_changes().1.len(), 1);
    }
}
