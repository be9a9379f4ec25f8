//! The part of an operation that is fixed when it is established, and the ids that follow from it.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{ExecutionProfile, Reviewer, Ruling, Terms};
use crate::access::UsedKey;
use crate::encoding::is_default;
use crate::flow::OperationFlow;
use crate::ids::{
    ActionName, ApprovalId, Group, InputDigest, OperationId, OperationRef, Owner, RunId, SessionId,
    Token,
};
use crate::policy::Generation;
use crate::state::{Rows, SessionState};

/// What an operation is. It never changes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Intent {
    pub reference: OperationRef,
    pub id: OperationId,
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    /// The key that asked for it, or that started its run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<UsedKey>,
    pub action: ActionName,
    /// The salted digest of the owner, the action and the arguments.
    pub digest: InputDigest,
    pub terms: Terms,
    /// Where the action goes, as [`Target::id`](super::Target::id) names it.
    pub destination: String,
    pub profile: ExecutionProfile,
    /// Policy's verdict when the operation was established.
    pub ruling: Ruling,
    /// The asserted id of the session that it joined.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<Token>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run: Option<RunId>,
    /// For a plan, this is its version within its run, from 1. A plan has no side effect.
    #[serde(default, skip_serializing_if = "is_default")]
    pub plan: Option<u32>,
    /// The model's tool call that it stands for, if flow rules cover that.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: Option<Box<OperationFlow>>,
}

impl Intent {
    /// The id of the operation's approval. An operation has one approval at most.
    pub fn approval_id(&self) -> ApprovalId {
        ApprovalId(self.reference.0)
    }

    /// The id by which callers know one of the operation's attempts.
    pub fn attempt_id(&self, ordinal: u32) -> String {
        format!("att_{}_{ordinal}", hex::encode(self.reference))
    }

    /// The ordinal that an attempt's id names, if the id is one of this operation's.
    pub fn attempt_ordinal(&self, attempt_id: &str) -> Option<u32> {
        let (_, ordinal) = attempt_id.rsplit_once('_')?;
        ordinal.parse().ok().filter(|ordinal| self.attempt_id(*ordinal) == attempt_id)
    }

    /// The key by which a destination can spot a repeat. It is the same for every attempt, and
    /// after a restore.
    pub fn idempotency_key(&self) -> String {
        format!("talon-{}", self.reference)
    }

    /// The groups that the operation's requirements name. A group may come more than once.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.ruling.requirements().iter().flat_map(|requirement| &requirement.quorum.groups)
    }

    /// The group in which a reviewer acts on it.
    pub fn group_of(&self, reviewer: &Reviewer) -> Option<&Group> {
        self.groups().find(|group| reviewer.groups.contains(group))
    }

    /// Whether an approver of its tenant may decide or reconcile it. Where no rule names groups,
    /// any may.
    pub fn admits(&self, groups: &[Group]) -> bool {
        self.groups().next().is_none() || self.groups().any(|group| groups.contains(group))
    }

    /// Whether its action and the rules on that action are still what it was judged by.
    pub fn terms_hold(&self, generation: &Generation) -> bool {
        generation
            .governed_call(&self.owner, &self.action, self.flow.as_deref())
            .is_some_and(|(_, governed)| governed.terms(generation) == self.terms)
    }

    /// Talon's id for the session that the operation joined, if it joined one.
    pub fn session_id(&self) -> Option<SessionId> {
        let asserted = self.session.as_ref()?;
        Some(SessionId::of(&self.owner.tenant, &self.owner.agent, asserted))
    }

    pub(super) fn session_state(&self, state: &mut impl Rows) -> Option<SessionState> {
        state.get(&SessionState::key(self.session_id()?))
    }
}
