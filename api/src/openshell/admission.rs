//! What every gRPC call passes before tonic reads a message: its token is checked from the headers,
//! and its messages and answers count against its agent's share.
//!
//! OpenShell takes a gRPC error for a failure, which `fail_open` lets through. So a call that is refused
//! here still reaches its handler, with an empty message, and the handler answers with a coded denial.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;
use talon_runtime::{Resource, Talon, Undecided};

use super::call::{CALL_BYTES, CallMemory, GrpcCall, Rpc};
use super::messages::{self, Messages};
use super::request::authorization_in;
use crate::net::Connection;

/// Leaves a [`GrpcCall`] in the request, from which the handler learns of a refusal.
pub(super) async fn admit(
    State(talon): State<Arc<Talon>>,
    request: Request,
    next: Next,
) -> Response {
    let (mut head, body) = request.into_parts();
    let rpc = Rpc::at(head.uri.path());
    let room = take_room(&talon, &head, rpc).await;
    let connection = head.extensions.get::<Connection>().cloned();
    let call = Arc::new(GrpcCall::new(talon, connection, room));

    let is_tokenless = rpc == Rpc::Tokenless || call.refusal().is_some();
    let body = if is_tokenless && call.hold_message(0).is_err() {
        // The connection has too many such calls to wait for this one's message.
        call.refuse(Undecided::Overloaded);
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

/// Checks the call's token, and counts the call and its connection against the agent's share.
async fn take_room(talon: &Talon, head: &Parts, rpc: Rpc) -> Result<CallMemory, Undecided> {
    let resource = match rpc {
        Rpc::EvaluateRequest | Rpc::EvaluateRequestHook | Rpc::EvaluateSocket => {
            Resource::ModelRequests
        }
        Rpc::EvaluateResponse => Resource::Replies,
        Rpc::Intercept => Resource::ApiRequests,
        Rpc::Tokenless => {
            Connection::admit(&head.extensions, None)?;
            return Ok(CallMemory::Tokenless(Vec::new()));
        }
    };
    let authorization = authorization_in(&head.headers);
    let share = match rpc {
        Rpc::Intercept => talon.interceptions().admit(authorization).await?,
        _ => talon.calls().admit_supervisor(authorization).await?,
    };
    let overloaded = |_| talon.calls().refuse_overloaded();
    Connection::admit(&head.extensions, Some(&share)).map_err(overloaded)?;
    let memory = share.take(resource, CALL_BYTES).map_err(overloaded)?;
    Ok(CallMemory::Share(memory))
}
