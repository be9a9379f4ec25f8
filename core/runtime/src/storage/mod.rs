//! What an installation keeps besides its log: the data directory, the keys and the sealed files.
//!
//! Everything here waits for a disk or a database, so a service calls it on a thread of its own. Nothing
//! here submits a command.

pub(crate) mod accounts;
pub(crate) mod admin_key;
pub(crate) mod cipher;
pub(crate) mod contents;
pub(crate) mod data_dir;
pub(crate) mod files;
pub(crate) mod keyring;
pub(crate) mod keys;
pub(crate) mod mode;
pub(crate) mod moving;
pub(crate) mod names;
pub(crate) mod pseudonyms;
pub(crate) mod replacement;
pub(crate) mod sealed;
pub(crate) mod snapshot;
pub(crate) mod texts;
