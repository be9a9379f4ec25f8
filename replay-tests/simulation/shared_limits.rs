//! The limits that agents share in each edition, and a check of them that uses neither the policy nor the state.

use std::collections::BTreeSet;

use talon_domain::call::{CallDecided, CallSettled, CostBasis};
use talon_domain::denial::Denial;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{PersonId, Seq};
use talon_domain::money::Money;
use talon_domain::time::Timestamp;
use talon_engine::Reader;
use talon_projections::Scope;
use talon_projections::cost::{Breakdown, Costs};

use super::policies::EDITIONS;

/// Whose calls a limit counts.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Group {
    /// The simulation has one tenant, so this is that tenant and also the organization.
    Everyone,
    Dev,
    EachHolder,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Limit {
    Daily(&'static str),
    Monthly(&'static str),
    Tokens(u64),
}

/// What one edition's files say of shared limits, and what that means.
pub(super) struct Edition {
    /// These are further keys of the organization's policy.
    pub(super) keys: &'static str,
    /// The agent `b` is always in `dev`.
    pub(super) team_of_a: &'static str,
    limits: &'static [(Group, Limit)],
}

pub(super) const SHARED: [Edition; 4] = [
    Edition {
        keys: "teams: {dev: {daily_cost: 1.5}}, per_holder: {daily_cost: 0.5}",
        team_of_a: "Dev",
        limits: &[(Group::Dev, Limit::Daily("1.5")), (Group::EachHolder, Limit::Daily("0.5"))],
    },
    Edition {
        keys: "teams: {dev: {tokens_per_min: 350}}, total: {monthly_cost: 3.5}",
        team_of_a: "ops",
        limits: &[(Group::Dev, Limit::Tokens(350)), (Group::Everyone, Limit::Monthly("3.5"))],
    },
    Edition {
        keys: "teams: {DEV: {monthly_cost: 3, tokens_per_min: 600}}, tenants: {default: {daily_cost: 2}}",
        team_of_a: "dev",
        limits: &[
            (Group::Dev, Limit::Monthly("3")),
            (Group::Dev, Limit::Tokens(600)),
            (Group::Everyone, Limit::Daily("2")),
        ],
    },
    Edition {
        keys: "per_holder: {monthly_cost: 1, tokens_per_min: 400}",
        team_of_a: "",
        limits: &[
            (Group::EachHolder, Limit::Monthly("1")),
            (Group::EachHolder, Limit::Tokens(400)),
        ],
    },
];

/// One call, with what it counts for so far.
struct Call {
    seq: Seq,
    at: Timestamp,
    /// After a jump of the clock, a call counts at this time too.
    other_day: Option<Timestamp>,
    is_in_dev: bool,
    holder: Option<PersonId>,
    cost: Money,
    tokens: u64,
    /// Tokens count only while some limit on them binds the call.
    is_paced: bool,
}

impl Call {
    /// The starts of the days, or of the months, in which the call counts.
    fn windows(&self, start_of: fn(Timestamp) -> Timestamp) -> BTreeSet<Timestamp> {
        std::iter::once(self.at).chain(self.other_day).map(start_of).collect()
    }

    fn is_in(&self, group: Group) -> bool {
        match group {
            Group::Everyone => true,
            Group::Dev => self.is_in_dev,
            Group::EachHolder => self.holder.is_some(),
        }
    }
}

#[derive(Default)]
struct Books {
    allowed: Vec<Call>,
    latest: Timestamp,
}

impl Books {
    fn would_pass(&self, call: &Call, group: Group, limit: Limit) -> bool {
        let counts = |other: &&Call| {
            other.is_in(group) && (group != Group::EachHolder || other.holder == call.holder)
        };
        let others = self.allowed.iter().filter(counts);
        let cost_in = |start_of: fn(Timestamp) -> Timestamp| {
            let totals = call.windows(start_of).into_iter().map(|window| {
                let in_window =
                    others.clone().filter(|other| other.windows(start_of).contains(&window));
                in_window.fold(call.cost, |sum, other| sum + other.cost)
            });
            totals.max().unwrap()
        };
        match limit {
            Limit::Daily(cap) => cost_in(Timestamp::day_start) > cap.parse().unwrap(),
            Limit::Monthly(cap) => cost_in(Timestamp::month_start) > cap.parse().unwrap(),
            Limit::Tokens(per_min) => {
                let a_minute_ago = call.at.plus_micros(-60_000_000);
                let recent =
                    others.clone().filter(|other| other.is_paced && other.at > a_minute_ago);
                recent.map(|other| other.tokens).sum::<u64>() + call.tokens > per_min
            }
        }
    }

    fn decide(&mut self, entry: &Entry, decided: &CallDecided) {
        let verdict = &decided.verdict;
        let (Some(caller), Some(estimate)) = (&decided.caller, verdict.estimate) else { return };
        let index = EDITIONS.iter().position(|edition| edition.id() == decided.generation);
        let Edition { team_of_a, limits, .. } = SHARED[index.unwrap()];
        let mut call = Call {
            seq: entry.seq,
            at: entry.time,
            other_day: verdict.other_day,
            is_in_dev: match caller.agent.as_str() {
                "a" => team_of_a.eq_ignore_ascii_case("dev"),
                other => other == "b",
            },
            holder: caller.key.and_then(|key| key.holder),
            cost: estimate.cost,
            tokens: estimate.input_tokens + estimate.output_tokens,
            is_paced: false,
        };
        let mut caps_passed = 0;
        for &(group, limit) in limits {
            if !call.is_in(group) {
                continue;
            }
            let would_pass = self.would_pass(&call, group, limit);
            assert!(!(would_pass && verdict.allowed()), "{group:?} passes {limit:?}: {entry:?}");
            match limit {
                Limit::Tokens(_) => call.is_paced = true,
                Limit::Daily(_) | Limit::Monthly(_) => caps_passed += usize::from(would_pass),
            }
        }
        let by_a_cap = |denial: &&Denial| matches!(denial, Denial::SharedBudget(_));
        assert_eq!(verdict.denials.iter().filter(by_a_cap).count(), caps_passed, "{entry:?}");
        if verdict.allowed() {
            self.allowed.push(call);
        }
    }

    fn settle(&mut self, settled: &CallSettled) {
        let call = self.allowed.iter_mut().rfind(|call| call.seq == settled.reservation.call);
        let call = call.unwrap();
        call.cost = settled.cost;
        match settled.reply.usage {
            Some(usage) => call.tokens = usage.output,
            None if settled.basis == CostBasis::Released => call.tokens = 0,
            None => {}
        }
    }

    /// After the clock has stepped back, "the last minute" has no plain meaning.
    fn note_time(&mut self, now: Timestamp) {
        if now < self.latest {
            for call in &mut self.allowed {
                call.is_paced = false;
            }
        }
        self.latest = now;
    }
}

/// No call passes a shared limit, a shared cap denies no call that fits, and every report has the same total.
pub(super) fn shared_limits_hold(log: &Reader, now: Timestamp) {
    let mut books = Books::default();
    for entry in log.entries(1).map(Result::unwrap) {
        books.note_time(entry.time);
        match &entry.event {
            Event::CallDecided(decided) => books.decide(&entry, decided),
            Event::CallSettled(settled) => books.settle(settled),
            _ => {}
        }
    }
    let total = books.allowed.iter().fold(Money::ZERO, |sum, call| sum + call.cost);
    for by in ["team,holder,model", "end_user,day", "key,month,agent", "tag,tenant"] {
        let query = Breakdown {
            scope: Scope::default(),
            team: None,
            by: by.parse().unwrap(),
            from: Some(Timestamp::default()),
            to: Some(now.next_month().next_month()),
            lines_max: 10_000,
        };
        let report = Costs::breakdown(log, &query, "USD", now).unwrap().unwrap();
        let lines = report.groups.iter();
        let of_lines = lines.clone().fold(Money::ZERO, |sum, line| sum + line.cost);
        let overlaps = lines.fold(Money::ZERO, |sum, line| sum + line.overlapping_cost);
        assert_eq!(report.total_cost, total, "by {by}");
        // No call has more than two tags, so half of the overlap is counted twice.
        assert_eq!(of_lines + of_lines, total + total + overlaps, "by {by}");

        let too_short = Breakdown { lines_max: 0, ..query };
        let refused = Costs::breakdown(log, &too_short, "USD", now).unwrap().is_none();
        assert_eq!(refused, !books.allowed.is_empty());
    }
}
