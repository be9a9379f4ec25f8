//! The decision that begins an operation.

use super::recorder::OperationRecorder;
use super::{Change, Establish, Intent, Operation, OperationRefusal, OperationStatus, Target};
use crate::command::Refusal;
use crate::event::Event;
use crate::ids::{InputDigest, RunId};
use crate::limits::{Limits, Pace};
use crate::policy::{Agent, Generation};
use crate::run::Run;
use crate::state::{Rows, is_enabled};
use crate::time::Timestamp;

/// Binds an operation to its arguments, and records policy's ruling on it.
pub(crate) fn establish(
    request: Establish,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let Establish { owner, id, action, digest, claims, checked } = request;
    let reference = generation.operation_ref(&owner, &id);
    // This comes before any rule, so that a retry gets the same answer whatever policy has become.
    if let Some(operation) = state.get(&Operation::key(reference)) {
        return repeat(OperationRecorder::new(operation, generation, now, state, events), digest);
    }

    let judged = checked.under(generation)?.ok_or(OperationRefusal::ActionNotFound)?;
    let (agent, governed) =
        generation.governed_operation(&owner, &action).ok_or(OperationRefusal::ActionNotFound)?;
    let target = &governed.action.definition.target;
    let plan = check_run(claims.run(), agent, target, now, state)?;
    let intent = Intent {
        reference,
        id,
        owner,
        team: agent.team.clone(),
        action: action.clone(),
        digest,
        terms: governed.terms(generation),
        destination: target.id(),
        profile: target.profile(),
        ruling: governed.ruling(&judged.results),
        session: claims.asserted_session().cloned(),
        run: claims.run(),
        plan,
    };
    let organization = &generation.policy().organization;
    let limits = Limits { organization, name: &intent.owner.agent, agent, now };
    let pace = check_agent_may_work(&intent, &limits, state)?;

    let status = intent.ruling.first_status();
    let erase_at = now + organization.retention;
    let operation = Operation::new(intent, now);
    let mut recorder = OperationRecorder::new(operation, generation, now, state, events);
    recorder.record(Change::Established { judged, claims, pace, erase_at }, status);
    if status == OperationStatus::AwaitingApproval {
        recorder.note(Change::ApprovalRequested { expires_at: now + agent.approval_lifetime() });
    }
    Ok(())
}

/// Answers a request whose id is in use. The same input is a retry, and any other is a conflict.
fn repeat(
    mut recorder: OperationRecorder<'_, impl Rows>,
    digest: InputDigest,
) -> Result<(), Refusal> {
    recorder.lapse();
    if recorder.operation.intent.digest == digest {
        return Ok(());
    }
    recorder.note(Change::Conflicted { digest });
    Err(OperationRefusal::Conflict.into())
}

/// Checks that the operation's run, if it has one, may act. If the operation is a plan, the result
/// is the version that it gets.
fn check_run(
    run: Option<RunId>,
    agent: &Agent,
    target: &Target,
    now: Timestamp,
    state: &mut impl Rows,
) -> Result<Option<u32>, OperationRefusal> {
    let is_a_plan = *target == Target::Plan;
    let Some(id) = run else {
        return if is_a_plan { Err(OperationRefusal::ActionNotFound) } else { Ok(None) };
    };
    let run = Run::live(id, now, state).ok_or(OperationRefusal::RunEnded)?;
    if is_a_plan {
        return Ok(Some(run.plan.map_or(0, |latest| latest.version) + 1));
    }
    if agent.plan_review.is_some() && !run.has_approved_plan() {
        return Err(OperationRefusal::PlanNotApproved);
    }
    Ok(None)
}

/// Checks the agent's switch, its session and its rate limits, and returns the limits to draw on.
fn check_agent_may_work(
    intent: &Intent,
    limits: &Limits<'_>,
    state: &mut impl Rows,
) -> Result<Pace, OperationRefusal> {
    if !is_enabled(state, limits.name, limits.agent) {
        return Err(OperationRefusal::AgentDisabled);
    }
    if intent.session_state(state).is_some_and(|session| session.completed) {
        return Err(OperationRefusal::SessionCompleted);
    }
    limits.pace(state).map_err(|_| OperationRefusal::RateLimited)
}
