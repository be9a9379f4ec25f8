//! The decision that begins an operation.

use super::recorder::OperationRecorder;
use super::{
    Change, Establish, Intent, JoinedId, JoiningCall, Operation, OperationRefusal, OperationStatus,
    Repeats, Target,
};
use crate::command::Refusal;
use crate::event::Event;
use crate::flow::Reader;
use crate::ids::{InputDigest, RunId};
use crate::limits::{Limits, Pace};
use crate::policy::{Agent, Generation};
use crate::run::Run;
use crate::state::{Rows, is_enabled};
use crate::time::Timestamp;

/// Binds an operation to its arguments, and records policy's ruling on it. A call that repeats an open
/// operation may join that instead.
pub(crate) fn establish(
    request: Establish,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let Establish { owner, key, id, action, digest, claims, checked, mut facts, flow } = request;
    let reference = generation.operation_ref(&owner, &id);
    // This comes before any rule, so that a retry gets the same answer whatever policy has become.
    if let Some(operation) = Operation::find(reference, state) {
        let bound = match state.get(&JoinedId::key(reference)) {
            Some(joined) => Input { digest: joined.digest, as_written: joined.as_written },
            None => {
                Input { digest: operation.intent.digest, as_written: operation.facts.as_written }
            }
        };
        let recorder = OperationRecorder::new(operation, generation, now, state, events);
        return repeat(recorder, bound, Input { digest, as_written: facts.as_written });
    }

    // A run goes on after the key that started it has ended.
    if claims.run().is_none() {
        generation.check_key(key, now, state)?;
    }
    let mut judged = checked.under(generation)?.ok_or(OperationRefusal::ActionNotFound)?;
    let (agent, governed) = generation
        .governed_call(&owner, &action, flow.as_deref())
        .ok_or(OperationRefusal::ActionNotFound)?;
    if governed.asks_about_the_session() {
        let session = claims.asserted_session();
        let reader = Reader { owner: &owner, session, sandbox: judged.sandbox.as_ref() };
        let exposure = reader.exposure(state);
        judged.results.extend(governed.session_results(exposure));
        facts.exposure = Some(exposure);
    }
    let target = &governed.action.definition.target;
    let plan = check_run(claims.run(), agent, target, now, state)?;
    let intent = Intent {
        reference,
        id,
        owner,
        team: agent.team.clone(),
        key,
        action: action.clone(),
        digest,
        terms: governed.terms(generation),
        destination: target.id(),
        profile: target.profile(),
        ruling: governed.ruling(&judged.results),
        session: claims.asserted_session().cloned(),
        run: claims.run(),
        plan,
        flow: flow.clone(),
    };
    let organization = &generation.policy().organization;
    let limits = Limits { organization, name: &intent.owner.agent, agent, now };
    let pace = check_agent_may_work(&intent, &limits, state)?;

    let may_join = governed.action.repeats == Repeats::Join && intent.run.is_none();
    if may_join
        && let Some(call) = facts.call
        && let Some(open) =
            Operation::to_join(call, intent.session.as_ref(), generation, now, state)
    {
        let joining =
            JoiningCall { id: intent.id, key, reference, digest, facts, judged, claims, pace };
        OperationRecorder::new(open, generation, now, state, events)
            .note(Change::Joined(joining.into()));
        return Ok(());
    }

    let status = intent.ruling.first_status();
    if !may_join && status != OperationStatus::AwaitingApproval {
        // No one will ask whether another call is identical to this one.
        facts.call = None;
    }
    let erase_at = now + organization.retention;
    let operation = Operation::new(intent, now);
    let mut recorder = OperationRecorder::new(operation, generation, now, state, events);
    recorder.record(Change::Established { judged, claims, pace, erase_at, facts }, status);
    if status == OperationStatus::AwaitingApproval {
        recorder.note(Change::ApprovalRequested { expires_at: now + agent.approval_lifetime() });
    }
    Ok(())
}

/// The digests of a request's input: as it is bound, and as it was written if that differs.
#[derive(Clone, Copy)]
struct Input {
    digest: InputDigest,
    as_written: Option<InputDigest>,
}

impl Input {
    /// The values behind pseudonyms can expire, and a retry must be known for one all the same.
    fn is_same_as(self, other: Self) -> bool {
        self.digest == other.digest
            || self.as_written.unwrap_or(self.digest) == other.as_written.unwrap_or(other.digest)
    }
}

/// Answers a request whose id is in use. The same input is a retry, and any other is a conflict.
fn repeat(
    mut recorder: OperationRecorder<'_, impl Rows>,
    bound: Input,
    given: Input,
) -> Result<(), Refusal> {
    recorder.lapse();
    if bound.is_same_as(given) {
        return Ok(());
    }
    recorder.note(Change::Conflicted { digest: given.digest });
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
