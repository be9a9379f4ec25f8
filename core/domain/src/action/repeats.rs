//! Knows a call that is made again: to join it to the open operation, or to tell reviewers of the other.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Intent, Operation, OperationStatus};
use crate::encoding::is_default;
use crate::flow::Exposure;
use crate::ids::{Digest, InputDigest, OperationRef, Token};
use crate::policy::Generation;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// So many of the latest operations of one call are remembered for reviewers.
const IDENTICAL_MAX: usize = 16;
/// Reviewers are told of an identical operation that has succeeded within this time.
const RECENT_MICROS: i64 = 86_400_000_000;
/// For this long after a tool has asked for input, the same call gets the same refusal without being sent.
const INPUT_REFUSAL_STANDS: Duration = Duration::from_secs(3600);

/// What a worker has learnt from an operation's arguments, besides the results of the rules.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ArgumentFacts {
    /// A keyed digest of the agent, the action and the arguments, which identical calls share. The log
    /// keeps it only where the call needs approval or may be joined.
    #[serde(skip_serializing_if = "is_default")]
    pub call: Option<Digest>,
    /// The digest of the input as the caller wrote it, if pseudonyms in it were replaced by their values.
    #[serde(skip_serializing_if = "is_default")]
    pub as_written: Option<InputDigest>,
    /// An argument still holds a placeholder such as `[EMAIL]`.
    #[serde(skip_serializing_if = "is_default")]
    pub has_placeholder: bool,
    /// What the session had read, if a rule asked. The writer fills this in.
    #[serde(skip_serializing_if = "is_default")]
    pub exposure: Option<Exposure>,
}

/// An id whose call joined another operation. It names that operation from then on.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JoinedId {
    pub operation: OperationRef,
    /// These are the digests of the input that the id is bound to.
    pub(super) digest: InputDigest,
    pub(super) as_written: Option<InputDigest>,
}

impl Row for JoinedId {
    const TABLE: u8 = b'J';
}

impl JoinedId {
    /// The key for the reference that the id's own operation would have had.
    pub fn key(reference: OperationRef) -> Key<Self> {
        Key::all().bytes(reference)
    }
}

/// The latest operations of one call, the oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct OperationsOfCall(Vec<OperationRef>);

impl Row for OperationsOfCall {
    const TABLE: u8 = b'I';
}

impl OperationsOfCall {
    fn key(call: Digest) -> Key<Self> {
        Key::all().bytes(call)
    }
}

/// The latest operation of one call in one session. Calls that name no session count as one.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct LatestInSession(OperationRef);

impl Row for LatestInSession {
    const TABLE: u8 = b'K';
}

impl LatestInSession {
    fn key(call: Digest, session: Option<&Token>) -> Key<Self> {
        Key::all().bytes(call).text(session.map_or("", Token::as_str))
    }
}

/// Keeps the rows by which later calls find a new operation.
pub(super) fn remember_call(state: &mut impl Rows, call: Digest, intent: &Intent) {
    state.put(
        LatestInSession::key(call, intent.session.as_ref()),
        LatestInSession(intent.reference),
    );
    let key = OperationsOfCall::key(call);
    let OperationsOfCall(mut operations) = state.get(&key).unwrap_or_default();
    if operations.len() == IDENTICAL_MAX {
        // Calls that are made and withdrawn must not push out the one that has had its effect.
        let has_no_effect = |reference: &OperationRef| {
            let status = state.get(&Operation::key(*reference)).map(|operation| operation.status);
            matches!(status, Some(OperationStatus::Cancelled | OperationStatus::Denied))
        };
        let least_important = operations.iter().position(has_no_effect).unwrap_or(0);
        operations.remove(least_important);
    }
    operations.push(intent.reference);
    state.put(key, OperationsOfCall(operations));
}

impl Operation {
    /// The operation with this reference, or the one that the reference's id has joined.
    pub(super) fn find(reference: OperationRef, state: &mut impl Rows) -> Option<Self> {
        if let Some(operation) = state.get(&Self::key(reference)) {
            return Some(operation);
        }
        let joined = state.get(&JoinedId::key(reference))?;
        state.get(&Self::key(joined.operation))
    }

    /// The operation that a call would join now. A native run waits for its own, so none of those is joined.
    pub(super) fn to_join(
        call: Digest,
        session: Option<&Token>,
        generation: &Generation,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Option<Self> {
        let LatestInSession(latest) = state.get(&LatestInSession::key(call, session))?;
        let operation = state.get(&Self::key(latest))?;
        (operation.intent.run.is_none() && operation.can_be_joined(generation, now))
            .then_some(operation)
    }

    fn can_be_joined(&self, generation: &Generation, now: Timestamp) -> bool {
        let can_go_on = || self.erase_at.is_some() && self.intent.terms_hold(generation);
        let expiry = self.approval.as_ref().map(|approval| approval.expires_at);
        match self.status {
            // It may have its effect, whatever has changed since.
            OperationStatus::Executing | OperationStatus::Unknown => true,
            OperationStatus::AwaitingApproval | OperationStatus::Authorized => {
                expiry.is_none_or(|expiry| now < expiry) && can_go_on()
            }
            // The tool may have done something before it asked, and a new operation would do that again.
            OperationStatus::Failed if self.was_asked_for_input() => self
                .attempt
                .as_ref()
                .is_some_and(|attempt| now < attempt.started_at + INPUT_REFUSAL_STANDS),
            // Joining spares reviewers a second approval. Without one, a new operation does as well.
            OperationStatus::Failed => expiry.is_some_and(|expiry| now < expiry) && can_go_on(),
            OperationStatus::Succeeded
            | OperationStatus::Released
            | OperationStatus::Cancelled
            | OperationStatus::Denied => false,
        }
    }

    /// The agent's other operations with the same action and arguments, in any session, that may still have
    /// their effect, or had it within a day before this one began.
    pub fn identical(&self, state: &mut impl Rows) -> Vec<Self> {
        let Some(call) = self.facts.call else { return Vec::new() };
        let OperationsOfCall(references) =
            state.get(&OperationsOfCall::key(call)).unwrap_or_default();
        let others = references.into_iter().filter(|other| *other != self.intent.reference);
        let matters = |other: &Self| match other.status {
            OperationStatus::Cancelled | OperationStatus::Denied => false,
            OperationStatus::Succeeded | OperationStatus::Released => {
                other.updated_at.plus_micros(RECENT_MICROS) > self.created_at
            }
            _ => true,
        };
        others.filter_map(|other| state.get(&Self::key(other))).filter(matters).collect()
    }
}
