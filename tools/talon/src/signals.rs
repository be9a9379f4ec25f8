//! The signals with which a person or a service manager stops a command that runs until then.

use std::io;

use tokio::signal::unix::{SignalKind, signal};

/// Starts to catch SIGTERM and SIGINT. The future ends when one of them has come.
pub(crate) fn stop_requested() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
