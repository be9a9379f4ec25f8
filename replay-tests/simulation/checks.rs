//! What must hold after any run.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use talon_domain::{
    Derivation, Event, Generation, Generations, Lifecycle, Mac, Money, Period, Rederiver, Seq,
    Timestamp,
};
use talon_engine::{Reader, Replay};
use talon_projections::cost::{CostQuery, Costs, Grouping};
use talon_projections::evidence::{Filter, Index};
use talon_projections::fleet::Fleet;
use talon_projections::operation::{OperationView, Operations};
use talon_projections::session::Sessions;
use talon_projections::{Cursor, FOLDS, Order, Scope, Selection};

pub(super) fn nothing_answered_is_lost(log: &Reader, answered: &[(Seq, Mac)]) {
    for (seq, mac) in answered {
        assert_eq!(
            log.record(*seq).ok().map(|it| it.mac),
            Some(*mac),
            "record {seq} was answered, and is lost"
        );
    }
}

/// By a tally of its own. No reply here costs more than was reserved.
pub(super) fn no_budget_is_overspent(log: &Reader) {
    let (mut generations, mut spent) = (Generations::default(), BTreeMap::<_, Money>::new());
    let windows =
        |at: Timestamp| [(Period::Daily, at.day_start()), (Period::Monthly, at.month_start())];
    for entry in log.entries(1).map(Result::unwrap) {
        generations.observe(&entry.event).unwrap();
        match &entry.event {
            Event::CallDecided(it) if it.verdict.allowed() => {
                let (name, policy) =
                    (&it.caller.as_ref().unwrap().agent, generations.current().unwrap().policy());
                for (period, start) in windows(entry.time) {
                    let total = spent.entry((name.clone(), period.to_string(), start)).or_default();
                    *total += it.verdict.estimate.unwrap().cost;
                    let (cap, _) = policy.organization.cap(&policy.agents[name], period).unwrap();
                    assert!(
                        *total <= cap,
                        "record {} takes {name} to {total}, past its {period} cap",
                        entry.seq
                    );
                }
            }
            Event::CallSettled(it) => {
                for (period, start) in windows(it.reservation.at) {
                    let total = spent
                        .get_mut(&(it.reservation.owner.agent.clone(), period.to_string(), start))
                        .unwrap();
                    *total = *total + it.cost - it.reservation.estimate.cost;
                }
            }
            _ => {}
        }
    }
}

fn views(reader: &Reader, generation: &Generation, now: Timestamp) -> Vec<Value> {
    let all = Selection { limit: 10_000, ..Selection::default() };
    let shown = |it: Vec<_>| json!(it.iter().map(OperationView::from).collect::<Vec<_>>());
    let costs = CostQuery {
        scope: Scope::default(),
        group_by: Grouping::Agent,
        from: Some(Timestamp::default()),
        to: Some(now.next_month().next_month()),
    };
    let agents = generation
        .policy()
        .agents
        .iter()
        .map(|(name, it)| Fleet::agent(reader, generation, (name, it, None), now).unwrap());
    vec![
        json!(Sessions::list(reader, &all, None, false).unwrap().items),
        json!(Sessions::list(reader, &all, None, true).unwrap().items),
        json!(Sessions::runs(reader, &all, None).unwrap().items),
        shown(Operations::list(reader, &all, None).unwrap().items),
        shown(Operations::with_approval(reader, &all, None).unwrap().items),
        json!(Costs::report(reader, &costs, "USD", now).unwrap()),
        json!(agents.collect::<Vec<_>>()),
    ]
}

/// Every verdict derives again, every lifecycle is possible, and the views come out the same.
pub(super) fn a_replay_agrees(live: &Reader, scratch: &Path, now: Timestamp) {
    let (mut replay, mut rederiver, mut lifecycle, mut denials) = (
        Replay::new(scratch, FOLDS).unwrap(),
        Rederiver::default(),
        Lifecycle::default(),
        Vec::new(),
    );
    for entry in live.entries(1).map(Result::unwrap) {
        let (generation, state) = replay.state();
        let derived = rederiver.derive(&entry, generation, state);
        assert!(
            matches!(derived, None | Some(Derivation::Same)),
            "a verdict does not derive again: {entry:?} gives {derived:?}"
        );
        lifecycle.follow(&entry).unwrap_or_else(|why| panic!("{why}: {entry:?}"));
        denials.extend(entry.event.about().denial.then_some(entry.seq));
        replay.apply(&entry).unwrap();
    }
    let generation = replay.state().0.unwrap().clone();
    for (at, (live, replayed)) in views(live, &generation, now)
        .into_iter()
        .zip(views(&replay.reader().unwrap(), &generation, now))
        .enumerate()
    {
        assert!(live == replayed, "live view {at} differs from its replay");
    }
    let indexed = Index::list(
        live,
        Filter { denials_only: true, ..Filter::default() },
        Order::Oldest,
        (Cursor::default(), 10_000),
    );
    assert!(
        indexed.unwrap().items.iter().map(|it| it.log.sequence).eq(denials),
        "the index differs from the log"
    );
}
