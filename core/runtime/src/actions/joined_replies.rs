//! Hands an attempt's reply to the identical calls that have joined its operation meanwhile. A reply is
//! never stored, so this works only within one process, and only while such a call is in flight.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;

use talon_domain::action::Operation;
use talon_domain::ids::{Digest, OperationRef};

use super::reply::Reply;
use crate::support::locked;

/// A later operation of the same call may end before a caller has fetched the reply to its own.
const REPLIES_KEPT_MAX: usize = 4;

#[derive(Default)]
struct Waiting {
    callers: usize,
    /// Each comes with its operation, and the ordinal of its attempt.
    replies: VecDeque<((OperationRef, u32), Reply)>,
}

/// The calls in flight, by the digest that identical ones share.
#[derive(Default)]
pub(super) struct JoinedReplies(Mutex<BTreeMap<Digest, Waiting>>);

/// One call's interest in replies, which ends when this is dropped.
pub(super) struct Interest<'a> {
    all: &'a JoinedReplies,
    call: Digest,
}

impl JoinedReplies {
    /// A call does this before it joins, or the reply could come and go in between.
    pub(super) fn expect(&self, call: Digest) -> Interest<'_> {
        locked(&self.0).entry(call).or_default().callers += 1;
        Interest { all: self, call }
    }

    /// An attempt does this before its outcome is logged, so that whoever sees the outcome finds the reply.
    pub(super) fn share(&self, call: Digest, operation: OperationRef, attempt: u32, reply: &Reply) {
        let mut calls = locked(&self.0);
        let Some(waiting) = calls.get_mut(&call) else { return };
        waiting.replies.push_front(((operation, attempt), reply.clone()));
        waiting.replies.truncate(REPLIES_KEPT_MAX);
    }
}

impl Interest<'_> {
    /// The reply to an operation's latest attempt, if that has come while this call was in flight.
    pub(super) fn reply_to(&self, operation: &Operation) -> Option<Reply> {
        // A reply is shown only once its outcome is in the log.
        let attempt = operation.attempt.as_ref().filter(|attempt| attempt.completed.is_some())?;
        let wanted = (operation.intent.reference, attempt.ordinal);
        let calls = locked(&self.all.0);
        let found = calls.get(&self.call)?.replies.iter().find(|(of, _)| *of == wanted);
        found.map(|(_, reply)| reply.clone())
    }
}

impl Drop for Interest<'_> {
    fn drop(&mut self) {
        let mut calls = locked(&self.all.0);
        let Some(waiting) = calls.get_mut(&self.call) else { return };
        waiting.callers -= 1;
        if waiting.callers == 0 {
            calls.remove(&self.call);
        }
    }
}
