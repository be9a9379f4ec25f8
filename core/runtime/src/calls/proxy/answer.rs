//! What comes of a proxied call.

use std::sync::Arc;

use bytes::Bytes;
use hyper::header::HeaderMap;
use talon_domain::call::{ConnectFailure, Ending};
use talon_domain::denial::Denial;
use talon_domain::event::Entry;
use tokio::sync::{mpsc, oneshot};

use crate::ledger::calls::CallDecision;
use crate::refusals::undecided::Undecided;
use crate::support::now;
use crate::support::retry_advice::RetryAdvice;

/// The answer to a proxied call. Each entry is the decision on the try that the answer comes from.
pub enum ProxyAnswer {
    /// A provider has answered, with any status.
    Relayed(Arc<Entry>, Relayed),
    /// The request or its reply is denied.
    Denied(Arc<Entry>, Denial),
    /// No provider answered.
    Failed(Arc<Entry>, Ending),
    Undecided(Undecided),
}

/// An answer, with what more there is to say of a call that failed.
pub struct ExplainedAnswer {
    pub answer: ProxyAnswer,
    /// Why the last try made no connection, if it made none.
    pub connect_failure: Option<ConnectFailure>,
}

impl From<ProxyAnswer> for ExplainedAnswer {
    fn from(answer: ProxyAnswer) -> Self {
        Self { answer, connect_failure: None }
    }
}

/// A provider's reply, as policy lets the caller have it.
pub struct Relayed {
    pub status: u16,
    /// Only the headers that are known to be safe to pass on.
    pub headers: HeaderMap,
    pub body: ReplyBody,
}

/// The body of a relayed reply.
pub enum ReplyBody {
    /// Its call is settled already.
    Whole(Bytes),
    /// Its call is settled before its last bytes come. If the stream ends early for any reason, those are
    /// an error event.
    Stream(mpsc::Receiver<Bytes>),
}

/// The way back to a call's handler. It is closed once the caller has gone.
pub(super) type AnswerSender = oneshot::Sender<ExplainedAnswer>;

impl ProxyAnswer {
    /// Gives `None` if the call is allowed.
    pub(super) fn denial_in(decision: &CallDecision) -> Option<Self> {
        let denial = decision.denial()?.clone();
        Some(Self::Denied(decision.entry().clone(), denial))
    }

    pub(super) fn retry_advice(&self) -> RetryAdvice {
        let Self::Relayed(_, reply) = self else { return RetryAdvice::default() };
        let error_body = match &reply.body {
            ReplyBody::Whole(body) if reply.status >= 400 => &body[..],
            _ => &[],
        };
        RetryAdvice::read(&reply.headers, error_body, now().into())
    }
}
