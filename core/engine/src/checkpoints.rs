//! Keeps the signed head beside the store, off the path of requests.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use talon_log::Database;
use talon_log::{CheckpointSigner, Head, LogError, Store, write_durably};
use tokio::sync::watch;

/// Leaves more than half of the promised second for a slow disk.
const INTERVAL: Duration = Duration::from_millis(400);

/// How often the last checkpoint is tried again while the process has no file descriptor left.
const LAST_RETRIES_MAX: u32 = 10;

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
        let mut is_late = false;
        while writer_alive.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            match self.write_if_due() {
                Ok(()) => is_late = false,
                // Nothing was written wrongly, and the records themselves are on disk.
                Err(error) if error.is_lack_of_descriptors() => {
                    if !is_late {
                        tracing::warn!("the checkpoint is late, and Talon keeps trying: {error}");
                    }
                    is_late = true;
                }
                Err(error) => return Err(error),
            }
        }
        for _ in 0..LAST_RETRIES_MAX {
            match self.write_if_due() {
                Err(error) if error.is_lack_of_descriptors() => std::thread::sleep(INTERVAL),
                written => return written,
            }
        }
        self.write_if_due()
    }

    fn write_if_due(&mut self) -> Result<(), LogError> {
        if !self.durable.borrow().has_changed() {
            return Ok(());
        }
        self.write().inspect_err(|_| self.durable.mark_changed())
    }
}
