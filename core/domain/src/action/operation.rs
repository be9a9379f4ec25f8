//! An operation as its events have left it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{
    ApprovalStatus, ArgumentFacts, AttemptStatus, Change, ExecutionProfile, Intent, OperationEvent,
    OperationRefusal, OperationStatus, Outcome, Reviewer,
};
use crate::encoding::is_default;
use crate::event::Entry;
use crate::ids::{ApprovalId, Digest, Group, LogId, OperationRef, PersonId, RuntimeRef, Seq};
use crate::policy::Generation;
use crate::state::{Continued, Key, Row, Rows};
use crate::time::Timestamp;

/// One request for an action, with all that has happened to it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub intent: Intent,
    pub status: OperationStatus,
    /// How many events the operation has.
    pub version: u64,
    /// The record of its latest event.
    pub record: Option<(LogId, Seq)>,
    /// The record since which the log is known to hold all that happened to it.
    known_since: Seq,
    pub approval: Option<Approval>,
    /// The latest attempt. Earlier ones are only in the log.
    pub attempt: Option<Attempt>,
    /// An approver's word on the latest attempt.
    pub reconciliation: Option<Decision>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// When the sealed content is to be erased, or `None` once it has been.
    pub erase_at: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub facts: ArgumentFacts,
    /// The holders of the keys whose calls have joined it.
    #[serde(default, skip_serializing_if = "is_default")]
    joined_by: BTreeSet<PersonId>,
}

/// The agreement that an operation needs before its first attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub status: ApprovalStatus,
    /// The approval must be given, and the first attempt claimed, before this.
    pub expires_at: Timestamp,
    pub decisions: Vec<Decision>,
}

/// One person's yes or no: to an approval, or to whether an attempt succeeded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub by: Reviewer,
    pub yes: bool,
    /// The digest that names the sealed text of the reason.
    pub reason: Option<Digest>,
    pub at: Timestamp,
}

/// One try at carrying an operation out.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    /// Ordinals count from 1 within the operation.
    pub ordinal: u32,
    pub profile: ExecutionProfile,
    /// The sandbox that asked for it, if no key did.
    #[serde(default, skip_serializing_if = "is_default")]
    pub sandbox: Option<RuntimeRef>,
    pub started_at: Timestamp,
    /// The moment from which Talon may have sent the request.
    pub armed_at: Option<Timestamp>,
    /// An attempt that has no outcome by then is unknown.
    pub deadline: Timestamp,
    /// The outcome, and when it was recorded.
    pub completed: Option<(Outcome, Timestamp)>,
}

impl Attempt {
    /// Stands for an attempt's id where an operation has had no attempt.
    pub const NONE: &str = "none";

    /// The status of the attempt's outcome, or `Started` while it has none.
    pub fn status(&self) -> AttemptStatus {
        self.completed.as_ref().map_or(AttemptStatus::Started, |(outcome, _)| outcome.status)
    }
}

impl From<ApprovalId> for OperationRef {
    fn from(approval: ApprovalId) -> Self {
        Self(approval.0)
    }
}

impl Row for Operation {
    const TABLE: u8 = b'o';
}

impl Operation {
    /// The key of the operation's row in the state.
    pub fn key(reference: OperationRef) -> Key<Self> {
        Key::all().bytes(reference)
    }

    /// An operation before its first event. Pass each of its events to [`Operation::fold`].
    pub fn new(intent: Intent, at: Timestamp) -> Self {
        Self {
            intent,
            status: OperationStatus::default(),
            version: 0,
            record: None,
            known_since: 0,
            approval: None,
            attempt: None,
            reconciliation: None,
            created_at: at,
            updated_at: at,
            erase_at: None,
            facts: ArgumentFacts::default(),
            joined_by: BTreeSet::new(),
        }
    }

    /// Applies the operation's next event. `entry` is the one that holds it.
    pub fn fold(&mut self, event: &OperationEvent, entry: &Entry) {
        self.apply(event, entry.time);
        self.record = Some((entry.log, entry.seq));
        if matches!(event.change, Change::Established { .. } | Change::Reconciled { .. }) {
            self.known_since = entry.seq;
        }
    }

    /// Those whose keys have asked for it, and who therefore may not approve it in these groups. There are
    /// none if every rule that those groups count for allows self-approval.
    pub fn barred_requesters(&self, groups: &[Group]) -> Vec<PersonId> {
        let quorums =
            self.intent.ruling.requirements().iter().map(|requirement| &requirement.quorum);
        if quorums.filter(|quorum| quorum.admits(groups)).all(|quorum| quorum.allow_self_approval) {
            return Vec::new();
        }
        let first = self.intent.key.and_then(|key| key.holder);
        first.into_iter().chain(self.joined_by.iter().copied()).collect()
    }

