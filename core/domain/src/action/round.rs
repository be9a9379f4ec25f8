//! Finds the operation of a call that has no id of its own, and is known only by what it is.

use serde::{Deserialize, Serialize};

use super::{ApprovalStatus, ExecutionProfile, Operation, OperationStatus};
use crate::ids::{Digest, OperationId, Owner};
use crate::policy::Generation;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// How many bytes of the call's digest go into its operation's id.
const ID_DIGEST_BYTES: usize = 12;
/// The most spent operations that one search for the current round skips.
const PASSED_OVER_MAX: u32 = 8;

/// One round of asking for one exact call: a sandbox's call of an MCP tool, or a tool call that is held in
/// a model's reply.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ApprovalRound {
    /// A keyed digest of the caller, the tool and the arguments.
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

    /// Notes the round, unless a later one is known.
    pub(crate) fn remember(self, state: &mut impl Rows) {
        let key = Self::key(self.digest);
        state.upsert(key, || self, |latest| latest.round = latest.round.max(self.round));
    }

    /// The id of this round's operation, for a call of an MCP tool.
    pub fn operation_id(&self) -> OperationId {
        self.id_under(ExecutionProfile::RuntimeDelegated)
    }

    /// The id of this round's operation, which has this profile.
    pub fn id_under(&self, profile: ExecutionProfile) -> OperationId {
        let prefix = if profile == ExecutionProfile::HeldInReply { "flow" } else { "mcp" };
        let digest = hex::encode(&self.digest.0[..ID_DIGEST_BYTES]);
        format!("{prefix}-{digest}-{}", self.round).parse().expect("these are an id's characters")
    }

    /// The round that a call of an MCP tool belongs to now, and whether its operation exists.
    pub fn current(
        digest: Digest,
        owner: &Owner,
        generation: &Generation,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> (Self, bool) {
        let profile = ExecutionProfile::RuntimeDelegated;
        Self::current_under(profile, digest, owner, generation, now, state)
    }

    /// The same for a call whose operations have this profile.
    pub fn current_under(
        profile: ExecutionProfile,
        digest: Digest,
        owner: &Owner,
        generation: &Generation,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> (Self, bool) {
        let mut held = state.get(&Self::key(digest)).unwrap_or(Self { digest, round: 1 });
        for _ in 0..PASSED_OVER_MAX {
            let reference = generation.operation_ref(owner, &held.id_under(profile));
            let Some(operation) = state.get(&Operation::key(reference)) else {
                return (held, false);
            };
            // An agent may have used the id for an action of its catalog.
            if operation.intent.profile == profile && !is_spent(&operation, generation, now) {
                break;
            }
            held.round += 1;
        }
        (held, true)
    }
}

/// Whether an operation can no longer answer for its call, so that the call needs a new approval.
fn is_spent(operation: &Operation, generation: &Generation, now: Timestamp) -> bool {
    match operation.status {
        OperationStatus::Succeeded | OperationStatus::Released | OperationStatus::Denied => true,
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
