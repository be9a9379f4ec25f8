//! A fold's rows in memory, over its table on disk.
//!
//! A change stays here until the table has it, which happens only after its event is durable. So
//! this is also the overlay on which a batch is decided.

use std::any::Any;
use std::collections::hash_map::Entry;

use foldhash::fast::RandomState;
use quick_cache::UnitWeighter;
use quick_cache::unsync::{Cache, DefaultLifecycle};
use talon_domain::encoding::to_cbor;
use talon_domain::ids::Seq;
use talon_domain::state::{Key, Row, Rows};
use talon_log::{RowWrite, Table};

use crate::EngineError;

/// How many unchanged rows each fold keeps in memory. A key that has no row counts too.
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

/// What is known of one key.
#[derive(Default)]
struct Slot {
    row: Option<Box<dyn AnyRow>>,
    /// The table is known not to have this key, even after the changes that have been taken.
    is_unstored: bool,
    /// The record that last changed the row, or 0 if it is as it was loaded.
    changed_at: Seq,
    /// The latest change has yet to be taken for writing.
    is_dirty: bool,
}

const TABLE_BYTE_IS_SHARED: &str = "two kinds of row in one fold share a table byte";

impl Slot {
    /// A row that cannot be read counts as absent, and the first such error is kept in `fault`.
    fn load<R: Row>(table: &Table, key: &[u8], fault: &mut Option<EngineError>) -> Self {
        match read_row::<R>(table, key) {
            Ok(Some(row)) => return Self { row: Some(Box::new(row)), ..Self::default() },
            Ok(None) => {}
            Err(error) => {
                fault.get_or_insert(error);
            }
        }
        Self { is_unstored: true, ..Self::default() }
    }

    /// Gives the write that brings the table up to this slot, if it needs one.
    fn take_change(&mut self, key: &[u8]) -> Option<RowWrite> {
        let was_unstored = self.is_unstored;
        self.is_dirty = false;
        self.is_unstored = self.row.is_none();
        match &self.row {
            Some(row) => Some((key.to_vec(), Some(row.encode()))),
            // A row that came and went between two flushes costs no write.
            None if was_unstored => None,
            None => Some((key.to_vec(), None)),
        }
    }

    fn row<R: Row>(&self) -> Option<&R> {
        let row: &dyn Any = self.row.as_deref()?;
        Some(row.downcast_ref().expect(TABLE_BYTE_IS_SHARED))
    }

    fn row_or_new<R: Row>(&mut self, new: impl FnOnce() -> R) -> &mut R {
        let row: &mut dyn Any = self.row.get_or_insert_with(|| Box::new(new())).as_mut();
        row.downcast_mut().expect(TABLE_BYTE_IS_SHARED)
    }
}

fn read_row<R: Row>(table: &Table, key: &[u8]) -> Result<Option<R>, EngineError> {
    table.get(key)?.map(decode).transpose()
}

/// The rows of one fold, with every change that has been made to them. Use it through [`Rows`].
///
/// A row that cannot be read appears to be absent. The engine then stops before anything that
/// followed from that is stored or answered.
pub struct RowCache {
    table: Table,
    /// The changes that the table may lack. They are kept apart so that none can be evicted.
    changed: foldhash::HashMap<Vec<u8>, Slot>,
    /// Rows as the table has them. No key is both here and in `changed`.
    unchanged: Cache<Vec<u8>, Slot, UnitWeighter, RandomState>,
    fault: Option<EngineError>,
    /// The record that is being folded, or was folded last.
    position: Seq,
    /// Every row that was changed after this record is in `changed`.
    released_through: Seq,
    /// The latest record that changed any row which was read since this was reset.
    newest_change_read: Seq,
}

impl RowCache {
    pub(crate) fn over(table: Table) -> Self {
        let unchanged = Cache::with(
            CACHED_ROWS_MAX,
            CACHED_ROWS_MAX as u64,
            UnitWeighter,
            RandomState::default(),
            DefaultLifecycle::default(),
        );
        Self {
            table,
            changed: foldhash::HashMap::default(),
            unchanged,
            fault: None,
            position: 0,
            released_through: Seq::MAX,
            newest_change_read: 0,
        }
    }

    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    /// Notes that the table has the changes of all records up to this one, and of no later one.
    pub(crate) fn resume_after(&mut self, record: Seq) {
        self.position = record;
        self.released_through = record;
    }

    /// Notes that the changes from here on follow from this record.
    pub(crate) fn advance_to(&mut self, record: Seq) {
        self.position = record;
    }

