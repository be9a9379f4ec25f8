//! Writes while fjall's worker is stuck in a flush, which the tests bring about by holding its lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use fjall::AbstractTree;
use tempfile::TempDir;

use crate::backlog::SEAL_REQUESTS_MAX;
use crate::{Stall, Store, Table};

/// More than a table's memtable holds.
const LARGE_ROW_BYTES: usize = 5 * 1024 * 1024;
/// More than fjall's channel holds.
const SMALL_WRITES: usize = 1500;

struct TwoTables {
    store: Store,
    stuck: Table,
    busy: Table,
    _dir: TempDir,
}

impl TwoTables {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::open(&dir.path().join("store")).unwrap();
        let tables = store.tables(&["stuck".into(), "busy".into()]).unwrap();
        Self { store, stuck: tables[0].clone(), busy: tables[1].clone(), _dir: dir }
    }

    fn write(&self, table: &Table, bytes: usize) {
        self.store.write_rows([(table, vec![(vec![1], Some(vec![1; bytes]))])]).unwrap();
    }

    /// The caller holds the flush lock of `stuck`.
    fn start_stuck_flush(&self) {
        self.write(&self.stuck, 1);
        assert!(self.stuck.0.rotate_memtable().unwrap());
    }

    fn stall_after(&self, seconds: u64) -> Option<Stall> {
        self.store.observe_health().unwrap();
        self.store.health().stall_at(Instant::now() + Duration::from_secs(seconds))
    }
}

#[track_caller]
fn wait_until(holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(5));
    }
}

#[test]
fn a_full_memtable_takes_too_few_writes_to_fill_the_workers_channel() {
    let tables = TwoTables::new();
    let flush_lock = tables.stuck.0.tree.get_flush_lock();
    tables.start_stuck_flush();
    tables.write(&tables.busy, LARGE_ROW_BYTES);
    let full_memtable = tables.busy.0.tree.active_memtable();
    for _ in 0..SMALL_WRITES {
        tables.write(&tables.busy, 1);
    }
    // Each of its entries has put a request in the channel.
    assert_eq!(full_memtable.len(), SEAL_REQUESTS_MAX);
    assert!(tables.store.is_behind());

    drop(flush_lock);
    wait_until(|| {
        tables.write(&tables.busy, 1);
        !tables.store.is_behind()
    });
    assert!(tables.busy.0.table_count() > 0);
}

#[test]
fn writes_wait_once_memory_is_full_and_go_on_when_the_worker_does() {
    const LARGE_WRITES: usize = 6;
    let tables = Arc::new(TwoTables::new());
    let flush_lock = tables.stuck.0.tree.get_flush_lock();
    tables.start_stuck_flush();
    assert_eq!(tables.stall_after(11), Some(Stall::Flushing));
    tables.write(&tables.busy, LARGE_ROW_BYTES);
    for _ in 0..SMALL_WRITES {
        tables.write(&tables.busy, 1);
    }

    let written = Arc::new(AtomicUsize::new(0));
    let writer = thread::spawn({
        let tables = tables.clone();
        let written = written.clone();
        move || {
            for _ in 0..LARGE_WRITES {
                tables.write(&tables.busy, LARGE_ROW_BYTES);
                written.fetch_add(1, Ordering::SeqCst);
            }
        }
    });
    // Two more memtables are sealed, and one more is filled.
    wait_until(|| written.load(Ordering::SeqCst) >= 3);
    wait_until(|| tables.stall_after(11) == Some(Stall::Writing));
    assert_eq!(written.load(Ordering::SeqCst), 3);
    assert_eq!(tables.busy.0.tree.sealed_memtable_count(), 3);

    drop(flush_lock);
    wait_until(|| written.load(Ordering::SeqCst) == LARGE_WRITES);
    writer.join().unwrap();
    wait_until(|| tables.busy.0.tree.sealed_memtable_count() == 0);
    wait_until(|| tables.stall_after(5).is_none());
}

#[test]
fn a_worker_that_has_failed_is_noticed_without_a_write() {
    let tables = TwoTables::new();
    std::fs::remove_dir_all(tables.stuck.0.path()).unwrap();
    tables.write(&tables.stuck, LARGE_ROW_BYTES);
    wait_until(|| tables.store.observe_health().is_err());
}
