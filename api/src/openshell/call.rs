//! One gRPC call as admission sees it: the memory that it holds, and whether it has been refused.

use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use talon_runtime::{Lease, Overloaded, Talon, Undecided};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use crate::lock::locked;
use crate::net::Connection;

/// A call with an accepted token counts for this much besides its messages.
pub(super) const CALL_BYTES: usize = 16 * 1024;
/// A call without one counts for this much.
const TOKENLESS_CALL_BYTES: u32 = 4 * 1024;
/// A smaller answer fits into the connection's own buffers.
const UNWATCHED_ANSWER_BYTES: usize = 64 * 1024;

/// The gRPC method that a call is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rpc {
    EvaluateRequest,
    EvaluateResponse,
    EvaluateSocket,
    /// The request hook of the second version, which is a stream. Its response hook is `EvaluateResponse`.
    EvaluateRequestHook,
    /// The interceptor's `Evaluate`, which the gateway calls.
    Intercept,
    /// `Describe`, `ValidateConfig`, and any that Talon does not serve.
    Tokenless,
}

impl Rpc {
    pub(super) fn at(path: &str) -> Self {
        if path.ends_with(".GatewayInterceptor/Evaluate") {
            return Self::Intercept;
        }
        match path.rsplit('/').next() {
            Some("EvaluateHttpRequest") => Self::EvaluateRequest,
            Some("EvaluateHttpRequestHook") => Self::EvaluateRequestHook,
            Some("Evaluate" | "EvaluateHttpResponseHook") => Self::EvaluateResponse,
            Some("EvaluateWebSocketSession") => Self::EvaluateSocket,
            _ => Self::Tokenless,
        }
    }

    /// Whether it brings several messages, between which it may pause.
    pub(super) fn is_a_stream(self) -> bool {
        matches!(self, Self::EvaluateResponse | Self::EvaluateSocket | Self::EvaluateRequestHook)
    }
}

/// One gRPC call. What it holds goes back when its handler has ended and its answers are sent.
pub(super) struct GrpcCall {
    talon: Arc<Talon>,
    connection: Option<Connection>,
    held: Mutex<CallMemory>,
    refusal: OnceLock<Undecided>,
    refused_start: OnceLock<Vec<u8>>,
}

/// Where a call's memory is counted.
pub(super) enum CallMemory {
    /// It is counted in the agent's share. The lease covers the largest message so far, since tonic keeps a buffer of that size.
    Share(Lease),
    /// It is counted in the allowance of the connection.
    Tokenless(Vec<OwnedSemaphorePermit>),
}

impl GrpcCall {
    /// `room` is the call's memory, or the reason why admission has refused it.
    pub(super) fn new(
        talon: Arc<Talon>,
        connection: Option<Connection>,
        room: Result<CallMemory, Undecided>,
    ) -> Self {
        let mut refusal = OnceLock::new();
        let held = match room {
            Ok(memory) => memory,
            Err(undecided) => {
                refusal = OnceLock::from(undecided);
                CallMemory::Tokenless(Vec::new())
            }
        };
        Self { talon, connection, held: Mutex::new(held), refusal, refused_start: OnceLock::new() }
    }

    /// The call that admission has left in a request.
    pub(super) fn of<T>(request: &tonic::Request<T>) -> Option<Arc<Self>> {
        request.extensions().get().cloned()
    }

    /// Why admission has refused the call, if it has. The handler's latest message is then an
    /// empty one that stands in for the real one.
    pub(super) fn refusal(&self) -> Option<&Undecided> {
        self.refusal.get()
    }

    /// Refuses the call, unless it is refused already.
    pub(super) fn refuse(&self, reason: Undecided) {
        self.refusal.get_or_init(|| reason);
    }

    /// Refuses the call for lack of room, and counts that, unless it is refused already.
    pub(super) fn refuse_as_overloaded(&self) {
        self.refusal.get_or_init(|| self.talon.calls().refuse_overloaded());
    }

    /// The first bytes of the message that was refused.
    pub(super) fn refused_start(&self) -> Option<&[u8]> {
        self.refused_start.get().map(Vec::as_slice)
    }

    pub(super) fn keep_refused_start(&self, start: Vec<u8>) {
        self.refused_start.get_or_init(|| start);
    }

    /// Makes room for a message of this length.
    pub(super) fn hold_message(&self, length: u32) -> Result<(), Overloaded> {
        match &mut *locked(&self.held) {
            CallMemory::Share(memory) => memory.grow_to(CALL_BYTES + length as usize),
            CallMemory::Tokenless(permits) => {
                let Some(connection) = &self.connection else { return Ok(()) };
                permits.push(connection.hold_tokenless(TOKENLESS_CALL_BYTES + length)?);
                Ok(())
            }
        }
    }

    /// A large answer keeps the call's memory counted until it is sent. HTTP/2 lets a caller stall one
    /// answer while its socket takes others, so the socket's own deadline would not notice.
    pub(super) fn watch_answer(self: &Arc<Self>, bytes: Bytes) -> Bytes {
        let Some(connection) = &self.connection else { return bytes };
        if bytes.len() <= UNWATCHED_ANSWER_BYTES {
            return bytes;
        }
        let (unsent, sent) = oneshot::channel::<()>();
        let connection = connection.clone();
        tokio::spawn(async move {
            if tokio::time::timeout(connection.write_timeout(), sent).await.is_err() {
                connection.close();
            }
        });
        Bytes::from_owner(UnsentAnswer { bytes, _call: self.clone(), _unsent: unsent })
    }
}

/// The server drops this once it has sent the bytes, which ends the watch.
struct UnsentAnswer {
    bytes: Bytes,
    _call: Arc<GrpcCall>,
    _unsent: oneshot::Sender<()>,
}

impl AsRef<[u8]> for UnsentAnswer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
