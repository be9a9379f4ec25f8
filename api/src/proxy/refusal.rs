//! A refusal in the shape of a provider's own errors, so that the provider's SDK understands it.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{AppendHeaders, IntoResponse, Response};
use talon_domain::call::{ConnectFailure, Ending, ReplyFault};
use talon_domain::denial::Denial;
use talon_domain::detection::DetectorFault;
use talon_domain::event::{Entry, Event};
use talon_domain::family::Family;
use talon_domain::flow::FlowDenial;
use talon_domain::route::RouteGroup;
use talon_domain::time::Timestamp;
use talon_inspect::providers;
use talon_runtime::{Undecided, now};

/// The providers' SDKs do not try again if this header is `false`.
pub(super) const SHOULD_RETRY: &str = "x-should-retry";

pub(super) struct ProxyRefusal {
    status: StatusCode,
    code: &'static str,
    message: String,
    /// This is `None` if trying again cannot help.
    retry_in_seconds: Option<u64>,
    /// The same request would pass without its thread.
    refuses_thread: bool,
}

impl ProxyRefusal {
    /// Refuses a request that is malformed.
    pub(super) fn invalid(message: &str) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            code: "invalid_request_error",
            message: message.into(),
            retry_in_seconds: None,
            refuses_thread: false,
        }
    }

    /// Refuses a call that never came to a recorded verdict.
    pub(super) fn undecided(undecided: &Undecided) -> Self {
        let refusal = |status, retry_in_seconds| Self {
            status,
            code: undecided.code(),
            message: undecided.message(),
            retry_in_seconds,
            refuses_thread: false,
        };
        match undecided {
            Undecided::Unidentified { .. } => refusal(StatusCode::UNAUTHORIZED, None),
            Undecided::Counted(denial) => Self::denied(denial, None),
            _ => refusal(StatusCode::SERVICE_UNAVAILABLE, Some(1)),
        }
    }

    /// Refuses a call that policy denies. `entry` is the decision, unless the denial was only counted.
    pub(super) fn denied(denial: &Denial, entry: Option<&Entry>) -> Self {
        let message = match entry.map(|entry| &entry.event) {
            Some(Event::CallDecided(decided)) => {
                let destination = decided.verdict.destination.as_ref();
                let provider = destination.map(|destination| &destination.provider);
                denial.message(provider, decided.verdict.currency())
            }
            _ => denial.message(None, ""),
        };
        let retry_in_seconds = match denial {
            Denial::DetectorFailed { fault: DetectorFault::TooMuchText, .. } => None,
            Denial::ReplyUnreadable(ReplyFault::NoRoom) | Denial::DetectorFailed { .. } => Some(1),
            _ => denial.retry_at().map(seconds_until),
        };
        let refuses_thread = match denial {
            Denial::Flow(flow) => matches!(**flow, FlowDenial::StartsThread { .. }),
            _ => false,
        };
        Self {
            status: status_of(denial),
            code: denial.code(),
            message,
            retry_in_seconds,
            refuses_thread,
        }
    }

    /// Reports a call that was allowed, and that no provider answered.
    pub(super) fn failed(ending: Ending, connect_failure: Option<ConnectFailure>) -> Self {
        let mut message = format!("no provider answered ({ending})");
        if let Some(failure) = connect_failure {
            message += &format!(": {}", why_not_connected(failure));
        }
        Self {
            status: StatusCode::BAD_GATEWAY,
            code: "upstream_unavailable",
            message,
            retry_in_seconds: Some(1),
            refuses_thread: false,
        }
    }

    pub(super) fn into_response(self, family: Family) -> Response {
        let advice = match self.retry_in_seconds {
            Some(seconds) => (RETRY_AFTER.as_str(), seconds.to_string()),
            None => (SHOULD_RETRY, "false".into()),
        };
        let mut body =
            providers::error_body(family, self.status.as_u16(), self.code, &self.message);
        if self.refuses_thread {
            providers::refuse_thread(&mut body);
        }
        let kind = providers::error_header(family, self.status.as_u16());
        (self.status, [advice], AppendHeaders(kind), Json(body)).into_response()
    }
}

/// The caller is told the kind of failure. The addresses and the fix are in the server's log.
fn why_not_connected(failure: ConnectFailure) -> &'static str {
    match failure {
        ConnectFailure::Dns => "the provider's name was not found in DNS",
        ConnectFailure::Refused => "the provider refused the connection",
        ConnectFailure::Unreachable => "the provider is unreachable from Talon's network",
        ConnectFailure::TimedOut => "the connection was not made within its timeout",
        ConnectFailure::Proxy => "the egress proxy did not connect Talon to the provider",
        ConnectFailure::Certificate => "the provider's certificate was not accepted",
        ConnectFailure::Tls => "the TLS handshake with the provider failed",
        ConnectFailure::Credentials => "Talon could not get its credentials for the provider",
        ConnectFailure::Other => "the connection failed",
    }
}

fn status_of(denial: &Denial) -> StatusCode {
    match denial {
        _ if denial.retry_at().is_some() => StatusCode::TOO_MANY_REQUESTS,
        Denial::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Denial::ModelNameUnknown => StatusCode::NOT_FOUND,
        Denial::PayloadTooLarge { .. }
        | Denial::ReplacementTooLarge { .. }
        | Denial::AttachmentTooLarge { .. }
        | Denial::DetectorFailed { fault: DetectorFault::TooMuchText, .. } => {
            StatusCode::PAYLOAD_TOO_LARGE
        }
        Denial::HeaderInvalid
        | Denial::HeaderUnreadable
        | Denial::Body(_)
        | Denial::PiiBlocked { .. }
        | Denial::PiiBlockedByAgent { .. }
        | Denial::PiiInPdf { .. }
        | Denial::PiiInAttachment { .. }
        | Denial::PiiUnredactable { .. }
        | Denial::PiiInUploadPiece { .. }
        | Denial::PiiInIdentifier { .. }
        | Denial::FormatNotServed
        | Denial::ProviderUnknown
        | Denial::RouteNotEnabled { group: RouteGroup::Background }
        | Denial::PiiRemains => StatusCode::BAD_REQUEST,
        Denial::ReplyHoldsPii { .. } => StatusCode::UNAVAILABLE_FOR_LEGAL_REASONS,
        Denial::ReplyUnreadable(ReplyFault::NoRoom) => StatusCode::SERVICE_UNAVAILABLE,
        Denial::ReplyUnreadable(_) | Denial::DetectorFailed { .. } => StatusCode::BAD_GATEWAY,
        _ => StatusCode::FORBIDDEN,
    }
}

/// The result is rounded up, and is at least one.
fn seconds_until(moment: Timestamp) -> u64 {
    let micros = (moment.micros() - now().micros()).max(1);
    micros.unsigned_abs().div_ceil(1_000_000)
}
