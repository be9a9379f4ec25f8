//! Keeps the signed head beside the store, off the path of requests.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use talon_log::Database;
use talon_log::{CheckpointSigner, Head, LogError, Store, write_durably};
use tokio::sync::watch;

/// Leaves more than half of the promised second for a slow disk.
const INTERVAL: Duration = Duration::from_millis(400);

pub(crate) struct Checkpoints {
    pub(crate) path: PathBuf,
    pub(crate) signer: watch::Receiver<CheckpointSigner>,
    pub(crate) store: Store,
    pub(crate) durable: watch::Receiver<Head>,
    /// If the store is a copy.
    pub(crate) database: Option<Database>,
}

impl Checkpoints {
    pub(crate) fn write(&mut self) -> Result<(), LogError> {
        let head = self.durable.borrow_and_update().clone();
        self.store.check_in_place()?;
        let note = head.checkpoint(&self.signer.borrow().clone());
        self.database.iter().try_for_each(|_| self.store.sync())?;
        write_durably(&self.path, note.as_bytes())?;
        if let Some(database) = self.database.as_ref().filter(|_| head.seq() > 0) {
            // The writer reports a database that is away.
            database.set_checkpoint(note).ok();
        }
        Ok(())
    }

    /// Runs until the writer, which holds the other end of `writer_alive`, has finished.
    pub(crate) fn keep(mut self, writer_alive: &Receiver<()>) -> Result<(), LogError> {
        loop {
            let last = writer_alive.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
            if self.durable.borrow().has_changed() {
                self.write()?;
            }
            if last {
                return Ok(());
            }
        }
    }
}
