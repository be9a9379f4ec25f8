//! Derives each recorded verdict again, from its logged facts and the state before it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::access::BoundAgent;
use crate::action::{
    ACTION_RULES_VERSION, ApprovalStatus, ArgumentFacts, Change, Checked, Establish, Intent,
    JoiningCall, Judged, OperationEvent, Step,
};
use crate::call::{
    CallDecided, CallSettled, Claims, RULES_VERSION, ReplyFacts, ReplyRules, SelfCall,
    decide_call_for, decide_self_call, decide_settlement,
};
use crate::command::{Command, decide};
use crate::denial::Denial;
use crate::event::{Entry, Event};
use crate::ids::{Owner, ProviderName};
use crate::interception::{INTERCEPTION_RULES_VERSION, decide_interception};
use crate::mcp::{MCP_RULES_VERSION, McpReply, decide_mcp_request};
use crate::policy::Generation;
use crate::run::{Run, RunChange, RunEvent, RunStep, StartRun, Task};
use crate::state::Rows;
use crate::time::Timestamp;

/// A reply is judged by the generation of its request, which reloads may have replaced since.
const GENERATIONS_KEPT: usize = 32;

/// How a recorded verdict compares with the one that its facts give.
#[derive(Debug, Clone, PartialEq)]
pub enum Derivation {
    Same,
    /// The facts give this event instead, if they give any.
    Differs(Option<Box<Event>>),
    /// A version of the rules that this Talon does not have decided it.
    OtherRules,
}

/// Follows a log, and decides again each event that holds a verdict.
#[derive(Default)]
pub struct Rederiver {
    /// The latest generations, the newest first.
    generations: VecDeque<Arc<Generation>>,
    /// The second event that the previous entry's command made, which the next entry must then be.
    follower: Option<Event>,
}

