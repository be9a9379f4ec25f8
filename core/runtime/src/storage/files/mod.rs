//! Where the files are kept that every node needs: the keyring and the sealed files.
//!
//! A log of its own keeps them in its data directory. A shared log keeps them in the database, under the
//! same paths.

pub(crate) mod database;
pub(crate) mod directory;
pub(crate) mod store;
