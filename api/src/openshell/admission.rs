//! What every gRPC call passes before tonic reads a message: its token is checked from the headers,
//! and its messages and answers count against its agent's share.
//!
//! OpenShell takes a gRPC error for a failure, which `fail_open` lets through. So a call that is refused
//! here still reaches its handler, with an empty message, and the handler answers with a coded denial.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;
use bytes::Bytes;
use http_body_util::BodyExt;
use talon_runtime::{Lease, Overloaded, Resource, Talon, Undecided};
use tokio::sync::{OwnedSemaphorePermit, oneshot};

use super::evaluation;
use super::messages::{self, Messages};
use crate::net::Connection;

/// What a call counts for besides its messages, with an accepted token and without one.
const CALL_BYTES: usize = 16 * 1024;
const TOKENLESS_CALL_BYTES: u32 = 4 * 1024;
/// A smaller answer fits into the connection's own buffers.
const UNWATCHED_ANSWER_BYTES: usize = 64 * 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Rpc {
    EvaluateRequest,
    EvaluateResponse,
    EvaluateSocket,
    /// `Describe`, `ValidateConfig`, and any that Talon does not serve.
    Tokenless,
}

impl Rpc {
    fn at(path: &str) -> Self {
        match path.rsplit('/').next() {
            Some("EvaluateHttpRequest") => Self::EvaluateRequest,
            Some("Evaluate") => Self::EvaluateResponse,
            Some("EvaluateWebSocketSession") => Self::EvaluateSocket,
            _ => Self::Tokenless,
        }
    }
}

/// One gRPC call. What it holds goes back when its handler has ended and its answers are sent.
pub(super) struct GrpcCall {
    talon: Arc<Talon>,
    connection: Option<Connection>,
    held: Mutex<CallMemory>,
    refusal: OnceLock<Undecided>,
    /// The first bytes of the message that was refused.
    pub(super) refused_start: OnceLock<Vec<u8>>,
}

enum CallMemory {
    /// It covers the largest message so far, since tonic keeps a buffer of that size.
    Share(Lease),
    Tokenless(Vec<OwnedSemaphorePermit>),
}

impl GrpcCall {
    pub(super) fn of<T>(request: &tonic::Request<T>) -> Option<Arc<Self>> {
        request.extensions().get().cloned()
    }

    /// If there is one, the latest message that the handler has got is an empty one in its place.
    pub(super) fn refusal(&self) -> Option<&Undecided> {
        self.refusal.get()
    }

    pub(super) fn refuse_as_overloaded(&self) {
        self.refusal.get_or_init(|| self.talon.refuse_overloaded_call());
    }

    /// Makes room for a message of this length.
    pub(super) fn hold_message(&self, length: u32) -> Result<(), Overloaded> {
        match &mut *self.held.lock().unwrap_or_else(PoisonError::into_inner) {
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
    fn watch_answer(self: &Arc<Self>, bytes: Bytes) -> Bytes {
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

pub(super) async fn admit(
    State(talon): State<Arc<Talon>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let rpc = Rpc::at(head.uri.path());
    let (held, refusal) = match take_room(&talon, &head, rpc).await {
        Ok(held) => (held, OnceLock::new()),
        Err(refusal) => (CallMemory::Tokenless(Vec::new()), refusal.into()),
    };
    let connection = head.extensions.get().cloned();
    let call = Arc::new(GrpcCall {
        talon,
        connection,
        held: held.into(),
        refusal,
        refused_start: OnceLock::new(),
    });
    let is_tokenless = rpc == Rpc::Tokenless || call.refusal().is_some();
    let body = if is_tokenless && call.hold_message(0).is_err() {
        // The connection has too many such calls to wait for this one's message.
        call.refusal.get_or_init(|| Undecided::Overloaded);
        Body::from(messages::EMPTY)
    } else {
        Messages::new(body, call.clone(), rpc).into_body()
    };
    head.extensions.insert(call.clone());
    let response = next.run(Request::from_parts(head, body)).await;
    response.map(|body| {
        Body::new(body.map_frame(move |frame| frame.map_data(|bytes| call.watch_answer(bytes))))
    })
}

async fn take_room(
    talon: &Talon,
    head: &axum::http::request::Parts,
    rpc: Rpc,
) -> Result<CallMemory, Undecided> {
    let resource = match rpc {
        Rpc::EvaluateRequest | Rpc::EvaluateSocket => Resource::ModelRequests,
        Rpc::EvaluateResponse => Resource::Replies,
        Rpc::Tokenless => {
            Connection::admit(&head.extensions, None)?;
            return Ok(CallMemory::Tokenless(Vec::new()));
        }
    };
    let share = talon.admit_supervisor(evaluation::authorization_in(&head.headers)).await?;
    let overloaded = |_| talon.refuse_overloaded_call();
    Connection::admit(&head.extensions, Some(&share)).map_err(overloaded)?;
    Ok(CallMemory::Share(share.take(resource, CALL_BYTES).map_err(overloaded)?))
}
