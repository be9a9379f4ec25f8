//! A seeded simulation of the real engine and store: random commands from every surface, reloads,
//! clock jumps, crashes and torn writes.
//!
//! `SIMULATION_SEEDS=7..8` repeats one run, and `0..1000` is a million commands.

mod checks;
mod policies;
mod world;

use std::fs;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Waker};

use talon_domain::{Command, LogId, Mac, Seq, Timestamp};
use talon_engine::{Committed, Engine, Setup, SubmitError, verifier_key_in};
use talon_log::{CheckpointSigner, Depth, Head, PrivateCopy, SigningKey, Store, Verification};
use talon_projections::FOLDS;
use tempfile::TempDir;

use self::world::World;

const COMMANDS: usize = 1000;
const LOG: LogId = LogId([1; 16]);
/// The last days of a month.
const START_MICROS: i64 = 1_798_500_000_000_000;

struct Simulation {
    /// Before its directory.
    engine: Option<Engine>,
    dir: TempDir,
    clock: Arc<AtomicI64>,
    world: World,
    answered: Vec<(Seq, Mac)>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let (dir, clock) = (TempDir::new().unwrap(), Arc::new(START_MICROS.into()));
        let mut simulation =
            Self { engine: None, dir, clock, world: World::new(seed), answered: Vec::new() };
        // From its second opening on, the journal's length is that of what it holds.
        drop(Store::open(&simulation.path("store")).unwrap());
        simulation.start();
        simulation
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    fn engine(&self) -> &Engine {
        self.engine.as_ref().unwrap()
    }

    /// As a server starts: it refuses a log that does not verify.
    fn start(&mut self) {
        let (key, note, clock) = (
            SigningKey::new(&[7; 32]),
            fs::read_to_string(self.path("checkpoint")).ok(),
            self.clock.clone(),
        );
        let (store, depth) = (self.path("store"), Depth::Whole);
        let check = Verification {
            key: &key,
            note: note.as_deref(),
            kept: None,
            verifier_key_in,
            depth,
            up_to: None,
        };
        let head = note.as_ref().and_then(|_| {
            check
                .of(&PrivateCopy::of(&store, self.dir.path()).unwrap())
                .unwrap()
                .map(|it| it.0.head)
        });
        let setup = Setup {
            store: Store::open(&store).unwrap(),
            head: head.unwrap_or(Head::empty(LOG)),
            key,
            signer: CheckpointSigner::new(LOG, &[[9; 32]]),
            checkpoint_path: self.path("checkpoint"),
            projections: FOLDS,
            clock: Box::new(move || Timestamp::from_micros(clock.load(Ordering::SeqCst))),
            on_commit: Box::new(drop),
            shared: None,
        };
        self.engine = Some(Engine::start(setup).unwrap());
    }

    /// The writer is held until all are queued, so that they are one batch whatever the threads do.
    async fn submit(&self, commands: Vec<Command>) -> Vec<Committed> {
        let ((held, is_held), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let mut context = Context::from_waker(Waker::noop());
        let mut hold =
            Box::pin(self.engine().peek(move |_| held.send(()).map(|()| released.recv())));
        assert!(hold.as_mut().poll(&mut context).is_pending() && is_held.recv().is_ok());
        let mut waiting: Vec<_> =
            commands.into_iter().map(|it| Box::pin(self.engine().submit(it))).collect();
        assert!(waiting.iter_mut().all(|it| it.as_mut().poll(&mut context).is_pending()));
        drop(release);
        let mut answers = Vec::new();
        for answer in waiting {
            match answer.await {
                Err(SubmitError::Refused(_)) => {}
                answer => answers.push(answer.unwrap()),
            }
        }
        answers
    }

    /// The process dies during a batch, which it never answers. None, some or all of that write is
    /// on the disk, followed by nothing or by zeros, and the checkpoint is the one from before.
    async fn crash_during(&mut self, commands: Vec<Command>) {
        let (journal, note) = (
            self.path("store/0.jnl"),
            self.engine().durable_head().checkpoint(&self.engine().signer()),
        );
        self.engine().peek(|_| ()).await.unwrap();
        let synced = journal.metadata().unwrap().len();
        self.submit(commands).await;
        self.engine = None;
        let (file, random) =
            (fs::File::options().write(true).open(&journal).unwrap(), &mut self.world.random);
        let written = file.metadata().unwrap().len();
        let left = [
            synced,
            written,
            random.u64(synced..=written),
            random.u64(synced..=written.min(synced + 4000)),
        ][random.usize(..4)];
        file.set_len(left)
            .and_then(|()| file.set_len(if random.bool() { written } else { left }))
            .unwrap();
        fs::write(self.path("checkpoint"), note).unwrap();
        self.start();
        self.world.lose_the_process();
    }

    async fn run(mut self) -> World {
        let mut submitted = 0;
        while submitted < COMMANDS {
            self.clock.fetch_add(self.world.clock_step_micros(), Ordering::SeqCst);
            let commands = self.world.commands(self.engine.as_ref().unwrap()).await;
            submitted += commands.len();
            match self.world.random.u8(..60) {
                0 => self.crash_during(commands).await,
                luck => {
                    for entry in self.submit(commands).await.into_iter().flatten() {
                        self.answered.push((entry.seq, entry.mac));
                        self.world.observe(&entry);
                    }
                    if luck < 4 {
                        self.engine().read().await.unwrap();
                    }
                }
            }
        }
        let (reader, now) = (
            self.engine().read().await.unwrap(),
            Timestamp::from_micros(self.clock.load(Ordering::SeqCst)),
        );
        checks::nothing_answered_is_lost(&reader, &self.answered);
        checks::no_budget_is_overspent(&reader);
        checks::a_replay_agrees(&reader, &self.path("replay"), now);
        self.world
    }
}

fn seeds() -> Range<u64> {
    let chosen = std::env::var("SIMULATION_SEEDS").unwrap_or("0..8".into());
    let (from, to) = chosen.split_once("..").unwrap();
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn no_run_loses_doubles_or_overspends_anything_and_each_replays_to_its_live_views() {
    let mut reached = std::collections::BTreeMap::<_, usize>::new();
    for seed in seeds() {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let run = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            runtime.block_on(Simulation::new(seed).run())
        }));
        let world =
            run.unwrap_or_else(|_| panic!("SIMULATION_SEEDS={seed}..{} repeats this", seed + 1));
        world
            .reached
            .into_iter()
            .for_each(|(what, count)| *reached.entry(what).or_default() += count);
    }
    println!("{reached:?}");
    let hard = [
        "crash",
        "budget_exceeded",
        "a second attempt",
        "operation_reconciled",
        "approval_expired",
        "approval_invalidated",
        "a settlement",
        "a run's step",
    ];
    assert!(
        seeds().count() < 8 || hard.iter().all(|it| reached.contains_key(it)),
        "the runs are too tame"
    );
}
