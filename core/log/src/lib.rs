//! The log: records, their HMAC chain, their Merkle tree and its checkpoints, stored in fjall
//! and, for several nodes, ordered by PostgreSQL.
//!
//! This crate knows bytes, not events. docs/log-format.md describes what it stores.

mod append;
mod archive;
mod backlog;
mod chain;
mod checkpoint;
mod compat;
mod copy;
mod creation;
mod database;
mod error;
mod file;
mod health;
mod note;
mod proof;
mod record;
mod reserve;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod verify;

pub use append::{Appender, Head};
pub use archive::{Archive, ArchiveWriter, Item, Trust};
pub use chain::VerifierKeyIn;
pub use checkpoint::Checkpoint;
pub use copy::PrivateCopy;
pub use database::{Database, Reading, Replication, SharedHead, Turn};
pub use error::{Damage, DamageKind, LogError, Part};
pub use file::{create_private_dir, write_durably};
pub use health::{Stall, StoreHealth};
pub use note::{CheckpointSigner, VerifierKey};
pub use proof::{Prover, root_over};
pub use record::{EVENT_BYTES_MAX, Record, SigningKey};
pub use reserve::DiskReserve;
pub use store::{RowWrite, Store, Table, View};
pub use tree::Hash;
pub use verify::{Depth, Verification, Verified};
