//! The end of a log: all that is needed to append to it, or to sign it.

use talon_domain::ids::{LogId, Mac, Seq};

use crate::record::NO_MAC;
use crate::tree::Frontier;
use crate::{Checkpoint, CheckpointSigner};

/// The end of a log at one moment. Its size grows only with the logarithm of the log's.
#[derive(Debug, Clone)]
pub struct Head {
    pub(crate) log: LogId,
    pub(crate) mac: Mac,
    pub(crate) tree: Frontier,
}

impl Head {
    /// The head of a log that has no record yet.
    pub fn empty(log: LogId) -> Self {
        Self { log, mac: NO_MAC, tree: Frontier::default() }
    }

    /// Stands before the first record of a log whose id only that record will tell.
    pub(crate) fn of_unknown_log() -> Self {
        Self::empty(LogId([0; 16]))
    }

    /// The log that the next record belongs to.
    pub fn log(&self) -> LogId {
        self.log
    }

    /// The last record's MAC, which is all zeros for an empty log.
    pub fn mac(&self) -> Mac {
        self.mac
    }

    /// The number of the last record, which is also how many there are.
    pub fn seq(&self) -> Seq {
        self.tree.size()
    }

    /// Signs the tree up to this head. The result is a note that [`Checkpoint::verified`] accepts.
    pub fn checkpoint(&self, signer: &CheckpointSigner) -> String {
        Checkpoint::sign(&self.tree, signer)
    }
}
