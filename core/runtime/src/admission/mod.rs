//! Admission: how much each caller may hold of what all callers share.
//!
//! Every surface gets a [`Share`](share::Share) as soon as it knows its caller, and takes from it before
//! it reads a body, seals a file or keeps a reply. Admission only saves work and keeps callers apart. It
//! never allows anything: the writer still decides.

pub(crate) mod descriptors;
pub(crate) mod lease;
pub(crate) mod pool;
pub(crate) mod service;
pub(crate) mod share;
#[cfg(test)]
mod tests;
pub(crate) mod turns;
