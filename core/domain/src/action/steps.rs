//! The decisions on an operation, from its establishment to its outcome.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{
    ApprovalStatus, AttemptStatus, Change, ConditionResults, ExecutionProfile, Intent, Judged,
    Operation, OperationEvent, OperationRefusal, OperationStatus, Outcome, Provenance, Reviewer,
    Ruling, Target,
};
use crate::access::{Credential, Role};
use crate::call::{Claims, InSession};
use crate::command::Refusal;
use crate::event::Event;
use crate::ids::{
    ActionName, CredentialId, Digest, InputDigest, OperationId, OperationRef, Owner, RuntimeRef,
};
use crate::limits::Limits;
use crate::policy::Generation;
use crate::run::Run;
use crate::state::{Rows, SessionState, is_enabled};
use crate::time::Timestamp;

/// Raise it when the same facts and policy could get another ruling on an operation.
pub(crate) const ACTION_RULES_VERSION: u16 = 1;
/// Time beyond a dispatch's own timeout for its outcome to reach the log.
const OUTCOME_GRACE: Duration = Duration::from_secs(30);

/// What a worker found in the arguments, which the writer never sees.
#[derive(Debug, Clone)]
pub struct Checked {
    pub generation: Digest,
    /// `None` if that generation has no such action, or its schema refuses the arguments.
    pub results: Option<ConditionResults>,
    pub sandbox: Option<RuntimeRef>,
}

impl Checked {
    fn under(self, generation: &Generation) -> Result<Option<Judged>, Refusal> {
        let Self { generation: id, results, sandbox } = self;
        if id != generation.id() {
            return Err(Refusal::InspectAgain { agent: None });
        }
        Ok(results.map(|results| Judged {
            rules: ACTION_RULES_VERSION,
            generation: id,
            results,
            sandbox,
        }))
    }
}

#[derive(Debug, Clone)]
pub struct Establish {
    pub owner: Owner,
    pub id: OperationId,
    pub action: ActionName,
    pub digest: InputDigest,
    pub claims: Claims,
    pub checked: Checked,
}

#[derive(Debug, Clone)]
pub enum Step {
    /// Only what time and policy have brought about. Every other step does that first.
    Lapse,
    Decide {
        approver: CredentialId,
        approves: bool,
        reason: Option<Digest>,
    },
    Cancel,
    Claim(Checked),
    /// What Talon saw of its own attempt. It is never refused.
    Observe {
        attempt: u32,
        outcome: Outcome,
    },
    /// What the caller says of an attempt that it made.
    Report {
        attempt: u32,
        status: AttemptStatus,
    },
    /// Settles whichever attempt is the latest.
    Reconcile {
        approver: CredentialId,
        succeeded: bool,
        reason: Digest,
    },
    /// The same, but only if the approver has checked the latest attempt. An `attempt` of 0 says that
    /// there was none yet, as for an operation that is held after a restore.
    ReconcileAttempt {
        attempt: u32,
        approver: CredentialId,
        succeeded: bool,
        reason: Digest,
    },
    /// The sealed content has been destroyed.
    Erased,
}

/// An operation, with the events that this command has added so far.
struct Draft<'a, S> {
    operation: Operation,
    session_events: u64,
    generation: &'a Generation,
    now: Timestamp,
    state: &'a mut S,
    events: &'a mut Vec<Event>,
}

