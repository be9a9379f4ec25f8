//! An operation as its events have left it. Its status, its approval's and its attempt's stay apart.

use serde::{Deserialize, Serialize};

use super::{
    Change, ExecutionProfile, Intent, OperationEvent, OperationRefusal, Outcome, Reviewer,
};
use crate::access::Credential;
use crate::choices::choices;
use crate::event::Entry;
use crate::ids::{ApprovalId, Digest, Group, LogId, OperationRef, Seq, SessionId};
use crate::policy::Generation;
use crate::state::{Continued, Key, Row, Rows};
use crate::time::Timestamp;

choices! {
    OperationStatus {
        #[default]
        AwaitingApproval = "awaiting_approval",
        Authorized = "authorized",
        Executing = "executing",
        Succeeded = "succeeded",
        /// It had no effect, and may be claimed again.
        Failed = "failed",
        /// It may have had its effect. Only a reconciliation or a late outcome moves it on.
        Unknown = "unknown",
        Cancelled = "cancelled",
        Denied = "denied",
    }
    ApprovalStatus {
        #[default]
        Pending = "pending",
        Approved = "approved",
        Rejected = "rejected",
        Expired = "expired",
        Cancelled = "cancelled",
        Invalidated = "invalidated",
    }
    AttemptStatus {
        #[default]
        Started = "started",
        Succeeded = "succeeded",
        Failed = "failed",
        Unknown = "unknown",
    }
}

impl OperationStatus {
    /// Whether a person or a destination has yet to answer.
    pub fn is_open(self) -> bool {
        matches!(self, Self::AwaitingApproval | Self::Executing | Self::Unknown)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    pub intent: Intent,
    pub status: OperationStatus,
    /// How many events it has.
    pub version: u64,
    /// The record of the latest.
    pub record: Option<(LogId, Seq)>,
    /// The record since which the log is known to hold all that happened to it.
    known_since: Seq,
    pub approval: Option<Approval>,
    /// The latest.
    pub attempt: Option<Attempt>,
    /// Of the latest attempt.
    pub reconciliation: Option<Decision>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// `None` once the sealed content is erased.
    pub erase_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Approval {
    pub status: ApprovalStatus,
    pub expires_at: Timestamp,
    pub decisions: Vec<Decision>,
}

/// One person's yes or no: to an approval, or to whether an attempt succeeded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    pub by: Reviewer,
    pub yes: bool,
    pub reason: Option<Digest>,
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub ordinal: u32,
    pub profile: ExecutionProfile,
    pub started_at: Timestamp,
    pub armed_at: Option<Timestamp>,
    pub deadline: Timestamp,
    pub completed: Option<(Outcome, Timestamp)>,
}

impl Attempt {
    /// Stands for an attempt's id where an operation has had no attempt.
    pub const NONE: &str = "none";

    pub fn status(&self) -> AttemptStatus {
        self.completed.as_ref().map_or(AttemptStatus::Started, |(outcome, _)| outcome.status)
    }
}

impl Intent {
    /// An operation has one approval at most.
    pub fn approval_id(&self) -> ApprovalId {
        ApprovalId(self.reference.0)
    }

    pub fn attempt_id(&self, ordinal: u32) -> String {
        format!("att_{}_{ordinal}", hex::encode(self.reference))
    }

    /// The ordinal that an attempt's id names, if the id is one of this operation's.
    pub fn attempt_ordinal(&self, attempt_id: &str) -> Option<u32> {
        let (_, ordinal) = attempt_id.rsplit_once('_')?;
        ordinal.parse().ok().filter(|ordinal| self.attempt_id(*ordinal) == attempt_id)
    }

    /// The same for every attempt, and after a restore.
    pub fn idempotency_key(&self) -> String {
        format!("talon-{}", self.reference)
    }

    /// Of all its requirements.
    pub fn groups(&self) -> impl Iterator<Item = &Group> {
        self.ruling.requirements().iter().flat_map(|it| &it.quorum.groups)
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
            .governed(&self.owner, &self.action)
            .is_some_and(|(_, it)| it.terms(generation) == self.terms)
    }

    pub fn session_id(&self) -> Option<SessionId> {
        self.session.as_ref().map(|it| SessionId::of(&self.owner.tenant, &self.owner.agent, it))
    }
}

impl Reviewer {
    /// A yes from a credential that has since been revoked no longer counts.
    pub(crate) fn stands(&self, state: &mut impl Rows) -> bool {
        state.get(&Credential::key(self.credential)).is_some_and(|it| it.is_active())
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
    pub fn key(reference: OperationRef) -> Key<Self> {
        Key::all().bytes(reference)
    }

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
        }
    }

    pub fn fold(&mut self, event: &OperationEvent, entry: &Entry) {
        self.apply(event, entry.time);
        self.record = Some((entry.log, entry.seq));
        if matches!(event.change, Change::Established { .. } | Change::Reconciled { .. }) {
            self.known_since = entry.seq;
        }
    }

    /// Whether it was open when a log was restored or lost its end. It may have had its effect in
    /// the records that are gone.
    pub fn is_on_hold(&self, state: &mut impl Rows) -> bool {
        use OperationStatus::*;
        matches!(self.status, AwaitingApproval | Authorized | Failed | Unknown)
            && self.intent.plan.is_none()
            && state.get(&Continued::key()).is_some_and(|Continued(seq)| seq > self.known_since)
    }

