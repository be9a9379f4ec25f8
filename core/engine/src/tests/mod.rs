//! Tests of the engine on a log of its own. The simulation and the cluster's tests cover a shared one.

mod inline;
mod queue_rig;
mod stages;

use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};

use serde::{Deserialize, Serialize};
use talon_domain::command::Command;
use talon_domain::denial::IdentityFailure;
use talon_domain::encoding::to_cbor;
use talon_domain::event::Entry;
use talon_domain::ids::LogId;
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_log::{
    Appender, CheckpointSigner, Depth, Head, PrivateCopy, SigningKey, Store, Verification,
};
use tempfile::TempDir;
use tokio::task::JoinSet;

use crate::*;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
struct Total(u64);

impl Row for Total {
    const TABLE: u8 = b't';
}

/// Adds its version to a total for each record.
struct Count<const VERSION: u32>;

impl<const VERSION: u32> Fold for Count<VERSION> {
    const NAME: &'static str = "count";
    const VERSION: u32 = VERSION;

    fn apply(rows: &mut RowCache, _: &Entry) {
        rows.upsert(Key::all(), Total::default, |total| total.0 += u64::from(VERSION));
    }
}

const BY_ONE: &[Hosted] = &[Hosted::of::<Count<1>>()];
const BY_TEN: &[Hosted] = &[Hosted::of::<Count<10>>()];

fn setup(dir: &Path, projections: &'static [Hosted]) -> Setup {
    let key = SigningKey::new(&[7; 32]);
    let log = LogId([1; 16]);
    let note = std::fs::read_to_string(dir.join("checkpoint")).ok();
    let check = Verification {
        key: &key,
        note: note.as_deref(),
        kept: None,
        verifier_key_in,
        depth: Depth::Whole,
        up_to: None,
    };
    let copy = PrivateCopy::of(&dir.join("store"), dir).unwrap();
    let head = match check.of(&copy).unwrap() {
        Some((verified, _view)) => verified.head,
        None => Head::empty(log),
    };
    Setup {
        store: Store::open(&dir.join("store")).unwrap(),
        head,
        key,
        signer: CheckpointSigner::new(log, &[[9; 32]]),
        checkpoint_path: dir.join("checkpoint"),
        projections,
        clock: Box::new(Timestamp::default),
        on_commit: Box::new(drop),
        shared: None,
    }
}

fn new_work() -> Command {
    Command::RefuseIdentity { failure: IdentityFailure::Missing, sandbox: None }
}

async fn total(engine: &Engine) -> u64 {
    total_in(&engine.read().await.unwrap())
}

fn total_in(reader: &Reader) -> u64 {
    let Total(total) = reader.fold::<Count<1>>().get(&Key::all()).unwrap().unwrap();
    total
}

#[tokio::test]
async fn a_fold_goes_on_from_its_cursor_and_a_new_version_starts_again() {
    let dir = TempDir::new().unwrap();
    for (projections, expected) in [(BY_ONE, 2), (BY_ONE, 3), (BY_TEN, 40), (BY_ONE, 5)] {
        let engine = Engine::start(setup(dir.path(), projections)).unwrap();
        engine.submit(new_work()).await.unwrap();
        assert_eq!(total(&engine).await, expected);
    }
}

#[tokio::test]
async fn a_full_queue_sheds_new_work_and_work_whose_caller_has_gone_is_dropped() {
    let dir = TempDir::new().unwrap();
    let (tick, ticks) = mpsc::channel::<()>();
    let (asked, writer_waits) = mpsc::channel();
    let clock = Box::new(move || {
        // Once the test has dropped its ends of the channels, the clock no longer holds the writer.
        asked.send(()).ok();
        ticks.recv().ok();
        Timestamp::default()
    });
    tick.send(()).unwrap();
    let engine = Engine::start(Setup { clock, ..setup(dir.path(), BY_ONE) }).unwrap();
    let submit_and_leave =
        |command| pin!(engine.submit(command)).poll(&mut Context::from_waker(Waker::noop()));
    let counts = || Command::CountRefusals { since: Timestamp::default(), counts: [].into() };
    assert!(submit_and_leave(counts()).is_pending());
    assert_eq!(writer_waits.iter().take(2).count(), 2);

    assert!((0..4096).all(|_| submit_and_leave(new_work()).is_pending()));
    assert!(matches!(engine.submit(new_work()).await, Err(SubmitError::Overloaded)));
    assert!(submit_and_leave(counts()).is_pending());
    drop(tick);
    assert_eq!(total(&engine).await, 3, "the first record, and the two that are not new work");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn every_read_has_its_callers_last_write_and_all_folds_at_one_record() {
    let dir = TempDir::new().unwrap();
    let engine = Arc::new(Engine::start(setup(dir.path(), BY_ONE)).unwrap());
    let mut callers = JoinSet::new();
    for caller in 0..16 {
        let engine = engine.clone();
        callers.spawn(async move {
            for _ in 0..100 {
                let written = engine.submit(new_work()).await.unwrap()[0].seq;
                assert!(engine.durable_seq() >= written);
                let reader = match caller % 3 {
                    0 => engine.read().await.unwrap(),
                    1 => engine.read_through(written).await.unwrap(),
                    _ => continue,
                };
                let last = reader.last_seq().unwrap();
                assert!(last >= written);
                assert_eq!(total_in(&reader), last);
                assert_eq!(reader.entries(written).count() as u64, last - written + 1);
            }
        });
    }
    callers.join_all().await;
    assert_eq!(total(&engine).await, 1 + 16 * 100);
}

#[tokio::test]
async fn a_stopped_engine_keeps_no_view_that_would_lock_its_store() {
    let dir = TempDir::new().unwrap();
    let engine = Engine::start(setup(dir.path(), BY_ONE)).unwrap();
    assert_eq!(total(&engine).await, 1);
    engine.stop().unwrap();
    Store::open(&dir.path().join("store")).unwrap();
    assert!(engine.read_through(1).await.is_err());
}

#[tokio::test]
async fn an_unknown_event_stops_the_reader() {
    let dir = TempDir::new().unwrap();
    drop(Engine::start(setup(dir.path(), BY_ONE)).unwrap());
    let Setup { store, key, head, .. } = setup(dir.path(), BY_ONE);
    let mut log = Appender::new(store, key, head).unwrap();
    log.stage(Timestamp::default(), &to_cbor(&"from_the_future"));
    log.commit().unwrap();
    drop(log);
    assert!(matches!(Engine::start(setup(dir.path(), BY_ONE)), Err(EngineError::UnknownEvent(2))));
}

#[tokio::test]
async fn a_checkpoint_that_cannot_be_written_stops_the_engine() {
    let dir = TempDir::new().unwrap();
    let engine = Engine::start(setup(dir.path(), BY_ONE)).unwrap();
    std::fs::remove_dir_all(dir.path()).unwrap();
    // This makes a checkpoint due. The engine may have stopped already, over the first record's.
    engine.submit(new_work()).await.ok();
    engine.failed().await;
    assert!(engine.stop().unwrap_err().to_string().contains("has lost its journal"));
    assert!(matches!(engine.submit(new_work()).await, Err(SubmitError::Stopped(_))));
}