    /// Works as [`Rows::upsert`], for a key that no record before `first_record` can have changed. That
    /// usually spares a look at the disk for a row that does not exist.
    pub fn upsert_since<R: Row>(
        &mut self,
        first_record: Seq,
        key: Key<R>,
        new: impl FnOnce() -> R,
        change: impl FnOnce(&mut R),
    ) {
        let slot = if first_record > self.released_through {
            self.slot_to_change(key, |_, _, _| Slot { is_unstored: true, ..Slot::default() })
        } else {
            self.slot_to_change(key, Slot::load::<R>)
        };
        change(slot.row_or_new(new));
    }

    /// Runs `look`, and also gives the latest record that changed a row which it read.
    pub(crate) fn trace<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> (T, Seq) {
        self.newest_change_read = 0;
        let seen = look(self);
        (seen, self.newest_change_read)
    }

    /// Fails if any read has failed, in which case nothing that followed it may be kept.
    pub(crate) fn check(&mut self) -> Result<(), EngineError> {
        match self.fault.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Gives the changes since the last call, which the caller must write in the order of the calls.
    /// They stay in memory until a later call says that the table has all changes `stored_through`
    /// their record.
    pub(crate) fn take_changes(&mut self, stored_through: Seq) -> Vec<RowWrite> {
        // While another fold is rebuilt, this table can be further than the caller knows.
        self.released_through = self.released_through.max(stored_through);
        let is_stored = |slot: &Slot| !slot.is_dirty && slot.changed_at <= stored_through;
        for (key, slot) in self.changed.extract_if(|_, slot| is_stored(slot)) {
            if slot.row.is_some() {
                self.unchanged.insert(key, slot);
            }
        }
        let dirty = self.changed.iter_mut().filter(|(_, slot)| slot.is_dirty);
        dirty.filter_map(|(key, slot)| slot.take_change(key)).collect()
    }

    /// Marks a key as changed. If it is not in memory, `miss` makes its slot.
    fn slot_to_change<R: Row>(
        &mut self,
        key: Key<R>,
        miss: impl FnOnce(&Table, &[u8], &mut Option<EngineError>) -> Slot,
    ) -> &mut Slot {
        let slot = match self.changed.entry(key.into_bytes()) {
            Entry::Occupied(changed) => changed.into_mut(),
            Entry::Vacant(place) => {
                let slot = match self.unchanged.remove(place.key()) {
                    Some((_key, slot)) => slot,
                    None => miss(&self.table, place.key(), &mut self.fault),
                };
                place.insert(slot)
            }
        };
        slot.changed_at = self.position;
        slot.is_dirty = true;
        slot
    }

    /// Marks a key as changed, without reading the row that is about to be replaced.
    fn slot_to_replace<R: Row>(&mut self, key: Key<R>) -> &mut Slot {
        self.slot_to_change(key, |_, _, _| Slot::default())
    }
}

impl Rows for RowCache {
    fn get<R: Row>(&mut self, key: &Key<R>) -> Option<R> {
        let key = key.as_bytes();
        if let Some(slot) = self.changed.get(key).or_else(|| self.unchanged.get(key)) {
            self.newest_change_read = self.newest_change_read.max(slot.changed_at);
            return slot.row().cloned();
        }
        let slot = Slot::load::<R>(&self.table, key, &mut self.fault);
        let row = slot.row().cloned();
        self.unchanged.insert(key.to_vec(), slot);
        row
    }

    fn put<R: Row>(&mut self, key: Key<R>, row: R) {
        self.slot_to_replace(key).row = Some(Box::new(row));
    }

    fn insert<R: Row>(&mut self, key: Key<R>, row: R) {
        let slot = self.slot_to_replace(key);
        slot.row = Some(Box::new(row));
        slot.is_unstored = true;
    }

    fn remove<R: Row>(&mut self, key: Key<R>) {
        self.slot_to_replace(key).row = None;
    }

    fn upsert<R: Row>(
        &mut self,
        key: Key<R>,
        new: impl FnOnce() -> R,
        change: impl FnOnce(&mut R),
    ) {
        let slot = self.slot_to_change(key, Slot::load::<R>);
        change(slot.row_or_new(new));
    }
}

#[cfg(test)]
mod tests {
    use talon_log::Store;
    use tempfile::TempDir;

    use super::*;

    const MORE_THAN_FIT: u64 = CACHED_ROWS_MAX as u64 + 1000;

    #[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize)]
    struct Mark(u64);

    impl Row for Mark {
        const TABLE: u8 = b'm';
    }