    /// Whether it was open when a log was restored or lost its end. It may have had its effect in
    /// the records that are gone.
    pub fn is_on_hold(&self, state: &mut impl Rows) -> bool {
        use OperationStatus::{Authorized, AwaitingApproval, Failed, Unknown};
        matches!(self.status, AwaitingApproval | Authorized | Failed | Unknown)
            && self.intent.plan.is_none()
            && state.get(&Continued::key()).is_some_and(|Continued(seq)| seq > self.known_since)
    }

    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub(super) fn apply(&mut self, event: &OperationEvent, at: Timestamp) {
        self.status = event.status;
        self.version = event.ordinal;
        self.updated_at = at;
        match &event.change {
            Change::Established { erase_at, facts, .. } => {
                self.erase_at = Some(*erase_at);
                self.facts = *facts;
            }
            Change::Joined(call) => self.joined_by.extend(call.key.and_then(|key| key.holder)),
            Change::ApprovalRequested { expires_at } => {
                self.approval = Some(Approval {
                    status: ApprovalStatus::Pending,
                    expires_at: *expires_at,
                    decisions: Vec::new(),
                });
            }
            Change::ApprovalDecided { by, approves, reason, status } => {
                if let Some(approval) = &mut self.approval {
                    let decision = Decision { by: by.clone(), yes: *approves, reason: *reason, at };
                    approval.decisions.push(decision);
                    approval.status = *status;
                }
            }
            Change::ApprovalEnded { status } => {
                if let Some(approval) = &mut self.approval {
                    approval.status = *status;
                }
            }
            Change::AttemptClaimed { attempt, profile, deadline, judged, .. } => {
                self.attempt = Some(Attempt {
                    ordinal: *attempt,
                    profile: *profile,
                    sandbox: judged.sandbox.clone(),
                    started_at: at,
                    armed_at: None,
                    deadline: *deadline,
                    completed: None,
                });
                self.reconciliation = None;
            }
            Change::AttemptArmed { attempt } => {
                if let Some(attempt) = self.attempt_if_latest(*attempt) {
                    attempt.armed_at = Some(at);
                }
            }
            Change::AttemptCompleted { attempt, outcome } => {
                if let Some(attempt) = self.attempt_if_latest(*attempt) {
                    attempt.completed = Some((outcome.clone(), at));
                }
            }
            Change::Reconciled { by, succeeded, reason } => {
                self.reconciliation =
                    Some(Decision { by: by.clone(), yes: *succeeded, reason: Some(*reason), at });
                // What turns out to have happened already is past being approved.
                if *succeeded
                    && let Some(approval) = &mut self.approval
                    && approval.status == ApprovalStatus::Pending
                {
                    approval.status = ApprovalStatus::Cancelled;
                }
            }
            Change::Erased => self.erase_at = None,
            Change::Conflicted { .. }
            | Change::Cancelled
            | Change::Released
            | Change::Refused { .. } => {}
        }
    }

    fn attempt_if_latest(&mut self, ordinal: u32) -> Option<&mut Attempt> {
        self.attempt.as_mut().filter(|latest| latest.ordinal == ordinal)
    }

    /// How many attempts have been claimed, which is also the ordinal of the latest.
    pub(crate) fn attempt_count(&self) -> u32 {
        self.attempt.as_ref().map_or(0, |latest| latest.ordinal)
    }

    /// Whether its latest attempt ended because the MCP server asked for input.
    pub(super) fn was_asked_for_input(&self) -> bool {
        let completed = self.attempt.as_ref().and_then(|attempt| attempt.completed.as_ref());
        completed.is_some_and(|(outcome, _)| outcome.code == Outcome::INPUT_REQUIRED)
    }

    /// The status after its latest event, or `None` before its first.
    pub(crate) fn recorded_status(&self) -> Option<OperationStatus> {
        (self.version > 0).then_some(self.status)
    }

    /// When it changes by itself, if nothing else happens first. An approval must be used, and
    /// not only given, before it expires.
    pub fn lapses_at(&self) -> Option<Timestamp> {
        match self.status {
            OperationStatus::Authorized if self.intent.plan.is_some() => None,
            OperationStatus::AwaitingApproval | OperationStatus::Authorized => {
                Some(self.approval.as_ref()?.expires_at)
            }
            OperationStatus::Executing => Some(self.attempt.as_ref()?.deadline),
            _ => None,
        }
    }

    /// Why an operation that is neither authorized nor failed cannot go on.
    pub fn why_closed(&self) -> OperationRefusal {
        match (self.status, self.approval.as_ref().map(|approval| approval.status)) {
            (OperationStatus::AwaitingApproval, _) => OperationRefusal::ApprovalPending,
            (OperationStatus::Executing, _) => OperationRefusal::InProgress,
            (OperationStatus::Succeeded, _) => OperationRefusal::AlreadySucceeded,
            (OperationStatus::Unknown, _) => OperationRefusal::OutcomeUnknown,
            (OperationStatus::Released, _) => OperationRefusal::AlreadyReleased,
            (OperationStatus::Denied, _) => self.intent.ruling.refusal(),
            (_, Some(ApprovalStatus::Rejected)) => OperationRefusal::ApprovalRejected,
            (_, Some(ApprovalStatus::Expired)) => OperationRefusal::ApprovalExpired,
            (_, Some(ApprovalStatus::Invalidated)) => OperationRefusal::BindingStale,
            _ => OperationRefusal::Cancelled,
        }
    }

    /// Whether it awaits a claim that a change to its action or rules would refuse.
    pub fn is_stale(&self, generation: &Generation) -> bool {
        matches!(self.status, OperationStatus::Authorized | OperationStatus::Failed)
            && !self.intent.terms_hold(generation)
    }

    /// Those who have approved it and whose approval still counts, with the groups that it counts for.
    pub fn standing_approvers(&self, state: &mut impl Rows) -> Vec<Reviewer> {
        let decisions = self.approval.iter().flat_map(|approval| &approval.decisions);
        let approvals = decisions.filter(|decision| decision.yes);
        approvals.filter_map(|decision| decision.counts_as(&self.intent, state)).collect()
    }

    /// For each decision on a pending approval, whether its credential has been revoked.
    pub fn revoked_decisions(&self, state: &mut impl Rows) -> Vec<bool> {
        match &self.approval {
            Some(approval) if approval.status == ApprovalStatus::Pending => approval
                .decisions
                .iter()
                .map(|decision| decision.counts_as(&self.intent, state).is_none())
                .collect(),
            _ => Vec::new(),
        }
    }
}
