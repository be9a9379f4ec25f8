//! Accepts TCP connections, and gives each a place among the port's unknown connections.

use std::sync::Arc;
use std::time::Duration;

use talon_runtime::Descriptors;
use tokio::net::TcpListener;
use tokio::time::{Interval, MissedTickBehavior};

use super::connection::Connection;
use super::socket::GuardedStream;
use super::unknown::UnknownConnections;

const WRITE_TIMEOUT_DEFAULT: Duration = Duration::from_secs(60);
/// An accept usually fails for lack of file descriptors, which takes a moment to pass.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const IDLE_SWEEP_INTERVAL: Duration = Duration::from_secs(10);

/// A port that limits its connections. Callers that have not identified themselves can hold only a
/// part of the process's file descriptors.
pub struct Listener {
    tcp: TcpListener,
    write_timeout: Duration,
    unknown: Arc<UnknownConnections>,
    idle_sweeps: Interval,
}

/// The listener gets a write timeout of one minute.
impl From<TcpListener> for Listener {
    fn from(tcp: TcpListener) -> Self {
        Self::new(tcp, WRITE_TIMEOUT_DEFAULT)
    }
}

impl Listener {
    /// A connection is closed if its caller takes none of an answer for `write_timeout`.
    /// This must be called within a Tokio runtime.
    pub fn new(tcp: TcpListener, write_timeout: Duration) -> Self {
        let capacity = Descriptors::of_this_process().unknown_connections();
        let unknown = Arc::new(UnknownConnections::new(capacity));
        let mut idle_sweeps = tokio::time::interval(IDLE_SWEEP_INTERVAL);
        idle_sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { tcp, write_timeout, unknown, idle_sweeps }
    }

    /// Waits for the next connection, and closes idle ones meanwhile. A failed accept is retried.
    pub(crate) async fn accept(&mut self) -> GuardedStream {
        loop {
            let accepted = tokio::select! {
                accepted = self.tcp.accept() => accepted,
                _ = self.idle_sweeps.tick() => {
                    self.unknown.close_idle();
                    continue;
                }
            };
            let Ok((stream, peer)) = accepted else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let place = self.unknown.make_place(peer.ip()).await;
            return GuardedStream::new(stream, Connection::new(place, self.write_timeout));
        }
    }
}
