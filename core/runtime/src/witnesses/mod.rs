//! Has outside witnesses cosign the log's checkpoints, and keeps what they sign.

mod exchange;
mod kept;
pub(crate) mod service;
pub(crate) mod status;
