//! Keeps the signed head beside the store, off the path of requests.

use std::path::PathBuf;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use talon_log::{CheckpointSigner, Head, LogError, Store, write_durably};
use tokio::sync::watch;

/// This leaves more than half of the promised second for a slow disk.
const INTERVAL: Duration = Duration::from_millis(400);

/// How often the last checkpoint is tried again while the process has no file descriptor left.
const LAST_RETRIES_MAX: u32 = 10;

/// The file that holds a store's latest checkpoint.
pub(crate) struct CheckpointFile {
    pub(crate) path: PathBuf,
    pub(crate) store: Store,
    pub(crate) signer: watch::Receiver<CheckpointSigner>,
}

impl CheckpointFile {
    /// Signs `head`, which the store must hold durably. Returns the note once it is on disk.
    pub(crate) fn write(&self, head: &Head) -> Result<String, LogError> {
        self.store.check_in_place()?;
        let signer = self.signer.borrow().clone();
        let note = head.checkpoint(&signer);
        write_durably(&self.path, note.as_bytes())?;
        Ok(note)
    }
}

type SaveCheckpoint = dyn Fn(&Head) -> Result<(), LogError> + Send;

/// Decides when a checkpoint is due. The log's order says how one is saved.
pub(crate) struct Checkpoints {
    durable: watch::Receiver<Head>,
    save: Box<SaveCheckpoint>,
}

impl Checkpoints {
    pub(crate) fn new(
        durable: watch::Receiver<Head>,
        save: impl Fn(&Head) -> Result<(), LogError> + Send + 'static,
    ) -> Self {
        Self { durable, save: Box::new(save) }
    }

    /// Saves a checkpoint of the durable head. If that fails, the checkpoint stays due.
    pub(crate) fn save(&mut self) -> Result<(), LogError> {
        let head = self.durable.borrow_and_update().clone();
        (self.save)(&head).inspect_err(|_| self.durable.mark_changed())
    }

    fn save_if_due(&mut self) -> Result<(), LogError> {
        let has_grown = self.durable.borrow().has_changed();
        if has_grown { self.save() } else { Ok(()) }
    }

    /// Runs until the writer, which holds the other end of `writer_alive`, has finished.
    pub(crate) fn keep(mut self, writer_alive: &Receiver<()>) -> Result<(), LogError> {
        let mut is_late = false;
        while writer_alive.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
            match self.save_if_due() {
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
        self.save_last()
    }

    fn save_last(&mut self) -> Result<(), LogError> {
        for _ in 0..LAST_RETRIES_MAX {
            match self.save_if_due() {
                Err(error) if error.is_lack_of_descriptors() => std::thread::sleep(INTERVAL),
                saved => return saved,
            }
        }
        self.save_if_due()
    }
}