impl Rederiver {
    /// Compares an entry with what its facts give, or returns `None` if it holds no verdict.
    ///
    /// Call this for every entry in order, each time before that entry is applied to `state`.
    /// `generation` is the one in force at that point.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    pub fn derive(
        &mut self,
        entry: &Entry,
        generation: Option<&Arc<Generation>>,
        state: &mut impl Rows,
    ) -> Option<Derivation> {
        if let Some(generation) = generation {
            self.remember(generation);
        }
        let generation = generation.map(Arc::as_ref);
        let follower = self.follower.take();
        let derived = match &entry.event {
            Event::CallDecided(recorded) => {
                if !(1..=RULES_VERSION).contains(&recorded.rules) {
                    return Some(Derivation::OtherRules);
                }
                generation.map(|generation| call_again(recorded, generation, entry.time, state))
            }
            Event::CallSettled(recorded) => {
                generation.and_then(|generation| self.settlement_again(recorded, generation, state))
            }
            Event::SelfCallDecided(recorded) => {
                generation.map(|generation| self_call_again(recorded, generation, state))
            }
            Event::Intercepted(recorded) => {
                if recorded.rules != INTERCEPTION_RULES_VERSION {
                    return Some(Derivation::OtherRules);
                }
                generation.map(|generation| {
                    let again = decide_interception(generation, recorded.call.clone(), state);
                    Event::Intercepted(Box::new(again))
                })
            }
            Event::McpDecided(recorded) => {
                if recorded.rules != MCP_RULES_VERSION {
                    return Some(Derivation::OtherRules);
                }
                generation.map(|generation| {
                    let request = recorded.request.clone();
                    let (again, _steps) =
                        decide_mcp_request(generation, request, entry.time, state);
                    Event::McpDecided(Box::new(again))
                })
            }
            Event::McpReplied(recorded) => {
                let McpReply { reply, owner, .. } = &**recorded;
                let reply =
                    self.reply_again(reply, owner, None, |rules, reply| rules.judge_mcp(reply));
                Some(Event::McpReplied(Box::new(McpReply { reply, ..(**recorded).clone() })))
            }
            Event::Operation(recorded) => {
                if recorded
                    .change
                    .judged()
                    .is_some_and(|judged| judged.rules != ACTION_RULES_VERSION)
                {
                    return Some(Derivation::OtherRules);
                }
                match generation.and_then(|generation| operation_command(recorded, generation)) {
                    Some(command) => {
                        let mut events = events_of(command, generation, entry.time, state);
                        let first = events.next();
                        self.follower = events.next();
                        first
                    }
                    None => follower,
                }
            }
            Event::Run(recorded) => {
                let command = run_command(recorded, state);
                events_of(command, generation, entry.time, state).next()
            }
            Event::LogCreated { .. }
            | Event::LogContinued(_)
            | Event::KeysRotated(_)
            | Event::CheckpointPublished { .. }
            | Event::GenerationPart { .. }
            | Event::GenerationActivated { .. }
            | Event::GenerationRejected(_)
            | Event::AgentDisabled { .. }
            | Event::AgentEnabled { .. }
            | Event::SubjectBound { .. }
            | Event::SubjectUnbound { .. }
            | Event::FileBindingEnded { .. }
            | Event::ExternalDenied { .. }
            | Event::SecretSet(_)
            | Event::SecretDeleted { .. }
            | Event::CallFailed(_)
            | Event::StrayReply(_)
            | Event::IdentityRefused { .. }
            | Event::IdentityRefusalsCounted { .. }
            | Event::AgentRefusalsCounted(_)
            | Event::SessionCompleted { .. }
            | Event::BudgetThresholdCrossed(_)
            | Event::ToolCallRefused(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => return None,
        };
        if derived.as_ref() == Some(&entry.event) {
            return Some(Derivation::Same);
        }
        Some(Derivation::Differs(derived.map(Box::new)))
    }

    fn remember(&mut self, generation: &Arc<Generation>) {
        if self.generations.front().is_none_or(|latest| latest.id() != generation.id()) {
            self.generations.push_front(generation.clone());
            self.generations.truncate(GENERATIONS_KEPT);
        }
    }

    fn settlement_again(
        &self,
        recorded: &CallSettled,
        generation: &Generation,
        state: &mut impl Rows,
    ) -> Option<Event> {
        let CallSettled { reservation, reply, .. } = recorded;
        let judge = |rules: &ReplyRules<'_>, reply: &ReplyFacts| {
            rules.judge(reply, reservation.via.can_rewrite(reply))
        };
        let reply = self.reply_again(reply, &reservation.owner, Some(&reservation.provider), judge);
        let settled =
            decide_settlement(generation.policy(), recorded.reservation.call, reply, state)?;
        Some(Event::CallSettled(Box::new(settled)))
    }

    /// Judges a reply again. It stays as it was recorded if its generation is no longer kept.
    fn reply_again(
        &self,
        recorded: &ReplyFacts,
        owner: &Owner,
        provider: Option<&ProviderName>,
        judge: impl FnOnce(&ReplyRules<'_>, &ReplyFacts) -> Option<Denial>,
    ) -> ReplyFacts {
        let mut reply = recorded.clone();
        let generation = self.generations.iter().find(|kept| Some(kept.id()) == reply.generation);
        let Some(generation) = generation else { return reply };
        let rules = generation.reply_rules(&owner.agent, provider);
        let Some(rules) = rules else { return reply };
        for (finding, action) in &mut reply.findings {
            *action = rules.action(finding);
        }
        if let Some((flow_rules, flow)) = rules.flow().zip(reply.flow.as_mut()) {
            flow_rules.judge_calls(flow);
        }
        if !reply.denial.as_ref().is_some_and(Denial::rests_on_the_transport) {
            reply.denial = judge(&rules, &reply);
        }
        reply
    }
}

fn call_again(
    recorded: &CallDecided,
    generation: &Generation,
    at: Timestamp,
    state: &mut impl Rows,
) -> Event {
    let agent = recorded.agent_under(generation, state);
    let call = recorded.call.clone();
    let decided = decide_call_for(generation, recorded.rules, agent, call, at, state);
    Event::CallDecided(Box::new(decided))
}

fn self_call_again(recorded: &SelfCall, generation: &Generation, state: &mut impl Rows) -> Event {
    let call = decide_self_call(generation, recorded.delegation.clone(), recorded.route, state);
    Event::SelfCallDecided(Box::new(call))
}

fn events_of(
    command: Command,
    generation: Option<&Generation>,
    at: Timestamp,
    state: &mut impl Rows,
) -> std::vec::IntoIter<Event> {
    let mut events = Vec::new();
    // Only events are compared. A refusal that leaves none shows up as a difference.
    decide(command, generation, at, state, &mut events).ok();
    events.into_iter()
}

