//! What a request knows of the connection that it came on.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::Extensions;
use talon_runtime::{Lease, Overloaded, Resource, Share};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::unknown::Place;
use crate::lock::locked;

/// The unfinished calls with no accepted token may hold this much on one HTTP/2 connection.
const TOKENLESS_BYTES_MAX: usize = 192 * 1024;

/// A handle to one connection. Each request that came over TCP has one among its extensions.
#[derive(Clone)]
pub(crate) struct Connection(Arc<ConnectionState>);

struct ConnectionState {
    counted: Mutex<Counted>,
    closing: CancellationToken,
    write_timeout: Duration,
    tokenless_bytes: Arc<Semaphore>,
}

/// What a connection counts against.
enum Counted {
    /// No request on it has identified its caller.
    Unknown(Place),
    /// It counts against the share of its latest caller. That can change, since a load balancer
    /// sends many callers' requests on one connection.
    Known(Lease),
    Closed,
}

impl Connection {
    pub(super) fn new(place: Place, write_timeout: Duration) -> Self {
        Self(Arc::new(ConnectionState {
            closing: place.closing.clone(),
            counted: Mutex::new(Counted::Unknown(place)),
            write_timeout,
            tokenless_bytes: Arc::new(Semaphore::new(TOKENLESS_BYTES_MAX)),
        }))
    }

    /// Counts a request's connection against its caller's share, or notes that a stranger has used it.
    /// A request on the socket in the data directory has no connection to count.
    pub(crate) fn admit(request: &Extensions, caller: Option<&Share>) -> Result<(), Overloaded> {
        let Some(Self(state)) = request.get() else { return Ok(()) };
        let mut counted = locked(&state.counted);
        match (&*counted, caller) {
            (Counted::Known(lease), Some(share)) if lease.share().party() == share.party() => {}
            (Counted::Known(_), None) | (Counted::Closed, _) => {}
            (Counted::Unknown(place), None) => place.note_request(),
            (_, Some(share)) => *counted = Counted::Known(share.take(Resource::Connections, 1)?),
        }
        Ok(())
    }

    /// Reserves memory for a call with no accepted token, until the result is dropped.
    pub(crate) fn hold_tokenless(&self, bytes: u32) -> Result<OwnedSemaphorePermit, Overloaded> {
        self.0.tokenless_bytes.clone().try_acquire_many_owned(bytes).or(Err(Overloaded))
    }

    /// How long the caller may leave an answer unread.
    pub(crate) fn write_timeout(&self) -> Duration {
        self.0.write_timeout
    }

    /// Makes the socket fail the next time that it would wait.
    pub(crate) fn close(&self) {
        self.0.closing.cancel();
    }

    /// A token that is cancelled when the connection is to close.
    pub(super) fn closing(&self) -> CancellationToken {
        self.0.closing.clone()
    }

    /// Gives the connection's place or lease back, though some of its requests may still be at work.
    pub(super) fn mark_closed(&self) {
        *locked(&self.0.counted) = Counted::Closed;
    }
}
