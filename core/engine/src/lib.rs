//! The one writer. It decides commands in order, commits their events with one sync for each
//! batch, and only then answers and lets readers see them. It holds no rule of its own.

mod cache;
mod checkpoints;
mod desk;
mod engine;
mod error;
mod folds;
mod progress;
mod reader;
mod replay;
mod shared;
mod stalls;
#[cfg(test)]
mod tests;
mod writer;

pub use cache::RowCache;
pub use engine::{Committed, Engine, Setup};
pub use error::{EngineError, SubmitError};
pub use folds::{Fold, Hosted, State};
pub use progress::PROGRESS_TARGET;
pub use reader::{FoldView, Reader, entry_of, verifier_key_in};
pub use replay::{Replay, decode_in_order};
pub use shared::Shared;
