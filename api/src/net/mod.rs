//! Connections, for both ports. Each one counts against something from the moment that it is accepted:
//! against the port's room for unknown callers at first, and against its caller's share once a request
//! on it has said who that is.

mod connection;
mod socket;
mod unknown;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::{HeaderMap, header};
pub(crate) use connection::Connection;
use http_body_util::{BodyExt, Limited};
pub(crate) use socket::GuardedStream;
use talon_runtime::Descriptors;
use tokio::net::TcpListener;
use tokio::time::{Interval, MissedTickBehavior};

use self::unknown::UnknownConnections;

const WRITE_TIMEOUT_DEFAULT: Duration = Duration::from_secs(60);
/// The usual cause is a lack of file descriptors, which takes a moment to pass.
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const SWEEP_EVERY: Duration = Duration::from_secs(10);
/// Twice the largest body that Talon takes.
const DISCARDED_BYTES_MAX: usize = 64 * 1024 * 1024;
const DISCARD_TIMEOUT: Duration = Duration::from_secs(30);

/// A port that limits its connections.
pub struct Listener {
    tcp: TcpListener,
    write_timeout: Duration,
    unknown: Arc<UnknownConnections>,
    sweeps: Interval,
}

impl From<TcpListener> for Listener {
    fn from(tcp: TcpListener) -> Self {
        Self::new(tcp, WRITE_TIMEOUT_DEFAULT)
    }
}

impl Listener {
    /// A connection is closed if its caller takes none of an answer for `write_timeout`.
    pub fn new(tcp: TcpListener, write_timeout: Duration) -> Self {
        let capacity = Descriptors::of_this_process().unknown_connections();
        let mut sweeps = tokio::time::interval(SWEEP_EVERY);
        sweeps.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { tcp, write_timeout, unknown: UnknownConnections::new(capacity).into(), sweeps }
    }

    pub(crate) async fn accept(&mut self) -> GuardedStream {
        loop {
            let accepted = tokio::select! {
                accepted = self.tcp.accept() => accepted,
                _ = self.sweeps.tick() => {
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

/// Reads and forgets the body of a request that is refused unread. Many clients send all of a request
/// before they read, and would see a broken connection instead of the refusal.
pub(crate) fn discard_body(headers: &HeaderMap, body: Body) {
    // This client waits to be asked for its body, and reading would ask for it.
    if headers.contains_key(header::EXPECT) {
        return;
    }
    let mut body = Limited::new(body, DISCARDED_BYTES_MAX);
    let discard = async move { while let Some(Ok(_)) = body.frame().await {} };
    tokio::spawn(tokio::time::timeout(DISCARD_TIMEOUT, discard));
}

fn locked<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
