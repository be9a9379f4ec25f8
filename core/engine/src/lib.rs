//! The one writer. It decides commands in order, commits their events with one sync for each
//! batch, and only then answers and lets readers see them. It holds no rule of its own.
//!
//! A command passes through these modules:
//!
//! 1. `engine` is the handle that callers hold. It turns each request into a job.
//! 2. `queue` hands the jobs to the `writer`, in the order in which they came. They wait in the
//!    `inbox`, which says when a batch begins.
//! 3. `order` gives them their place in the log. It is the only module that knows whether the log is
//!    this process's own or shared through PostgreSQL.
//! 4. `local_log` decides each command, stages its records, and seals the batch.
//! 5. `commit` syncs that batch and answers its callers.
//! 6. `projector` folds the durable entries into the projections, and serves readers.

mod cache;
mod checkpoints;
mod commit;
mod engine;
mod entries;
mod error;
mod fold;
mod inbox;
mod jobs;
mod live_folds;
mod local_log;
mod order;
mod parallel;
mod progress;
mod projector;
mod queue;
mod reader;
mod replay;
mod stalls;
#[cfg(test)]
mod tests;
mod writer;

pub use cache::RowCache;
pub use engine::{Engine, Setup};
pub use entries::{decode_in_order, encode_event, entry_of, verifier_key_in};
pub use error::{EngineError, SubmitError};
pub use fold::{Fold, Hosted, State};
pub use jobs::Committed;
pub use order::Shared;
pub use parallel::{in_chunks, map_in_order, yield_to_calls};
pub use progress::PROGRESS_TARGET;
pub use reader::{FoldView, Reader};
pub use replay::Replay;