pub(crate) fn establish(
    request: Establish,
    (generation, now): (&Generation, Timestamp),
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let Establish { owner, id, action, digest, claims, checked } = request;
    let reference = generation.operation_ref(&owner, &id);
    // Before any rule, so that a retry gets the same answer whatever policy now is.
    if let Some(operation) = state.get(&Operation::key(reference)) {
        let mut draft = Draft::of(operation, (generation, now), state, events);
        draft.lapse();
        if draft.operation.intent.digest == digest {
            return Ok(());
        }
        draft.note(Change::Conflicted { digest });
        return Err(OperationRefusal::Conflict.into());
    }

    let judged = checked.under(generation)?.ok_or(OperationRefusal::ActionNotFound)?;
    let (agent, governed) =
        generation.governed(&owner, &action).ok_or(OperationRefusal::ActionNotFound)?;
    let (target, ruling) = (&governed.action.definition.target, governed.ruling(&judged.results));
    let run = claims
        .run()
        .map(|id| Run::live(id, now, state).ok_or(OperationRefusal::RunEnded))
        .transpose()?;
    let plan = match (target, &run) {
        (Target::Plan, None) => return Err(OperationRefusal::ActionNotFound.into()),
        (Target::Plan, Some(run)) => Some(run.plan.map_or(0, |it| it.version) + 1),
        (_, Some(run)) if agent.plan_review.is_some() && !run.has_approved_plan() => {
            return Err(OperationRefusal::PlanNotApproved.into());
        }
        _ => None,
    };
    let intent = Intent {
        reference,
        id,
        team: agent.team.clone(),
        action,
        digest,
        terms: governed.terms(generation),
        destination: target.id(),
        profile: target.profile(),
        ruling,
        session: claims.session.clone().map(|(asserted, _)| asserted),
        run: claims.run(),
        plan,
        owner,
    };
    let (organization, name) = (&generation.policy().organization, &intent.owner.agent);
    if !is_enabled(state, name, agent) {
        return Err(OperationRefusal::AgentDisabled.into());
    }
    if intent
        .session_id()
        .and_then(|id| state.get(&SessionState::key(id)))
        .is_some_and(|it| it.completed)
    {
        return Err(OperationRefusal::SessionCompleted.into());
    }
    let pace = Limits { organization, name, agent, now }
        .pace(state)
        .or(Err(OperationRefusal::RateLimited))?;

    let status = match intent.ruling {
        Ruling::Allow => OperationStatus::Authorized,
        Ruling::Approval(_) => OperationStatus::AwaitingApproval,
        Ruling::Deny(_) => OperationStatus::Denied,
    };
    let mut draft = Draft::of(Operation::new(intent, now), (generation, now), state, events);
    draft.record(
        Change::Established { judged, claims, pace, erase_at: now + organization.retention },
        status,
    );
    if status == OperationStatus::AwaitingApproval {
        draft.note(Change::ApprovalRequested { expires_at: now + agent.approval_lifetime() });
    }
    Ok(())
}

pub(crate) fn step_operation(
    (reference, step): (OperationRef, Step),
    when: (&Generation, Timestamp),
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let operation = state.get(&Operation::key(reference)).ok_or(OperationRefusal::NotFound)?;
    let mut draft = Draft::of(operation, when, state, events);
    draft.lapse();
    match step {
        Step::Lapse => {}
        Step::Decide { approver, approves, reason } => draft.decide(approver, approves, reason)?,
        Step::Cancel => draft.cancel()?,
        Step::Claim(checked) => draft.claim(checked)?,
        Step::Observe { attempt, outcome } => draft.complete(attempt, outcome),
        Step::Report { attempt, status } => draft.report(attempt, status)?,
        Step::Reconcile { approver, succeeded, reason } => {
            draft.reconcile(approver, None, succeeded, reason)?
        }
        Step::ReconcileAttempt { attempt, approver, succeeded, reason } => {
            draft.reconcile(approver, Some(attempt), succeeded, reason)?
        }
        Step::Erased if draft.operation.erase_at.is_some() => {
            // No one may approve what no one can read.
            draft.cancel().ok();
            draft.note(Change::Erased);
        }
        Step::Erased => {}
    }
    Ok(())
}

