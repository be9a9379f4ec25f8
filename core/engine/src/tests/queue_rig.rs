//! A queue and its writer, whose steps a test takes by hand. The test also says when the log is
//! quiet, so nothing depends on the speed of a disk or a thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use talon_domain::command::Command;
use talon_domain::event::Event;
use talon_domain::time::Timestamp;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::{BY_ONE, setup};
use crate::EngineError;
use crate::commit::CommitReport;
use crate::jobs::{Answer, Batch, Job};
use crate::local_log::LocalLog;
use crate::order::LogOrder;
use crate::projector::Projector;
use crate::queue::CommandQueue;
use crate::writer::Writer;

#[derive(Default)]
struct Script {
    is_quiet: AtomicBool,
    /// How many commands each commit had, in order.
    commits: Mutex<Vec<usize>>,
}

/// An order that is quiet when its script says so.
struct ScriptedOrder(Arc<Script>);

impl LogOrder for ScriptedOrder {
    fn decide(
        &mut self,
        local_log: &mut LocalLog,
        jobs: &mut dyn Iterator<Item = Job>,
        batch: &mut Batch,
    ) -> Result<(), EngineError> {
        local_log.decide_jobs(jobs, &Timestamp::default, batch)
    }

    fn decides_without_waiting(&self) -> bool {
        true
    }

    fn committed(&mut self, report: CommitReport) {
        self.0.commits.lock().unwrap().push(report.commands);
    }

    fn is_quiet(&self) -> bool {
        self.0.is_quiet.load(Ordering::SeqCst)
    }
}

pub(super) struct QueueRig {
    pub(super) queue: Arc<CommandQueue>,
    /// It does not run until the test runs it.
    pub(super) projector: Option<Projector>,
    pub(super) runtime: Runtime,
    script: Arc<Script>,
    /// One for each command so far.
    pub(super) answers: Vec<oneshot::Receiver<Answer>>,
    _dir: TempDir,
}

impl QueueRig {
    pub(super) fn with_workers(workers: usize) -> Self {
        let dir = TempDir::new().unwrap();
        let setup = setup(dir.path(), BY_ONE);
        let (local_log, projector) =
            LocalLog::open(setup.store, setup.key, setup.head, BY_ONE).unwrap();
        let script = Arc::new(Script::default());
        let queue = CommandQueue::new();
        queue.install(Writer::new(local_log, Box::new(ScriptedOrder(script.clone()))));
        Self {
            queue: Arc::new(queue),
            projector: Some(projector),
            runtime: Builder::new_multi_thread().worker_threads(workers).build().unwrap(),
            script,
            answers: Vec::new(),
            _dir: dir,
        }
    }

    pub(super) fn set_quiet(&self, is_quiet: bool) {
        self.script.is_quiet.store(is_quiet, Ordering::SeqCst);
    }

    /// Hands in a job as a caller on the runtime does.
    pub(super) fn hand_in(&self, job: Job) {
        let _in_runtime = self.runtime.enter();
        drop(self.queue.run_or_enqueue(job));
    }

    /// Submits a command whose event says how many came before it, and does not wait.
    pub(super) fn submit(&mut self) {
        let since = Timestamp::from_micros(self.answers.len() as i64);
        let command = Command::CountRefusals { since, counts: [].into() };
        let (caller, answer) = oneshot::channel();
        self.hand_in(Job::Decide { command, caller, place: None });
        self.answers.push(answer);
    }

    /// Counts the commands that have their answers.
    pub(super) fn answered(&self) -> usize {
        self.answers.iter().filter(|answer| !answer.is_empty()).count()
    }

    /// Does what the writer's thread does for one batch.
    pub(super) fn commit_a_batch(&self) {
        let sealed = self.queue.decide_and_seal().expect("a batch is open");
        self.queue.commit(sealed);
    }

    /// Runs both threads' work to its end, and checks that the log has every command once and in
    /// order. Gives the number of commands in each commit.
    pub(super) fn finish(mut self) -> Vec<usize> {
        self.queue.close();
        self.queue.serve();
        self.projector.take().unwrap().run().unwrap();
        for (number, answer) in self.answers.iter_mut().enumerate() {
            let entries = answer.try_recv().expect("a job was lost").unwrap();
            let [entry] = &entries[..] else { panic!("command {number} has {entries:?}") };
            let Event::IdentityRefusalsCounted { since, .. } = entry.event else { panic!() };
            assert_eq!(since.micros(), number as i64, "an answer went to another caller");
            assert_eq!(entry.seq, number as u64 + 1, "a job overtook another");
        }
        self.script.commits.lock().unwrap().clone()
    }
}