    fn empty_rows(store: &Store) -> RowCache {
        RowCache::over(store.tables(&["marks".into()]).unwrap().remove(0))
    }

    /// Writes the changes at once, and gives them.
    fn flush(rows: &mut RowCache, store: &Store) -> Vec<RowWrite> {
        let writes = rows.take_changes(Seq::MAX);
        store.write_rows([(rows.table(), writes.clone())]).unwrap();
        writes
    }

    fn key(number: u64) -> Key<Mark> {
        Key::all().number(number)
    }

    #[test]
    fn looking_for_keys_that_do_not_exist_is_bounded_and_loses_no_change() {
        let dir = TempDir::new().unwrap();
        let mut rows = empty_rows(&Store::open(dir.path()).unwrap());
        rows.put(Key::all().text("unflushed"), Mark(0));
        for number in 0..MORE_THAN_FIT {
            assert!(rows.get(&key(number)).is_none());
        }
        assert!(rows.unchanged.len() <= CACHED_ROWS_MAX, "{}", rows.unchanged.len());
        assert_eq!(rows.take_changes(0).len(), 1);
    }

    #[test]
    fn more_changes_than_the_cache_holds_are_all_written_and_a_busy_row_stays_in_memory() {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let mut rows = empty_rows(&store);
        let busy = key(u64::MAX);
        assert_eq!(rows.get(&busy), None);
        assert_eq!(rows.get(&busy), None);
        for number in 0..MORE_THAN_FIT {
            rows.put(key(number), Mark(number));
        }
        flush(&mut rows, &store);
        assert_eq!(flush(&mut rows, &store), []);
        assert!(rows.changed.is_empty());
        assert!(rows.unchanged.len() <= CACHED_ROWS_MAX);
        assert!(rows.unchanged.contains_key(busy.as_bytes()));
        for number in 0..MORE_THAN_FIT {
            assert_eq!(rows.get(&key(number)), Some(Mark(number)));
        }
    }

    #[test]
    fn a_removal_is_written_only_if_the_table_may_have_the_row() {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let mut rows = empty_rows(&store);
        rows.insert(key(1), Mark(1));
        flush(&mut rows, &store);

        rows.insert(key(2), Mark(2));
        rows.remove(key(2));
        rows.remove(key(1));
        assert_eq!(rows.get(&key(1)), None);
        assert_eq!(flush(&mut rows, &store), [(key(1).into_bytes(), None)]);
        assert_eq!(flush(&mut rows, &store), []);
        assert_eq!(rows.get(&key(1)), None);
    }

    #[test]
    fn a_change_that_was_taken_stays_in_memory_until_the_table_has_it() {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let mut rows = empty_rows(&store);
        rows.advance_to(1);
        rows.put(key(1), Mark(1));
        flush(&mut rows, &store);

        rows.advance_to(2);
        rows.remove(key(1));
        assert_eq!(rows.take_changes(1), [(key(1).into_bytes(), None)]);
        assert_eq!(rows.take_changes(1), []);
        assert_eq!(rows.trace(|rows| rows.get(&key(1))), (None, 2), "the table still has the row");
        assert_eq!(rows.trace(|rows| rows.get(&key(2))), (None, 0));
    }

    #[test]
    fn a_row_that_has_left_memory_is_read_again_before_it_is_changed() {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let mut rows = empty_rows(&store);
        rows.resume_after(9);
        for record in 10..20 {
            rows.advance_to(record);
            rows.upsert_since(10, key(1), || Mark(0), |Mark(count)| *count += 1);
            let writes = rows.take_changes(record - 1);
            store.write_rows([(rows.table(), writes)]).unwrap();
            if record % 3 == 0 {
                assert_eq!(rows.take_changes(record), []);
            }
            rows.unchanged.clear();
        }
        assert_eq!(rows.get(&key(1)), Some(Mark(10)));
    }

    #[test]
    fn a_stored_row_is_kept_while_another_fold_is_rebuilt_from_an_earlier_record() {
        let dir = TempDir::new().unwrap();
        let store = Store::open(dir.path()).unwrap();
        let mut rows = empty_rows(&store);
        rows.put(key(1), Mark(1));
        flush(&mut rows, &store);

        let mut rows = empty_rows(&store);
        rows.resume_after(15);
        assert_eq!(rows.take_changes(0), []);
        rows.advance_to(16);
        rows.upsert_since(10, key(1), || Mark(0), |Mark(count)| *count += 1);
        assert_eq!(rows.get(&key(1)), Some(Mark(2)));
    }
}
