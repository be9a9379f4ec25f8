//! What must hold after any run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};
use talon_domain::audit::{Derivation, Lifecycle, Rederiver};
use talon_domain::call::{CallDecided, CallSettled};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::AgentName;
use talon_domain::limits::Period;
use talon_domain::money::Money;
use talon_domain::policy::{Generation, Generations};
use talon_domain::time::Timestamp;
use talon_engine::{Reader, Replay};
use talon_projections::cost::{CostQuery, Costs, Grouping};
use talon_projections::fleet::Fleet;
use talon_projections::operation::{OperationView, Operations};
use talon_projections::session::Sessions;
use talon_projections::{FOLDS, Scope, Selection};

/// No run has this many of anything.
const ALL: usize = 10_000;

pub(super) fn nothing_answered_is_lost<'a>(
    log: &Reader,
    answered: impl IntoIterator<Item = &'a Arc<Entry>>,
) {
    for entry in answered {
        let is_kept = log.record(entry.seq).is_ok_and(|record| record.mac == entry.mac);
        assert!(is_kept, "record {} was answered, and is lost", entry.seq);
    }
}

/// One agent's day or month.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct BudgetWindow {
    agent: AgentName,
    period: String,
    start: Timestamp,
}

/// Adds up spending without the help of the state. No reply here costs more than was reserved.
#[derive(Default)]
struct Spending(BTreeMap<BudgetWindow, Money>);

impl Spending {
    const PERIODS: [Period; 2] = [Period::Daily, Period::Monthly];

    fn total(&mut self, agent: &AgentName, period: Period, at: Timestamp) -> &mut Money {
        let start = if period == Period::Daily { at.day_start() } else { at.month_start() };
        let window = BudgetWindow { agent: agent.clone(), period: period.to_string(), start };
        self.0.entry(window).or_default()
    }

    fn reserve(&mut self, entry: &Entry, call: &CallDecided, generation: &Generation) {
        if !call.verdict.allowed() {
            return;
        }
        let agent = &call.caller.as_ref().unwrap().agent;
        let policy = generation.policy();
        for period in Self::PERIODS {
            let total = self.total(agent, period, entry.time);
            *total += call.verdict.estimate.unwrap().cost;
            let (cap, _source) = policy.organization.cap(&policy.agents[agent], period).unwrap();
            let seq = entry.seq;
            assert!(*total <= cap, "record {seq} takes {agent} to {total}, past its {period} cap");
        }
    }

    fn settle(&mut self, settled: &CallSettled) {
        let reservation = &settled.reservation;
        for period in Self::PERIODS {
            let total = self.total(&reservation.owner.agent, period, reservation.at);
            *total = *total + settled.cost - reservation.estimate.cost;
        }
    }
}

pub(super) fn no_budget_is_overspent(log: &Reader) {
    let mut generations = Generations::default();
    let mut spending = Spending::default();
    for entry in log.entries(1).map(Result::unwrap) {
        generations.observe(&entry.event).unwrap();
        match &entry.event {
            Event::CallDecided(call) => {
                spending.reserve(&entry, call, generations.current().unwrap());
            }
            Event::CallSettled(settled) => spending.settle(settled),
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
            | Event::Operation(_)
            | Event::Run(_)
            | Event::ToolCallRefused(_)
            | Event::SelfCallDecided(_)
            | Event::Intercepted(_)
            | Event::McpDecided(_)
            | Event::McpReplied(_)
            | Event::CredentialIssued(_)
            | Event::CredentialRevoked { .. }
            | Event::Access(_)
            | Event::Custody(_)
            | Event::WebhookSwitched { .. }
            | Event::WebhookSkipped { .. }
            | Event::WebhookAdded { .. }
            | Event::WebhookDelivered { .. } => {}
        }
    }
}

/// Every verdict derives again, every lifecycle is possible, and the views come out the same.
pub(super) fn a_replay_agrees(live: &Reader, scratch: &Path, now: Timestamp) {
    let mut replay = replay_checking_each_entry(live, scratch);
    let (generation, _state) = replay.state();
    let generation = generation.unwrap().clone();
    let replayed_views = views(&replay.reader().unwrap(), &generation, now);
    for (name, live_view) in views(live, &generation, now) {
        assert!(
            live_view == replayed_views[name],
            "the live view of {name} differs from its replay"
        );
    }
}

fn replay_checking_each_entry(log: &Reader, scratch: &Path) -> Replay {
    let mut replay = Replay::new(scratch, FOLDS).unwrap();
    let mut rederiver = Rederiver::default();
    let mut lifecycle = Lifecycle::default();
    for entry in log.entries(1).map(Result::unwrap) {
        let (generation, state) = replay.state();
        let derived = rederiver.derive(&entry, generation, state);
        assert!(
            matches!(derived, None | Some(Derivation::Same)),
            "a verdict does not derive again: {entry:?} gives {derived:?}"
        );
        lifecycle.follow(&entry).unwrap_or_else(|why| panic!("{why}: {entry:?}"));
        replay.apply(&entry).unwrap();
    }
    replay
}

fn views(
    reader: &Reader,
    generation: &Generation,
    now: Timestamp,
) -> BTreeMap<&'static str, Value> {
    let all = Selection { limit: ALL, ..Selection::default() };
    let shown =
        |operations: Vec<_>| json!(operations.iter().map(OperationView::from).collect::<Vec<_>>());
    let costs = CostQuery {
        scope: Scope::default(),
        group_by: Grouping::Agent,
        from: Some(Timestamp::default()),
        to: Some(now.next_month().next_month()),
    };
    let mut agents = Vec::new();
    for (name, agent) in &generation.policy().agents {
        agents.push(Fleet::view(reader, generation, name, agent, None, now).unwrap());
    }
    BTreeMap::from([
        ("sessions", json!(Sessions::list(reader, &all, None, false).unwrap().items)),
        (
            "sessions that need attention",
            json!(Sessions::list(reader, &all, None, true).unwrap().items),
        ),
        ("runs", json!(Sessions::runs(reader, &all, None).unwrap().items)),
        ("operations", shown(Operations::list(reader, &all, None).unwrap().items)),
        ("approvals", shown(Operations::with_approval(reader, &all, None).unwrap().items)),
        ("costs", json!(Costs::report(reader, &costs, "USD", now).unwrap())),
        ("agents", json!(agents)),
    ])
}
