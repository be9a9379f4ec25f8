//! What a request knows of the connection that it came on.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::Extensions;
use talon_runtime::{Lease, Overloaded, Resource, Share};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::locked;
use super::unknown::Place;

/// What the unfinished calls with no accepted token may hold on one HTTP/2 connection.
const TOKENLESS_BYTES_MAX: usize = 192 * 1024;

#[derive(Clone)]
pub(crate) struct Connection(Arc<State>);

struct State {
    counted: Mutex<Counted>,
    closing: CancellationToken,
    write_timeout: Duration,
    tokenless_bytes: Arc<Semaphore>,
}

enum Counted {
    Unknown(Place),
    /// Against the share of the caller of its latest request. A load balancer's carries many callers'.
    Known(Lease),
    Closed,
}

impl Connection {
    pub(super) fn new(place: Place, write_timeout: Duration) -> Self {
        Self(Arc::new(State {
            closing: place.closing.clone(),
            counted: Counted::Unknown(place).into(),
            write_timeout,
            tokenless_bytes: Semaphore::new(TOKENLESS_BYTES_MAX).into(),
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

    pub(crate) fn hold_tokenless(&self, bytes: u32) -> Result<OwnedSemaphorePermit, Overloaded> {
        self.0.tokenless_bytes.clone().try_acquire_many_owned(bytes).or(Err(Overloaded))
    }

    pub(crate) fn write_timeout(&self) -> Duration {
        self.0.write_timeout
    }

    /// Makes the socket fail the next time that it would wait.
    pub(crate) fn close(&self) {
        self.0.closing.cancel();
    }

    pub(super) fn closing(&self) -> CancellationToken {
        self.0.closing.clone()
    }

    /// Gives its place back, though some of its requests may still be at work.
    pub(super) fn mark_closed(&self) {
        *locked(&self.0.counted) = Counted::Closed;
    }
}
