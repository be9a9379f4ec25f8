//! What every service uses: the clock, random numbers, threads, locks, counters and outgoing
//! HTTP. Nothing here knows of a service.

pub(crate) mod allowance;
pub(crate) mod authenticators;
pub(crate) mod call_metrics;
pub(crate) mod connect_error;
mod connector;
pub(crate) mod egress;
pub(crate) mod http;
pub(crate) mod metrics;
mod pools;
pub(crate) mod provider_client;
mod proxies;
mod read_to_end;
pub(crate) mod retry_advice;

use std::sync::{Mutex, MutexGuard, PoisonError};

use talon_domain::time::Timestamp;
use tokio::task::JoinHandle;

/// The time on this machine's clock. The writer of a shared log decides by the database's instead.
pub fn now() -> Timestamp {
    jiff::Timestamp::now().into()
}

pub(crate) fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    bytes
}

/// Runs work that waits for the disk or computes for long, off the threads that serve requests.
/// The work goes on to its end even if this future is dropped.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// Runs work that must not stop halfway, in a task that goes on even if this future is dropped.
pub(crate) async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> T {
    joined(tokio::spawn(work)).await
}

/// Waits for a task's result. If the task panics, so does the caller.
pub(crate) async fn joined<T>(task: JoinHandle<T>) -> T {
    match task.await {
        Ok(result) => result,
        Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
        // Only a runtime that is shutting down cancels a task, and it drops this one too.
        Err(_) => std::future::pending().await,
    }
}

/// Locks a mutex even if a thread has panicked with it, since none guards more than one step.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Compares two secrets by their digests, which takes the same time whatever the guess.
pub(crate) fn is_same_secret(presented: &str, expected: &str) -> bool {
    blake3::hash(presented.as_bytes()) == blake3::hash(expected.as_bytes())
}
