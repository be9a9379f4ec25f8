//! One engine with its directory, which a test can hold still, crash and start again.

use std::fs;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};

use fastrand::Rng;
use talon_domain::command::Command;
use talon_domain::ids::LogId;
use talon_domain::time::Timestamp;
use talon_engine::{Committed, Engine, Setup, Shared, SubmitError, verifier_key_in};
use talon_log::{
    CheckpointSigner, Database, Depth, Head, PrivateCopy, SigningKey, Store, Verification,
};
use talon_projections::FOLDS;
use tempfile::TempDir;

use super::START_MICROS;

const LOG: LogId = LogId([1; 16]);
const JOURNAL: &str = "store/0.jnl";

fn chain_key() -> SigningKey {
    SigningKey::new(&[7; 32])
}

fn signer() -> CheckpointSigner {
    CheckpointSigner::new(LOG, &[[9; 32]])
}

pub(crate) struct SimulatedNode {
    /// It is `None` while the node is down. It comes first so that it stops before its directory goes.
    engine: Option<Engine>,
    dir: TempDir,
    clock_micros: Arc<AtomicI64>,
    /// It is `None` for a node with a log of its own.
    database_url: Option<String>,
}

/// What is certain to be on a node's disk after a crash.
pub(super) struct SafePoint {
    checkpoint: String,
    journal_bytes: u64,
}

impl SimulatedNode {
    pub(super) fn with_own_log() -> Self {
        Self::started(None)
    }

    pub(crate) fn joining(database_url: &str) -> Self {
        Self::started(Some(database_url.into()))
    }

    fn started(database_url: Option<String>) -> Self {
        let mut node = Self {
            engine: None,
            dir: TempDir::new().unwrap(),
            clock_micros: Arc::new(AtomicI64::new(START_MICROS)),
            database_url,
        };
        node.create_store();
        node.start();
        node
    }

    /// From a store's second opening on, its journal's length is that of what it holds.
    fn create_store(&self) {
        drop(Store::open(&self.path("store")).unwrap());
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn engine(&self) -> &Engine {
        self.engine.as_ref().expect("the node is up")
    }

    pub(super) fn is_up(&self) -> bool {
        self.engine.is_some()
    }

    pub(super) fn set_clock(&self, now: Timestamp) {
        self.clock_micros.store(now.micros(), Ordering::SeqCst);
    }

    /// Starts as a server does, which refuses a log that does not verify.
    pub(super) fn start(&mut self) {
        let head = self.verified_head().unwrap_or(Head::empty(LOG));
        let clock_micros = self.clock_micros.clone();
        let setup = Setup {
            store: Store::open(&self.path("store")).unwrap(),
            head,
            key: chain_key(),
            signer: signer(),
            checkpoint_path: self.path("checkpoint"),
            projections: FOLDS,
            clock: Box::new(move || Timestamp::from_micros(clock_micros.load(Ordering::SeqCst))),
            on_commit: Box::new(drop),
            shared: self.database_url.as_deref().map(|url| self.shared_through(url)),
        };
        self.engine = Some(Engine::start(setup).unwrap());
    }

    fn shared_through(&self, url: &str) -> Shared {
        let name = self.dir.path().display().to_string();
        Shared {
            database: Database::open(url, name).unwrap(),
            keys: Box::new(|_log| Ok((chain_key(), signer()))),
            takes_part: true,
        }
    }

    /// It is `None` for a directory that has never held a record.
    fn verified_head(&self) -> Option<Head> {
        let note = fs::read_to_string(self.path("checkpoint")).ok()?;
        let verification = Verification {
            key: &chain_key(),
            note: Some(&note),
            kept: None,
            verifier_key_in,
            depth: Depth::Whole,
            up_to: None,
        };
        let copy = PrivateCopy::of(&self.path("store"), self.dir.path()).unwrap();
        let (verified, _view) = verification.of(&copy).unwrap()?;
        Some(verified.head)
    }

    /// Holds the writer while the commands are queued, so that they are one batch whatever the
    /// threads do.
    pub(super) fn queue(&self, commands: Vec<Command>) -> QueuedBatch<'_> {
        let (held, is_held) = mpsc::channel();
        let (release, is_released) = mpsc::channel::<()>();
        let _holding = begin(self.engine().peek(move |_state| {
            held.send(()).unwrap();
            // The wait ends with an error, when `release` is dropped.
            is_released.recv().ok();
        }));
        is_held.recv().unwrap();
        let answers =
            commands.into_iter().map(|command| begin(self.engine().submit(command))).collect();
        QueuedBatch { release: Some(release), answers }
    }

    pub(super) fn safe_point(&self) -> SafePoint {
        let checkpoint = self.engine().durable_head().checkpoint(&self.engine().signer());
        SafePoint { checkpoint, journal_bytes: self.path(JOURNAL).metadata().unwrap().len() }
    }

    /// Leaves the directory as a power cut would. None, some or all of what was written since the
    /// safe point is in the journal, followed by nothing or by zeros.
    pub(super) fn crash(&mut self, safe: SafePoint, random: &mut Rng) {
        self.engine = None;
        let journal = fs::File::options().write(true).open(self.path(JOURNAL)).unwrap();
        let written = journal.metadata().unwrap().len();
        let anywhere = random.u64(safe.journal_bytes..=written);
        let early = random.u64(safe.journal_bytes..=written.min(safe.journal_bytes + 4000));
        let kept = [safe.journal_bytes, written, anywhere, early][random.usize(..4)];
        journal.set_len(kept).unwrap();
        if random.bool() {
            journal.set_len(written).unwrap();
        }
        fs::write(self.path("checkpoint"), safe.checkpoint).unwrap();
    }

    /// Empties the directory of a node that is down.
    pub(super) fn lose_disk(&mut self) {
        assert!(!self.is_up());
        self.dir = TempDir::new().unwrap();
        self.create_store();
    }
}

type Pending<'a, T> = Pin<Box<dyn Future<Output = T> + 'a>>;

/// Polls a request once, which puts it in the engine's queue.
fn begin<'a, T: 'a>(request: impl Future<Output = T> + 'a) -> Pending<'a, T> {
    let mut request = Box::pin(request);
    match request.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Pending => request,
        Poll::Ready(answer) => Box::pin(std::future::ready(answer)),
    }
}

/// Commands that wait in the queue of a writer that is being held.
pub(super) struct QueuedBatch<'a> {
    release: Option<mpsc::Sender<()>>,
    answers: Vec<Pending<'a, Result<Committed, SubmitError>>>,
}

impl QueuedBatch<'_> {
    pub(super) fn release(&mut self) {
        self.release = None;
    }

    pub(super) async fn answers(mut self) -> Vec<Result<Committed, SubmitError>> {
        self.release();
        let mut answers = Vec::new();
        for answer in self.answers {
            answers.push(answer.await);
        }
        answers
    }

    /// Gives the entries of the commands that were carried out. Each other one must be refused.
    pub(super) async fn entries(self) -> Committed {
        let mut entries = Committed::new();
        for answer in self.answers().await {
            match answer {
                Ok(committed) => entries.extend(committed),
                Err(SubmitError::Refused(_)) => {}
                Err(error) => panic!("a command was not decided: {error}"),
            }
        }
        entries
    }
}