impl CallDecided {
    /// The agent that a generation would take this call's caller for. A sandbox's agent follows
    /// from the bindings, but whose key was presented is a recorded fact.
    pub(super) fn agent_under(
        &self,
        generation: &Generation,
        state: &mut impl Rows,
    ) -> Option<BoundAgent> {
        if let Some(delegation) = self.call.delegation() {
            return generation.bound_agent(&delegation.sandbox, state);
        }
        let caller = self.caller.as_ref()?;
        Some(BoundAgent { name: caller.agent.clone(), binding: caller.binding, key: caller.key })
    }
}

/// The command whose first event this would be. An event that only follows another has none.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn operation_command(event: &OperationEvent, generation: &Generation) -> Option<Command> {
    let checked = |judged: Option<Judged>| match judged {
        Some(Judged { results, sandbox, .. }) => {
            Checked { generation: generation.id(), results: Some(results), sandbox }
        }
        None => Checked { generation: generation.id(), results: None, sandbox: None },
    };
    let Intent { owner, id, action, digest, reference, flow, key, .. } = event.intent.clone();
    let first_step = |id, key, digest, claims, checked, facts| {
        let request = Establish { owner, key, id, action, digest, claims, checked, facts, flow };
        Command::Establish(request.into())
    };
    let step = match event.change.clone() {
        Change::Established { judged, claims, facts, .. } => {
            return Some(first_step(id, key, digest, claims, checked(Some(judged)), facts));
        }
        Change::Joined(call) => {
            let JoiningCall { id, key, digest, claims, judged, facts, .. } = *call;
            return Some(first_step(id, key, digest, claims, checked(Some(judged)), facts));
        }
        Change::Conflicted { digest } => {
            return Some(first_step(
                id,
                key,
                digest,
                Claims::default(),
                checked(None),
                ArgumentFacts::default(),
            ));
        }
        Change::ApprovalRequested { .. } | Change::AttemptArmed { .. } => return None,
        Change::ApprovalDecided { by, approves, reason, .. } => {
            Step::Decide { approver: by.credential, also_known_as: None, approves, reason }
        }
        Change::Cancelled | Change::ApprovalEnded { status: ApprovalStatus::Cancelled } => {
            Step::Cancel
        }
        Change::ApprovalEnded { .. } => Step::Lapse,
        Change::Refused { by: Some(by), .. } => {
            // Deciding and reconciling refuse such a reviewer alike, before the reason is looked
            // at.
            Step::Reconcile { approver: by.credential, succeeded: false, reason: generation.id() }
        }
        Change::Refused { judged, .. } => Step::Claim(checked(judged)),
        Change::AttemptClaimed { judged, .. } => Step::Claim(checked(Some(judged))),
        Change::AttemptCompleted { attempt, outcome } => Step::Observe { attempt, outcome },
        Change::Reconciled { by, succeeded, reason } => {
            Step::Reconcile { approver: by.credential, succeeded, reason }
        }
        Change::Released => Step::Release,
        Change::Erased => Step::Erased,
    };
    Some(Command::Operate(reference, step))
}

/// The command whose first event this would be. What a model said, and so whether a run ends by
/// it, is a recorded fact. Only the limits and the order of the steps are derived.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn run_command(event: &RunEvent, state: &mut impl Rows) -> Command {
    let Task { id, owner, key, provider, model, .. } = event.task.clone();
    let step = match event.change.clone() {
        RunChange::Started { by, checkpoint, .. } => {
            let request = StartRun { id, owner, key, provider, model, by, checkpoint };
            return Command::StartRun(Box::new(request));
        }
        RunChange::Erased => RunStep::Erased,
        RunChange::Ended { code, .. }
            if code == "time_limit_reached" || code == "recovery_hold" =>
        {
            RunStep::Lapse
        }
        change @ (RunChange::Replied { .. }
        | RunChange::Answered { .. }
        | RunChange::Ended { .. }) => match state.get(&Run::key(id)) {
            Some(run) => RunStep::Advance { after: run.checkpoint, change, status: event.status },
            None => RunStep::Lapse,
        },
    };
    Command::Run(id, step)
}
