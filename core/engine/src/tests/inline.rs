//! The switch between the writer's thread and the caller's. The tests say when the log is quiet and
//! when the writer's thread starts, so nothing here depends on the speed of a disk or a thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread::{self, JoinHandle};

use talon_domain::command::Command;
use talon_domain::event::Event;
use talon_domain::time::Timestamp;
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};
use tokio::sync::oneshot;

use super::{BY_ONE, setup};
use crate::EngineError;
use crate::jobs::{Answer, Batch, Job};
use crate::local_log::{DurableBatch, LocalLog};
use crate::order::LogOrder;
use crate::queue::{CommandQueue, Inbox};
use crate::writer::Writer;

const WRITER_THREAD: &str = "writer";

#[derive(Debug, Clone, Copy, PartialEq)]
enum RanOn {
    Caller,
    WriterThread,
}

#[derive(Default)]
struct Script {
    is_quiet: AtomicBool,
    /// Where each command was decided, in order.
    decisions: Mutex<Vec<RanOn>>,
}

/// An order that is quiet when its script says so.
struct ScriptedOrder(Arc<Script>);

impl LogOrder for ScriptedOrder {
    fn commit(
        &mut self,
        local_log: &mut LocalLog,
        jobs: &mut dyn Iterator<Item = Job>,
    ) -> Result<Option<DurableBatch>, EngineError> {
        let mut batch = Batch::default();
        local_log.decide_jobs(jobs, &Timestamp::default, &mut batch)?;
        let is_writer_thread = thread::current().name() == Some(WRITER_THREAD);
        let ran_on = if is_writer_thread { RanOn::WriterThread } else { RanOn::Caller };
        self.0.decisions.lock().unwrap().extend(vec![ran_on; batch.answers.len()]);
        Ok(Some(local_log.commit(batch)?))
    }

    fn is_quiet(&self) -> bool {
        self.0.is_quiet.load(Ordering::SeqCst)
    }
}

struct QueueRig {
    queue: Arc<CommandQueue>,
    inbox: Option<Inbox>,
    writer_thread: Option<JoinHandle<()>>,
    script: Arc<Script>,
    runtime: Runtime,
    /// One for each command so far.
    answers: Vec<oneshot::Receiver<Answer>>,
    _dir: TempDir,
}

impl QueueRig {
    fn with_workers(workers: usize) -> Self {
        let dir = TempDir::new().unwrap();
        let setup = setup(dir.path(), BY_ONE);
        let local_log = LocalLog::open(setup.store, setup.key, setup.head, BY_ONE).unwrap();
        let script = Arc::new(Script::default());
        let order = Box::new(ScriptedOrder(script.clone()));
        let (queue, inbox) = CommandQueue::new(Writer { local_log, order });
        Self {
            queue: Arc::new(queue),
            inbox: Some(inbox),
            writer_thread: None,
            script,
            runtime: Builder::new_multi_thread().worker_threads(workers).build().unwrap(),
            answers: Vec::new(),
            _dir: dir,
        }
    }

    fn set_quiet(&self, is_quiet: bool) {
        self.script.is_quiet.store(is_quiet, Ordering::SeqCst);
    }

    fn start_writer_thread(&mut self) {
        let queue = self.queue.clone();
        let inbox = self.inbox.take().unwrap();
        let thread = thread::Builder::new().name(WRITER_THREAD.into());
        self.writer_thread = Some(thread.spawn(move || queue.serve(inbox)).unwrap());
    }

    /// Submits a command whose event says how many came before it, and does not wait.
    fn submit(&mut self) {
        let since = Timestamp::from_micros(self.answers.len() as i64);
        let command = Command::CountRefusals { since, counts: [].into() };
        let (caller, answer) = oneshot::channel();
        let _in_runtime = self.runtime.enter();
        self.queue.run_or_enqueue(Job::Decide { command, caller, place: None });
        self.answers.push(answer);
    }

    fn wait_until_idle(&self) {
        while self.queue.waiting() > 0 {
            thread::yield_now();
        }
    }

    /// Checks that the log has every command once and in order, and says where each was decided.
    fn finish(mut self) -> Vec<RanOn> {
        self.queue.close();
        self.writer_thread.take().unwrap().join().unwrap();
        for (number, answer) in self.answers.iter_mut().enumerate() {
            let entries = answer.try_recv().expect("a job was lost").unwrap();
            let [entry] = &entries[..] else { panic!("command {number} has {entries:?}") };
            let Event::IdentityRefusalsCounted { since, .. } = entry.event else { panic!() };
            assert_eq!(since.micros(), number as i64, "an answer went to another caller");
            assert_eq!(entry.seq, number as u64 + 1, "a job overtook another");
        }
        self.script.decisions.lock().unwrap().clone()
    }
}

#[test]
fn the_work_moves_to_the_caller_and_back_as_the_quiet_comes_and_goes() {
    let mut rig = QueueRig::with_workers(2);
    rig.start_writer_thread();
    for is_quiet in [false, true, true, false, true] {
        rig.set_quiet(is_quiet);
        rig.submit();
        rig.wait_until_idle();
    }
    use RanOn::{Caller, WriterThread};
    assert_eq!(rig.finish(), [WriterThread, Caller, Caller, WriterThread, Caller]);
}

#[test]
fn no_job_runs_inline_past_one_that_is_still_queued() {
    let mut rig = QueueRig::with_workers(2);
    rig.submit();
    // The writer is quiet and free, since its thread has not come for the first job yet.
    rig.set_quiet(true);
    rig.submit();
    rig.start_writer_thread();
    rig.wait_until_idle();
    rig.submit();
    assert_eq!(rig.finish(), [RanOn::WriterThread, RanOn::WriterThread, RanOn::Caller]);
}

#[test]
fn jobs_that_come_during_an_inline_job_go_to_the_thread_in_order() {
    let mut rig = QueueRig::with_workers(2);
    rig.set_quiet(true);
    rig.submit();

    let (entered, has_entered) = mpsc::channel();
    let (release, is_released) = mpsc::channel();
    let hold_the_writer = Job::Peek(Box::new(move |_| {
        entered.send(()).unwrap();
        is_released.recv().unwrap();
        Ok(())
    }));
    let queue = rig.queue.clone();
    let inline_caller = rig.runtime.spawn(async move { queue.run_or_enqueue(hold_the_writer) });
    has_entered.recv().unwrap();
    rig.submit();
    rig.start_writer_thread();
    rig.submit();
    assert_eq!(rig.queue.waiting(), 2);

    release.send(()).unwrap();
    rig.runtime.block_on(inline_caller).unwrap();
    assert_eq!(rig.finish(), [RanOn::Caller, RanOn::WriterThread, RanOn::WriterThread]);
}

#[test]
fn a_runtime_with_one_worker_never_runs_the_writer() {
    let mut rig = QueueRig::with_workers(1);
    rig.set_quiet(true);
    rig.submit();
    rig.start_writer_thread();
    assert_eq!(rig.finish(), [RanOn::WriterThread]);
}
