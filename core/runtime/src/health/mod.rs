//! Whether this process can work, and what its operator should know about it.

pub(crate) mod disk;
pub(crate) mod service;
