//! Spreads the work on a long run of records over the machine's cores, and keeps its order.

use std::num::NonZero;
use std::ops::ControlFlow;
use std::sync::mpsc::{self, SyncSender};
use std::thread;

/// How many items may wait before each worker, and how many after it.
const WAITING_MAX: usize = 2;
const WORKERS_MAX: usize = 4;

/// Gathers items into lists of this length. The last may be shorter.
pub fn in_chunks<T>(items: impl Iterator<Item = T>, length: usize) -> impl Iterator<Item = Vec<T>> {
    let mut items = items.fuse();
    std::iter::from_fn(move || {
        let chunk: Vec<T> = items.by_ref().take(length).collect();
        (!chunk.is_empty()).then_some(chunk)
    })
}

/// Has workers convert the inputs, and gives `take` each result in order and on the caller's thread,
/// until it breaks or fails. `new_worker` is called once on each worker's thread.
pub fn map_in_order<Input: Send, Output: Send, Worker: FnMut(Input) -> Output, E>(
    inputs: impl Iterator<Item = Input> + Send,
    new_worker: impl Fn() -> Worker + Sync,
    mut take: impl FnMut(Output) -> Result<ControlFlow<()>, E>,
) -> Result<(), E> {
    let workers = thread::available_parallelism().map_or(1, NonZero::get).min(WORKERS_MAX);
    let new_worker = &new_worker;
    thread::scope(|scope| {
        let mut to_workers = Vec::new();
        let mut from_workers = Vec::new();
        for _ in 0..workers {
            let (to_worker, its_inputs) = mpsc::sync_channel(WAITING_MAX);
            let (its_outputs, from_worker) = mpsc::sync_channel(WAITING_MAX);
            scope.spawn(move || {
                let mut work = new_worker();
                for input in its_inputs {
                    if its_outputs.send(work(input)).is_err() {
                        break;
                    }
                }
            });
            to_workers.push(to_worker);
            from_workers.push(from_worker);
        }
        scope.spawn(move || deal(inputs, &to_workers));

        // Collecting from the workers in the order of the dealing keeps the order of the inputs.
        for from_worker in from_workers.iter().cycle() {
            let Ok(output) = from_worker.recv() else { break };
            if take(output)?.is_break() {
                break;
            }
        }
        Ok(())
    })
}

/// Gives each worker an input in turn, until those end or the workers have stopped.
fn deal<Input>(inputs: impl Iterator<Item = Input>, workers: &[SyncSender<Input>]) {
    for (input, worker) in inputs.zip(workers.iter().cycle()) {
        if worker.send(input).is_err() {
            break;
        }
    }
}

/// Lets this thread run mostly when calls leave a core idle. Only Linux gives each thread a priority of
/// its own, so elsewhere this does nothing.
pub fn yield_to_calls() {
    // A thread that keeps its priority does the same work.
    #[cfg(target_os = "linux")]
    rustix::process::nice(10).ok();
}
