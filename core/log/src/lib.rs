//! The log: records, their HMAC chain, their Merkle tree and its checkpoints, stored in fjall.
//!
//! This crate knows bytes, not events. docs/log-format.md describes what it stores.

mod append;
mod checkpoint;
mod copy;
mod error;
mod file;
mod record;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod verify;

pub use append::{Appender, Head};
pub use checkpoint::{Checkpoint, CheckpointSigner};
pub use copy::PrivateCopy;
pub use error::{Damage, DamageKind, LogError, Part};
pub use file::{create_private_dir, write_durably};
pub use record::{EVENT_BYTES_MAX, Record, SigningKey};
pub use store::{RowWrite, Store, Table, View};
pub use verify::{Depth, Verification, Verified};
