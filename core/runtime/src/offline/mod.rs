//! What can be done with a log that no engine has open: verifying it, reading its past, continuing it
//! after a loss, and moving it into or out of PostgreSQL.

pub(crate) mod history;
pub(crate) mod migration;
pub(crate) mod successor;
pub(crate) mod verifier;
