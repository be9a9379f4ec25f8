//! Witnesses: outside parties that cosign a checkpoint only if it continues the last one that they saw.
//!
//! The formats are C2SP's tlog-witness and tlog-cosignature. This has both sides of the protocol, and no
//! network.

mod cosignature;
mod request;
mod service;
mod state;

pub use cosignature::{Cosignature, with_cosignatures};
pub use request::CosignRequest;
pub use service::{CosignRefusal, SuccessorRefusal, Witness};
pub use state::WitnessedLog;
