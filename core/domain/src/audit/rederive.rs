//! Derives each recorded verdict again, from its logged facts and the state before it.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::action::{
    ACTION_RULES_VERSION, ApprovalStatus, Change, Checked, Establish, Intent, Judged,
    OperationEvent, Step,
};
use crate::call::{
    BindingSource, CallDecided, CallSettled, Channel, RULES_VERSION, ReplyFacts, Via,
    decide_call_for, decide_self_call,
};
use crate::command::{Command, decide};
use crate::denial::Denial;
use crate::event::{Entry, Event};
use crate::ids::AgentName;
use crate::policy::Generation;
use crate::run::{Run, RunChange, RunEvent, RunStep, StartRun, Task};
use crate::state::Rows;

/// A reply is judged by the generation of its request, which reloads may have replaced since.
const GENERATIONS_KEPT: usize = 32;

#[derive(Debug, Clone, PartialEq)]
pub enum Derivation {
    Same,
    /// What the facts give instead, if they give anything.
    Differs(Option<Box<Event>>),
    /// A version of the rules that this Talon does not have decided it.
    OtherRules,
}

#[derive(Default)]
pub struct Rederiver {
    generations: VecDeque<Arc<Generation>>,
    /// The event that the last one's command must also have made.
    follower: Option<Event>,
}

impl Rederiver {
    /// `None` for an event that holds no verdict. Call it before the entry is applied.
    pub fn derive(
        &mut self,
        entry: &Entry,
        generation: Option<&Arc<Generation>>,
        state: &mut impl Rows,
    ) -> Option<Derivation> {
        let follower = self.follower.take();
        if let Some(new) =
            generation.filter(|it| self.generations.front().is_none_or(|last| last.id() != it.id()))
        {
            self.generations.push_front(new.clone());
            self.generations.truncate(GENERATIONS_KEPT);
        }
        let derived = match (&entry.event, generation.map(Arc::as_ref)) {
            (Event::CallDecided(it), _) if !(1..=RULES_VERSION).contains(&it.rules) => {
                return Some(Derivation::OtherRules);
            }
            (Event::Operation(it), _)
                if it.change.judged().is_some_and(|it| it.rules != ACTION_RULES_VERSION) =>
            {
                return Some(Derivation::OtherRules);
            }
            (Event::CallDecided(it), generation) => generation.map(|generation| {
                let agent = it.agent_under(generation, state);
                let under = (generation, it.rules);
                Event::CallDecided(
                    decide_call_for(under, agent, it.call.clone(), entry.time, state).into(),
                )
            }),
            (Event::CallSettled(it), generation) => generation.and_then(|generation| {
                let settled = (it.reservation.call, self.reply_again(it));
                Some(Event::CallSettled(
                    CallSettled::decide(&generation.policy().organization, settled, state)?.into(),
                ))
            }),
            (Event::SelfCallDecided(it), generation) => generation.map(|generation| {
                Event::SelfCallDecided(
                    decide_self_call(generation, it.delegation.clone(), it.route, state).into(),
                )
            }),
            (Event::Operation(it), generation) => {
                match generation.and_then(|generation| command_of(it, generation)) {
                    None => follower,
                    Some(command) => {
                        let mut events = Vec::new();
                        decide(command, generation, entry.time, state, &mut events).ok();
                        self.follower = events.get(1).cloned();
                        events.into_iter().next()
                    }
                }
            }
            (Event::Run(it), generation) => {
                let mut events = Vec::new();
                decide(run_command_of(it, state), generation, entry.time, state, &mut events).ok();
                events.into_iter().next()
            }
            _ => return None,
        };
        let is_same = derived.as_ref() == Some(&entry.event);
        Some(if is_same { Derivation::Same } else { Derivation::Differs(derived.map(Box::new)) })
    }

    fn reply_again(&self, CallSettled { reply, reservation, .. }: &CallSettled) -> ReplyFacts {
        let mut reply = reply.clone();
        let generation = self.generations.iter().find(|it| Some(it.id()) == reply.generation);
        let rules = generation
            .and_then(|it| it.reply_rules(&reservation.owner.agent, Some(&reservation.provider)));
        if let Some(rules) = rules {
            reply.findings.iter_mut().for_each(|(finding, action)| *action = rules.action(finding));
            let forced = reply.denial.clone().filter(Denial::rests_on_the_transport);
            reply.denial = forced.or(rules.judge(&reply, reservation.via.can_rewrite(&reply)));
        }
        reply
    }
}

