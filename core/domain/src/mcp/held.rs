//! Ties a tool call that needs approval to its operation, and the operation's attempt to its response.

use serde::{Deserialize, Serialize};

use super::{McpDecided, McpReply};
use crate::action::{ApprovalStatus, ExecutionProfile, Operation, OperationStatus};
use crate::call::SandboxRequest;
use crate::ids::{Digest, OperationId, OperationRef, Owner};
use crate::policy::Generation;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// How many bytes of the call's digest go into its operation's id.
const ID_DIGEST_BYTES: usize = 12;
/// The most spent operations that one search for the current round skips.
const PASSED_OVER_MAX: u32 = 8;

/// One round of asking for one exact call. An MCP client gives a call no id that lasts, so Talon knows
/// it by what it is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApprovalRound {
    /// A keyed digest of the sandbox, the server, the tool and the arguments.
    pub digest: Digest,
    /// It counts from 1. Making the same call again after it has passed begins a new round.
    pub round: u32,
}

impl Row for ApprovalRound {
    const TABLE: u8 = b'H';
}

impl ApprovalRound {
    /// The key of the latest round that a decision has named.
    fn key(digest: Digest) -> Key<Self> {
        Key::all().bytes(digest)
    }

    /// The id of this round's operation.
    pub fn operation_id(&self) -> OperationId {
        let id = format!("mcp-{}-{}", hex::encode(&self.digest.0[..ID_DIGEST_BYTES]), self.round);
        id.parse().expect("these are an id's characters")
    }

    /// The round that a call with this digest belongs to now, and whether its operation exists.
    pub fn current(
        digest: Digest,
        owner: &Owner,
        generation: &Generation,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> (Self, bool) {
        let mut held = state.get(&Self::key(digest)).unwrap_or(Self { digest, round: 1 });
        for _ in 0..PASSED_OVER_MAX {
            let reference = generation.operation_ref(owner, &held.operation_id());
            match state.get(&Operation::key(reference)) {
                Some(operation) if is_spent(&operation, generation, now) => held.round += 1,
                found => return (held, found.is_some()),
            }
        }
        (held, true)
    }
}

/// Whether an operation can no longer answer for its call, so that the call needs a new approval.
fn is_spent(operation: &Operation, generation: &Generation, now: Timestamp) -> bool {
    // An agent may have used the id for an action of its catalog.
    if operation.intent.profile != ExecutionProfile::RuntimeDelegated {
        return true;
    }
    match operation.status {
        OperationStatus::Succeeded | OperationStatus::Denied => true,
        // A rejection stands for as long as an approval would have, so that retries cannot pester reviewers.
        OperationStatus::Cancelled => !operation.approval.as_ref().is_some_and(|approval| {
            approval.status == ApprovalStatus::Rejected && now < approval.expires_at
        }),
        OperationStatus::AwaitingApproval
        | OperationStatus::Authorized
        | OperationStatus::Failed => {
            operation.erase_at.is_none() || !operation.intent.terms_hold(generation)
        }
        OperationStatus::Executing | OperationStatus::Unknown => false,
    }
}

/// An attempt that a sandbox's request has made, and whose response Talon has yet to be shown.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AwaitedOutcome {
    pub owner: Owner,
    pub operation: OperationRef,
    pub attempt: u32,
}

impl Row for AwaitedOutcome {
    const TABLE: u8 = b'A';
}

impl AwaitedOutcome {
    fn key(request: &SandboxRequest) -> Option<Key<Self>> {
        Some(Key::all().text(&request.sandbox).text(request.request.as_ref()?))
    }

    /// The attempt that this request has made, unless it has an outcome from a response already.
    pub fn of(request: &SandboxRequest, state: &mut impl Rows) -> Option<Self> {
        state.get(&Self::key(request)?)
    }
}

impl McpDecided {
    /// Keeps the rows by which the same call and its response are known.
    pub(crate) fn remember_held_call(&self, state: &mut impl Rows) {
        if let Some(held) = self.request.held {
            let key = ApprovalRound::key(held.digest);
            state.upsert(key, || held, |latest| latest.round = latest.round.max(held.round));
        }
        let delegation = &self.request.delegation;
        let request = SandboxRequest {
            sandbox: delegation.sandbox.clone(),
            request: delegation.request.clone(),
        };
        if let Some((key, attempt)) =
            AwaitedOutcome::key(&request).zip(self.verdict.attempt.clone())
        {
            state.put(key, attempt);
        }
    }
}

impl McpReply {
    /// Removes the row of an attempt whose outcome this reply has given.
    pub(crate) fn forget_attempt(&self, state: &mut impl Rows) {
        if let Some(key) = AwaitedOutcome::key(&self.request).filter(|_| self.ends_the_call())
            && state.get(&key).is_some()
        {
            state.remove(key);
        }
    }
}
