//! Watches whether the store keeps up. It has a thread of its own, because every other thread that
//! touches the store can be stuck on the disk.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::Duration;

use talon_log::{LogError, Store};

pub(crate) const INTERVAL: Duration = Duration::from_millis(250);

/// Runs until the writer, which holds the other end of `writer_alive`, has finished.
pub(crate) fn watch(store: &Store, writer_alive: &Receiver<()>) -> Result<(), LogError> {
    let health = store.health();
    let mut reported = None;
    while writer_alive.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
        store.observe_health()?;
        let stall = health.stall();
        if stall != reported {
            match stall {
                Some(stall) => tracing::error!("{stall}, so /ready fails; check the disk"),
                None => tracing::info!("the store is keeping up again"),
            }
        }
        reported = stall;
    }
    Ok(())
}