impl Denial {
    /// And not on a finding, so no policy can be tried on it.
    pub fn rests_on_the_transport(&self) -> bool {
        matches!(self, Self::ReplyUnreadable(_) | Self::StreamRefused)
    }
}

impl Via {
    pub(crate) fn can_rewrite(&self, reply: &ReplyFacts) -> bool {
        matches!(self, Self::Proxy(_)) || !reply.streamed
    }
}

impl CallDecided {
    /// A sandbox's agent follows from the bindings. Whose key was presented is a fact.
    pub(crate) fn agent_under(
        &self,
        generation: &Generation,
        state: &mut impl Rows,
    ) -> Option<(AgentName, BindingSource)> {
        match &self.call.channel {
            Channel::Delegated(delegation) => {
                generation.agent_of_sandbox(&delegation.sandbox, state)
            }
            Channel::Proxied(_) => self.caller.as_ref().map(|it| (it.agent.clone(), it.binding)),
        }
    }
}

/// The command whose first event this would be. `None` for an event that only follows another.
fn command_of(event: &OperationEvent, generation: &Generation) -> Option<Command> {
    let checked = |judged: Option<Judged>| {
        let (results, sandbox) = judged.map(|it| (it.results, it.sandbox)).unzip();
        Checked { generation: generation.id(), results, sandbox: sandbox.flatten() }
    };
    let Intent { owner, id, action, digest, reference, .. } = event.intent.clone();
    let first_step = |digest, claims, checked| {
        Command::Establish(Establish { owner, id, action, digest, claims, checked }.into())
    };
    let step = match event.change.clone() {
        Change::Established { judged, claims, .. } => {
            return Some(first_step(digest, claims, checked(Some(judged))));
        }
        Change::Conflicted { digest } => {
            return Some(first_step(digest, Default::default(), checked(None)));
        }
        Change::ApprovalRequested { .. } | Change::AttemptArmed { .. } => return None,
        Change::ApprovalDecided { by, approves, reason, .. } => {
            Step::Decide { approver: by.credential, approves, reason }
        }
        Change::Cancelled | Change::ApprovalEnded { status: ApprovalStatus::Cancelled } => {
            Step::Cancel
        }
        Change::ApprovalEnded { .. } => Step::Lapse,
        Change::Refused { by: Some(by), .. } => {
            Step::Reconcile { approver: by.credential, succeeded: false, reason: generation.id() }
        }
        Change::Refused { judged, .. } => Step::Claim(checked(judged)),
        Change::AttemptClaimed { judged, .. } => Step::Claim(checked(Some(judged))),
        Change::AttemptCompleted { attempt, outcome } => Step::Observe { attempt, outcome },
        Change::Reconciled { by, succeeded, reason } => {
            Step::Reconcile { approver: by.credential, succeeded, reason }
        }
        Change::Erased => Step::Erased,
    };
    Some(Command::Operate(reference, step))
}

/// What a model said, and so whether a run ends by it, is a fact. Limits and order are derived.
fn run_command_of(event: &RunEvent, state: &mut impl Rows) -> Command {
    let Task { id, owner, provider, model, .. } = event.task.clone();
    let step = match (event.change.clone(), state.get(&Run::key(id))) {
        (RunChange::Started { by, checkpoint, .. }, _) => {
            return Command::StartRun(
                StartRun { id, owner, provider, model, by, checkpoint }.into(),
            );
        }
        (RunChange::Erased, _) => RunStep::Erased,
        (RunChange::Ended { code, .. }, _)
            if ["time_limit_reached", "recovery_hold"].contains(&&*code) =>
        {
            RunStep::Lapse
        }
        (change, Some(run)) => {
            RunStep::Advance { after: run.checkpoint, change, status: event.status }
        }
        (_, None) => RunStep::Lapse,
    };
    Command::Run(id, step)
}