impl<'a, S: Rows> Draft<'a, S> {
    fn of(
        operation: Operation,
        (generation, now): (&'a Generation, Timestamp),
        state: &'a mut S,
        events: &'a mut Vec<Event>,
    ) -> Self {
        let session =
            operation.intent.session_id().and_then(|id| state.get(&SessionState::key(id)));
        Self {
            operation,
            // The end of its run may come first in the same command.
            session_events: session.map_or(0, |it| it.events) + events.len() as u64,
            generation,
            now,
            state,
            events,
        }
    }

    fn record(&mut self, change: Change, status: OperationStatus) {
        let Operation { intent, version, status: was, .. } = &self.operation;
        self.session_events += 1;
        let session = intent.session_id().map(|id| InSession { id, ordinal: self.session_events });
        let (ordinal, was) = (version + 1, Some(*was).filter(|_| *version > 0));
        let event =
            OperationEvent { intent: intent.clone(), ordinal, session, was, status, change };
        self.operation.apply(&event, self.now);
        self.events.push(Event::Operation(Box::new(event)));
    }

    /// Records what leaves the operation's status as it is.
    fn note(&mut self, change: Change) {
        self.record(change, self.operation.status);
    }

    fn refuse(
        &mut self,
        refusal: OperationRefusal,
        by: Option<Reviewer>,
        judged: Option<Judged>,
    ) -> OperationRefusal {
        self.note(Change::Refused { refusal, by, judged });
        refusal
    }

    fn lapse(&mut self) {
        let overdue = self.operation.lapses_at().is_some_and(|at| self.now >= at);
        match (self.operation.status, self.operation.attempt.clone()) {
            (OperationStatus::Executing, Some(attempt)) if overdue => {
                let is_ours = attempt.profile == ExecutionProfile::TalonForwarded;
                let code = if is_ours { "interrupted_after_arm" } else { "report_overdue" };
                self.complete(attempt.ordinal, Outcome::unknown(code));
            }
            _ if overdue => self.end_approval(ApprovalStatus::Expired),
            (OperationStatus::AwaitingApproval, _)
                if !self.operation.intent.terms_hold(self.generation) =>
            {
                self.end_approval(ApprovalStatus::Invalidated)
            }
            _ => {}
        }
    }

    fn end_approval(&mut self, status: ApprovalStatus) {
        self.record(Change::ApprovalEnded { status }, OperationStatus::Cancelled);
    }

    /// An approver of another tenant learns nothing. One in none of the groups is recorded.
    fn reviewer(&mut self, id: CredentialId) -> Result<Reviewer, OperationRefusal> {
        let credential = self.state.get(&Credential::key(id)).filter(Credential::is_active);
        let Some(Credential { name, role: Role::Approver { tenant, groups }, .. }) = credential
        else {
            return Err(OperationRefusal::NotAuthorized);
        };
        if tenant != self.operation.intent.owner.tenant {
            return Err(OperationRefusal::NotFound);
        }
        let reviewer = Reviewer { credential: id, name, groups };
        match self.operation.intent.admits(&reviewer.groups) {
            true => Ok(reviewer),
            false => Err(self.refuse(OperationRefusal::NotAuthorized, Some(reviewer), None)),
        }
    }

    fn decide(
        &mut self,
        approver: CredentialId,
        approves: bool,
        reason: Option<Digest>,
    ) -> Result<(), OperationRefusal> {
        let approval = self.operation.approval.clone().ok_or(OperationRefusal::NotFound)?;
        let by = self.reviewer(approver)?;
        match approval.status {
            ApprovalStatus::Pending => {}
            ApprovalStatus::Approved | ApprovalStatus::Rejected => {
                return Err(OperationRefusal::AlreadyDecided);
            }
            _ => return Err(self.operation.why_closed()),
        }
        let mut agreed: Vec<_> = approval.decisions.into_iter().map(|it| it.by).collect();
        agreed.retain(|it| it.stands(self.state));
        if approves && agreed.iter().any(|other| other.name == by.name) {
            return Err(OperationRefusal::AlreadyDecided);
        }
        agreed.push(by.clone());
        let met = self.operation.intent.ruling.requirements().iter().all(|requirement| {
            let members = agreed.iter().filter(|it| requirement.quorum.admits(&it.groups));
            members.map(|it| &it.name).collect::<BTreeSet<_>>().len()
                >= requirement.quorum.approvers.into()
        });
        let (status, operation_status) = match (approves, met) {
            (false, _) => (ApprovalStatus::Rejected, OperationStatus::Cancelled),
            (true, true) => (ApprovalStatus::Approved, OperationStatus::Authorized),
            (true, false) => (ApprovalStatus::Pending, OperationStatus::AwaitingApproval),
        };
        self.record(Change::ApprovalDecided { by, approves, reason, status }, operation_status);
        Ok(())
    }

    fn cancel(&mut self) -> Result<(), OperationRefusal> {
        match self.operation.status {
            OperationStatus::AwaitingApproval => self.end_approval(ApprovalStatus::Cancelled),
            OperationStatus::Authorized | OperationStatus::Failed => {
                self.record(Change::Cancelled, OperationStatus::Cancelled)
            }
            OperationStatus::Cancelled => {}
            _ => return Err(self.operation.why_closed()),
        }
        Ok(())
    }

    fn claim(&mut self, checked: Checked) -> Result<(), Refusal> {
        if !matches!(self.operation.status, OperationStatus::Authorized | OperationStatus::Failed) {
            return Err(self.operation.why_closed().into());
        }
        if self.operation.is_on_hold(self.state) {
            return Err(OperationRefusal::RecoveryHold.into());
        }
        if let Some(run) = self.operation.intent.run {
            let awaited = Run::live(run, self.now, self.state).and_then(|it| it.awaited);
            awaited
                .filter(|it| it.reference == self.operation.intent.reference)
                .ok_or(OperationRefusal::RunEnded)?;
        }
        self.operation.erase_at.ok_or(OperationRefusal::PayloadUnavailable)?;
        let (generation, Intent { owner, action, .. }) = (self.generation, &self.operation.intent);
        let Some((judged, (agent, governed))) =
            checked.under(generation)?.zip(generation.governed(owner, action))
        else {
            return Err(self.refuse(OperationRefusal::BindingStale, None, None).into());
        };
        if !is_enabled(self.state, &owner.agent, agent) {
            return Err(OperationRefusal::AgentDisabled.into());
        }
        let refusal = match (governed.ruling(&judged.results), &self.operation.approval) {
            (Ruling::Deny(_), _) => Some(OperationRefusal::PolicyDenied),
            (_, Some(_)) => (!self.operation.intent.terms_hold(self.generation))
                .then_some(OperationRefusal::BindingStale),
            (Ruling::Approval(_), None) => Some(OperationRefusal::ApprovalRequired),
            (Ruling::Allow, None) => None,
        };
        if let Some(refusal) = refusal {
            return Err(self.refuse(refusal, None, Some(judged)).into());
        }

        let (attempt, target) = (
            self.operation.attempt.as_ref().map_or(0, |it| it.ordinal) + 1,
            &governed.action.definition.target,
        );
        let deadline = match target {
            Target::Http(http) => self.now + http.timeout + OUTCOME_GRACE,
            // Once to check the schema, and once for the call.
            Target::Mcp(mcp) => self.now + 2 * mcp.timeout + OUTCOME_GRACE,
            Target::Plan => return Err(OperationRefusal::ActionNotFound.into()),
            Target::External { report_within } => self.now + *report_within,
        };
        let (destination, profile) = (target.id(), target.profile());
        self.record(
            Change::AttemptClaimed { attempt, judged, destination, profile, deadline },
            OperationStatus::Executing,
        );
        if profile == ExecutionProfile::TalonForwarded {
            self.note(Change::AttemptArmed { attempt });
        }
        Ok(())
    }

    /// A late outcome is recorded whatever has happened since. A late success closes the
    /// operation, since another attempt would act twice.
    fn complete(&mut self, attempt: u32, outcome: Outcome) {
        let is_latest = self.operation.attempt.as_ref().is_some_and(|it| it.ordinal == attempt);
        let status = match (self.operation.status, outcome.status) {
            (OperationStatus::Executing | OperationStatus::Unknown, AttemptStatus::Failed)
                if is_latest =>
            {
                OperationStatus::Failed
            }
            (OperationStatus::Executing, AttemptStatus::Unknown) if is_latest => {
                OperationStatus::Unknown
            }
            (_, AttemptStatus::Succeeded) => OperationStatus::Succeeded,
            (status, _) => status,
        };
        self.record(Change::AttemptCompleted { attempt, outcome }, status);
    }

    fn report(&mut self, ordinal: u32, status: AttemptStatus) -> Result<(), OperationRefusal> {
        let attempt =
            self.operation.attempt.as_ref().filter(|it| (1..=it.ordinal).contains(&ordinal));
        let attempt = attempt.ok_or(OperationRefusal::NotFound)?;
        if attempt.profile == ExecutionProfile::TalonForwarded {
            return Err(OperationRefusal::NotExternal);
        }
        match attempt.status() {
            _ if attempt.ordinal != ordinal => return Err(OperationRefusal::AttemptSettled),
            settled if settled == status => return Ok(()),
            AttemptStatus::Succeeded | AttemptStatus::Failed => {
                return Err(OperationRefusal::AttemptSettled);
            }
            AttemptStatus::Started | AttemptStatus::Unknown => {}
        }
        let reported = Outcome::unknown(&format!("reported_{status}"));
        self.complete(
            ordinal,
            Outcome { status, provenance: Provenance::ClientAsserted, ..reported },
        );
        Ok(())
    }

    fn reconcile(
        &mut self,
        approver: CredentialId,
        checked_attempt: Option<u32>,
        succeeded: bool,
        reason: Digest,
    ) -> Result<(), OperationRefusal> {
        let by = self.reviewer(approver)?;
        let unchanged = match self.operation.status {
            OperationStatus::Unknown => OperationStatus::Failed,
            open if self.operation.is_on_hold(self.state) => open,
            OperationStatus::Succeeded | OperationStatus::Executing => {
                return Err(self.operation.why_closed());
            }
            _ => return Err(OperationRefusal::NotUnknown),
        };
        let latest = self.operation.attempt.as_ref().map_or(0, |attempt| attempt.ordinal);
        if checked_attempt.is_some_and(|checked| checked != latest) {
            return Err(OperationRefusal::OtherAttempt);
        }
        self.record(
            Change::Reconciled { by, succeeded, reason },
            if succeeded { OperationStatus::Succeeded } else { unchanged },
        );
        Ok(())
    }
}