    pub(crate) fn apply(&mut self, event: &OperationEvent, at: Timestamp) {
        (self.status, self.version, self.updated_at) = (event.status, event.ordinal, at);
        let latest = |ordinal: &u32, attempt: &&mut Attempt| attempt.ordinal == *ordinal;
        match &event.change {
            Change::Established { erase_at, .. } => self.erase_at = Some(*erase_at),
            Change::ApprovalRequested { expires_at } => {
                let (status, expires_at) = (ApprovalStatus::Pending, *expires_at);
                self.approval = Some(Approval { status, expires_at, decisions: Vec::new() });
            }
            Change::ApprovalDecided { by, approves, reason, status } => {
                if let Some(approval) = &mut self.approval {
                    approval.status = *status;
                    approval.decisions.push(Decision {
                        by: by.clone(),
                        yes: *approves,
                        reason: *reason,
                        at,
                    });
                }
            }
            Change::ApprovalEnded { status } => {
                self.approval.iter_mut().for_each(|it| it.status = *status)
            }
            Change::AttemptClaimed { attempt, profile, deadline, .. } => {
                let (ordinal, profile, deadline) = (*attempt, *profile, *deadline);
                self.attempt = Some(Attempt {
                    ordinal,
                    profile,
                    started_at: at,
                    armed_at: None,
                    deadline,
                    completed: None,
                });
                self.reconciliation = None;
            }
            Change::AttemptArmed { attempt } => {
                self.attempt
                    .iter_mut()
                    .filter(|it| latest(attempt, it))
                    .for_each(|it| it.armed_at = Some(at));
            }
            Change::AttemptCompleted { attempt, outcome } => {
                if let Some(attempt) = self.attempt.as_mut().filter(|it| latest(attempt, it)) {
                    attempt.completed = Some((outcome.clone(), at));
                }
            }
            Change::Reconciled { by, succeeded, reason } => {
                self.reconciliation =
                    Some(Decision { by: by.clone(), yes: *succeeded, reason: Some(*reason), at });
                let moot = self
                    .approval
                    .as_mut()
                    .filter(|it| *succeeded && it.status == ApprovalStatus::Pending);
                moot.into_iter().for_each(|it| it.status = ApprovalStatus::Cancelled);
            }
            Change::Erased => self.erase_at = None,
            Change::Conflicted { .. } | Change::Cancelled | Change::Refused { .. } => {}
        }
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
        match (self.status, self.approval.as_ref().map(|it| it.status)) {
            (OperationStatus::AwaitingApproval, _) => OperationRefusal::ApprovalPending,
            (OperationStatus::Executing, _) => OperationRefusal::InProgress,
            (OperationStatus::Succeeded, _) => OperationRefusal::AlreadySucceeded,
            (OperationStatus::Unknown, _) => OperationRefusal::OutcomeUnknown,
            (OperationStatus::Denied, _) => OperationRefusal::PolicyDenied,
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

    /// For each decision on a pending approval, whether its credential has been revoked.
    pub fn revoked_decisions(&self, state: &mut impl Rows) -> Vec<bool> {
        let pending = self.approval.iter().filter(|it| it.status == ApprovalStatus::Pending);
        pending.flat_map(|it| &it.decisions).map(|it| !it.by.stands(state)).collect()
    }

    fn due(&self) -> Option<Due> {
        Some(Due { at: self.lapses_at().or(self.erase_at)?, operation: self.intent.reference })
    }

    fn in_flight(&self) -> Option<Key<InFlight>> {
        let open =
            matches!(self.status, OperationStatus::AwaitingApproval | OperationStatus::Executing);
        open.then(|| InFlight::with(self.status).bytes(self.intent.reference))
    }
}

/// The next moment at which an operation needs the timer, in the order of time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Due {
    pub at: Timestamp,
    pub operation: OperationRef,
}

impl Row for Due {
    const TABLE: u8 = b'd';
}

impl Due {
    fn key(self) -> Key<Self> {
        Key::all().time(self.at).bytes(self.operation)
    }
}

/// An operation that a reload or a restart may change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct InFlight(pub OperationRef);

impl Row for InFlight {
    const TABLE: u8 = b'i';
}

impl InFlight {
    pub fn with(status: OperationStatus) -> Key<Self> {
        Key::all().bytes([status as u8])
    }
}

pub(crate) fn apply_to_operation(state: &mut impl Rows, event: &OperationEvent, entry: &Entry) {
    let key = Operation::key(event.intent.reference);
    let mut operation =
        state.get(&key).unwrap_or_else(|| Operation::new(event.intent.clone(), entry.time));
    if operation.version > 0 {
        operation.due().into_iter().for_each(|due| state.remove(due.key()));
        operation.in_flight().into_iter().for_each(|key| state.remove(key));
    }
    operation.fold(event, entry);
    operation.due().into_iter().for_each(|due| state.put(due.key(), due));
    operation
        .in_flight()
        .into_iter()
        .for_each(|key| state.put(key, InFlight(event.intent.reference)));
    state.put(key, operation);
}
