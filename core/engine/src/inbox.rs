//! The jobs that wait for the writer's thread, and the rule for when that thread takes them.
//!
//! A sync costs as much CPU time as ten decisions. A thread that took whatever came during its last
//! sync would, on a quick disk, spend most syncs on one or two jobs while the machine has other work.
//! So it waits until one of the callers has nothing else to do. No job waits while a core could serve
//! it, and batches grow with the load.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::jobs::Job;

/// The thread waits no longer than this for a batch to grow, however busy the callers are.
const GATHER_MAX: Duration = Duration::from_millis(2);

#[derive(Default)]
pub(crate) struct Inbox {
    state: Mutex<InboxState>,
    wake_thread: Condvar,
}

#[derive(Default)]
struct InboxState {
    jobs: VecDeque<Job>,
    /// How many jobs have been taken out so far.
    taken: u64,
    /// The thread has work, and should not wait for more.
    is_due: bool,
    is_closed: bool,
    thread: ThreadState,
}

#[derive(Default, PartialEq)]
enum ThreadState {
    #[default]
    Working,
    /// It has just finished a batch, and waits a moment for the next to become due.
    Gathering,
    /// No job came in that moment. It waits without a deadline, so the next job is due at once.
    Idle,
}

/// Lets the thread wait for more jobs. Dropping it makes its job due.
pub(crate) struct Ticket<'a> {
    inbox: &'a Inbox,
    /// How many jobs came before this one.
    number: u64,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let state = self.inbox.lock();
        if self.number >= state.taken {
            self.inbox.make_due(state);
        }
    }
}

impl Inbox {
    fn lock(&self) -> MutexGuard<'_, InboxState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn len(&self) -> usize {
        self.lock().jobs.len()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.lock().is_closed
    }

    pub(crate) fn is_open_and_empty(&self) -> bool {
        let state = self.lock();
        !state.is_closed && state.jobs.is_empty()
    }

    /// Adds a job. There is no ticket if the job is due at once, as it is when the thread is idle.
    pub(crate) fn push(&self, job: Job) -> Option<Ticket<'_>> {
        let mut state = self.lock();
        // A closed inbox drops the job, which tells its caller that the engine has stopped.
        if state.is_closed {
            return None;
        }
        let number = state.taken + state.jobs.len() as u64;
        state.jobs.push_back(job);
        if state.is_due || state.thread == ThreadState::Idle {
            self.make_due(state);
            return None;
        }
        Some(Ticket { inbox: self, number })
    }

    /// Tells the thread of work that is not in the inbox.
    pub(crate) fn call_thread(&self) {
        self.make_due(self.lock());
    }

    /// Refuses later jobs, and makes those that wait due.
    pub(crate) fn close(&self) {
        let mut state = self.lock();
        state.is_closed = true;
        self.make_due(state);
    }

    fn make_due(&self, mut state: MutexGuard<'_, InboxState>) {
        state.is_due = true;
        let was_waiting = std::mem::take(&mut state.thread) != ThreadState::Working;
        drop(state);
        if was_waiting {
            self.wake_thread.notify_one();
        }
    }

    /// Waits until there is work that is due. Returns `false` once the inbox is closed and empty.
    pub(crate) fn wait_for_work(&self) -> bool {
        let mut state = self.lock();
        if state.is_due || state.is_closed {
            return state.is_due;
        }
        let is_waiting = |state: &mut InboxState| !state.is_due;
        state.thread = ThreadState::Gathering;
        // The lock is poisoned only by a panic between two whole steps, so the state is sound.
        let waited = self.wake_thread.wait_timeout_while(state, GATHER_MAX, is_waiting);
        let (mut state, _timed_out) = waited.unwrap_or_else(PoisonError::into_inner);
        if !state.is_due && state.jobs.is_empty() {
            state.thread = ThreadState::Idle;
            let waited = self.wake_thread.wait_while(state, is_waiting);
            state = waited.unwrap_or_else(PoisonError::into_inner);
        }
        state.thread = ThreadState::Working;
        true
    }

    /// Takes the oldest jobs. Any that are left over are due at once.
    pub(crate) fn take(&self, at_most: usize) -> Vec<Job> {
        let mut state = self.lock();
        let count = state.jobs.len().min(at_most);
        let jobs = state.jobs.drain(..count).collect();
        state.taken += count as u64;
        state.is_due = !state.jobs.is_empty();
        jobs
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use tokio::sync::oneshot;

    use super::*;

    fn job() -> Job {
        Job::Read(oneshot::channel().0)
    }

    #[test]
    fn the_first_ticket_to_be_dropped_makes_all_jobs_due_unless_its_job_was_taken() {
        let inbox = Inbox::default();
        let first = inbox.push(job());
        let second = inbox.push(job());
        assert!(!inbox.lock().is_due);
        drop(second);
        assert!(inbox.lock().is_due);
        assert_eq!(inbox.take(10).len(), 2);

        let _third = inbox.push(job());
        drop(first);
        assert!(!inbox.lock().is_due);
    }

    #[test]
    fn a_caller_that_keeps_its_ticket_cannot_hold_its_job_back() {
        let inbox = Inbox::default();
        let ticket = inbox.push(job());
        assert!(ticket.is_some());
        assert!(inbox.wait_for_work());
        assert_eq!(inbox.take(10).len(), 1);

        thread::scope(|scope| {
            let waiting = scope.spawn(|| inbox.wait_for_work());
            while inbox.lock().thread != ThreadState::Idle {
                thread::yield_now();
            }
            let _no_ticket = inbox.push(job());
            assert!(waiting.join().unwrap());
        });
    }

    #[test]
    fn a_closed_inbox_gives_up_the_jobs_that_it_has_and_takes_no_more() {
        let inbox = Inbox::default();
        let _tickets = [inbox.push(job()), inbox.push(job())];
        inbox.close();
        assert!(inbox.push(job()).is_none());
        for _ in 0..2 {
            assert!(inbox.wait_for_work());
            assert_eq!(inbox.take(1).len(), 1);
        }
        assert!(!inbox.wait_for_work());
    }
}
