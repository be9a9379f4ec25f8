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
mod head;
mod health;
mod key;
mod note;
mod proof;
mod record;
mod reserve;
mod salvage;
mod store;
#[cfg(test)]
mod tests;
mod tree;
mod verify;
mod witness;

pub use append::{Appender, StagedRecords};
pub use archive::{Archive, ArchiveWriter, Item, Trust};
pub use chain::{Verified, VerifierKeyIn};
pub use checkpoint::Checkpoint;
pub use copy::PrivateCopy;
pub use database::{Database, Reading, Replication, SharedHead, Turn};
pub use error::{Damage, DamageKind, LogError, Part};
pub use file::{create_private_dir, write_durably};
pub use head::Head;
pub use health::{Stall, StoreHealth};
pub use key::SigningKey;
pub use note::{CheckpointSigner, VerifierKey};
pub use proof::{Prover, root_over};
pub use record::{EVENT_BYTES_MAX, Record};
pub use reserve::DiskReserve;
pub use salvage::{Salvage, unless_damaged};
pub use store::{RowWrite, Store, Table, View};
pub use tree::{Hash, decode_hash, encode_hash};
pub use verify::{Depth, Verification};
pub use witness::{
    CosignRefusal, CosignRequest, Cosignature, SuccessorRefusal, Witness, WitnessedLog,
    with_cosignatures,
};
