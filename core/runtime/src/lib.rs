//! Talon's use cases and their effects: opening an installation, reloading policy, verifying
//! callers, judging model calls and keeping secrets. Rules live in the domain, not here.

mod actions;
mod active;
mod admission;
mod assertion;
mod audit;
mod auth;
mod calls;
mod claims;
mod cluster;
mod data_dir;
mod disk;
mod error;
mod http;
mod identity;
mod kept;
mod keyring;
mod keys;
mod metrics;
mod reload;
mod runs;
mod sealed;
mod sealing;
mod sign_in;
mod talon;
mod vault;
mod verify;
mod webhooks;

pub use actions::{
    Acting, Attempted, Contents, Disclosure, NewOperation, Origin, Rehearsal, Reply, ToolResult,
};
pub use active::Active;
pub use admission::{Descriptors, Lease, Overloaded, Party, Resource, Share, Work};
pub use assertion::{ASSERTION_HEADER, Asserted, Assertion};
pub use audit::{Continued, Erasable, History, Migration, NewKeys, Reported, Rotated, Succeeding};
pub use auth::Principal;
pub use calls::{
    Answer, BROKEN_STREAM, BodyMode, DelegatedRequest, HeadAnswer, HttpRequest, KeyHolder,
    ProxyAnswer, ProxyRequest, Relayed, ReplyBody, ResponseExchange, ResponseHead, Socket,
    Undecided, UnitAnswer,
};
pub use data_dir::{DataDir, Lock};
pub use error::Fault;
pub use http::http_client;
pub use identity::fetch_keys;
pub use keys::{AdminKey, new_credential};
pub use metrics::Metrics;
pub use reload::{Asked, FileStatus};
pub use runs::NewRun;
pub use sign_in::SignIn;
pub use talon::{Mode, Talon};
pub use vault::SECRET_BYTES_MAX;
pub use verify::Verifier;
pub use webhooks::WebhookStatus;

pub fn now() -> talon_domain::Timestamp {
    jiff::Timestamp::now().into()
}

pub(crate) fn random<const BYTES: usize>() -> [u8; BYTES] {
    let mut bytes = [0; BYTES];
    getrandom::fill(&mut bytes).expect("the system gives random numbers");
    bytes
}

/// Runs work that waits for the disk or computes for long, off the threads that serve requests.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    joined(tokio::task::spawn_blocking(work)).await
}

/// The task goes on to its end even if this future is dropped.
pub(crate) async fn joined<T>(task: tokio::task::JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // Only a runtime that is shutting down cancels a task, and it drops this one too.
        Err(Err(_)) => std::future::pending().await,
    }
}

pub(crate) fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
