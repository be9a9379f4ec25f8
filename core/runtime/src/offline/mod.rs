//! What can be done with a log that no engine has open: verifying it, reading its past, repairing it,
//! continuing it after a loss, and moving it into or out of PostgreSQL.

mod draft;
pub(crate) mod history;
pub(crate) mod migration;
pub(crate) mod remains;
pub(crate) mod repair;
pub(crate) mod successor;
pub(crate) mod verifier;
