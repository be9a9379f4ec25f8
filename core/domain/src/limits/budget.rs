//! Budgets and rate limits: the rules that depend on what came before.

use serde::{Deserialize, Serialize};

use super::Pace;
use crate::call::{CallSettled, CostBasis, Verdict};
use crate::choices::choices;
use crate::denial::{Denial, Overrun};
use crate::ids::{AgentName, Owner};
use crate::money::{Estimate, Money};
use crate::policy::{Agent, Caps, Layer, Organization};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

const MINUTE_MICROS: i64 = 60_000_000;

impl Caps {
    fn of(&self, period: Period) -> Option<Money> {
        match period {
            Period::Request => self.request,
            Period::Session => self.session,
            Period::Daily => self.daily,
            Period::Monthly => self.monthly,
            Period::Run => self.run,
        }
    }
}

impl Organization {
    /// An agent's own cap replaces the default, up or down, and a ceiling bounds either.
    pub fn cap(&self, agent: &Agent, period: Period) -> Option<(Money, CapSource)> {
        let own = agent.caps.of(period).map(|cap| (cap, CapSource::Agent));
        let chosen = own.or(self.default_caps.of(period).map(|cap| (cap, CapSource::Default)));
        let ceiling = self.ceilings.of(period).map(|cap| (cap, CapSource::Ceiling));
        // On a tie the ceiling is named, since raising the other would change nothing.
        ceiling.into_iter().chain(chosen).min_by_key(|(cap, _)| *cap)
    }

    pub fn requests_per_min(&self, agent: &Agent) -> Option<(u32, Layer)> {
        let shared = self.rules.requests_per_min.map(|rate| (rate, Layer::Organization));
        let own = agent.rules.requests_per_min.map(|rate| (rate, Layer::Agent));
        shared.into_iter().chain(own).min_by_key(|(rate, _)| *rate)
    }
}

/// What one agent has booked in one UTC day or month.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Spend {
    pub tally: Tally,
}

impl Row for Spend {
    const TABLE: u8 = b'$';
}

impl Spend {
    /// What an agent has booked for one tenant, in the day or else the month of `at`. It is keyed by
    /// window, so that a clock that steps back finds the old figure and not zero.
    pub fn of_window(owner: &Owner, period: Period, at: Timestamp) -> Key<Self> {
        let in_any_tenant = match period {
            Period::Daily => Self::of_day(&owner.agent, at),
            _ => Self::of_month(&owner.agent, at),
        };
        in_any_tenant.text(&owner.tenant)
    }

    /// What was booked under this name in all tenants together. Only version 1 of the rules decides by it.
    pub fn of_day(agent: &AgentName, at: Timestamp) -> Key<Self> {
        Key::all().text(agent).text("day").time(at.day_start())
    }

    /// The same for a month.
    pub fn of_month(agent: &AgentName, at: Timestamp) -> Key<Self> {
        Key::all().text(agent).text("month").time(at.month_start())
    }
}

/// A token bucket kept as one instant: when it will be full again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Bucket {
    full_at: Timestamp,
}

impl Row for Bucket {
    const TABLE: u8 = b'r';
}

impl Bucket {
    fn key(agent: Option<&AgentName>) -> Key<Self> {
        Key::all().text(agent.map_or("", AgentName::as_str))
    }

    fn drawn(self, per_min: u32, now: Timestamp) -> Self {
        // A clock that steps far back starts a new bucket, instead of blocking until it catches up.
        let stepped_back = self.full_at > now.plus_micros(2 * MINUTE_MICROS);
        let full_at = if stepped_back { now } else { self.full_at.max(now) };
        Self { full_at: full_at.plus_micros(MINUTE_MICROS / i64::from(per_min.max(1))) }
    }
}

pub(crate) struct Limits<'a> {
    pub(crate) organization: &'a Organization,
    pub(crate) name: &'a AgentName,
    pub(crate) agent: &'a Agent,
    pub(crate) now: Timestamp,
}

impl Limits<'_> {
    pub(crate) fn pace(&self, state: &mut impl Rows) -> Result<Pace, Denial> {
        let global = self.organization.global_requests_per_min;
        let agent = self.organization.requests_per_min(self.agent);
        let buckets = [
            global.map(|per_min| (None, per_min, None)),
            agent.map(|(per_min, layer)| (Some(self.name), per_min, Some(layer))),
        ];
        for (owner, per_min, layer) in buckets.into_iter().flatten() {
            let bucket =
                state.get(&Bucket::key(owner)).unwrap_or_default().drawn(per_min, self.now);
            let retry_at = bucket.full_at.plus_micros(-MINUTE_MICROS);
            if retry_at > self.now {
                return Err(Denial::RateLimited { layer, per_min, retry_at });
            }
        }
        Ok(Pace { global, agent: agent.map(|(per_min, _)| per_min) })
    }

    /// The rows that the daily and the monthly cap are held against, under a version of the rules.
    fn windows(&self, rules: u16) -> [Key<Spend>; 2] {
        if rules == 1 {
            return [Spend::of_day(self.name, self.now), Spend::of_month(self.name, self.now)];
        }
        let owner = Owner { tenant: self.agent.tenant.clone(), agent: self.name.clone() };
        [Period::Daily, Period::Monthly].map(|period| Spend::of_window(&owner, period, self.now))
    }

    /// `in_session` is the session's spend, if the call has a session. A run has one of its own.
    pub(crate) fn overruns(
        &self,
        rules: u16,
        state: &mut impl Rows,
        estimate: &Estimate,
        (in_session, is_run): (Option<Money>, bool),
    ) -> Vec<Denial> {
        let now = self.now;
        let [day, month] = self.windows(rules);
        let mut spent = |key| Some(state.get::<Spend>(&key).unwrap_or_default().tally.cost);
        let scopes = [
            (Period::Request, Some(Money::ZERO), estimate.ceiling),
            (Period::Daily, spent(day), estimate.cost),
            (Period::Monthly, spent(month), estimate.cost),
            (Period::Session, in_session, estimate.cost),
            (Period::Run, in_session.filter(|_| is_run), estimate.cost),
        ];
        let overrun = |(period, spent, estimate): (Period, Option<Money>, Money)| {
            let ((cap, source), spent) = (self.organization.cap(self.agent, period)?, spent?);
            // What costs nothing passes even when a lowered cap is already behind the spend.
            (estimate > Money::ZERO && spent + estimate > cap).then(|| {
                let resets_at = match period {
                    Period::Request | Period::Session | Period::Run => None,
                    Period::Daily => Some(now.next_day()),
                    Period::Monthly => Some(now.next_month()),
                };
                Denial::Budget(Overrun { period, cap, source, spent, estimate, resets_at })
            })
        };
        scopes.into_iter().filter_map(overrun).collect()
    }
}

/// Changes what an agent has spent in the day and the month of `at`.
pub(crate) fn change_spend(
    state: &mut impl Rows,
    owner: &Owner,
    at: Timestamp,
    change: impl Fn(&mut Tally),
) {
    let keys = [
        Spend::of_window(owner, Period::Daily, at),
        Spend::of_window(owner, Period::Monthly, at),
        Spend::of_day(&owner.agent, at),
        Spend::of_month(&owner.agent, at),
    ];
    for key in keys {
        state.upsert(key, Spend::default, |spend| change(&mut spend.tally));
    }
}

pub(crate) fn draw_on_rate_limits(
    state: &mut impl Rows,
    agent: &AgentName,
    pace: Pace,
    at: Timestamp,
) {
    for (owner, per_min) in [(None, pace.global), (Some(agent), pace.agent)] {
        if let Some(per_min) = per_min {
            state.upsert(Bucket::key(owner), Bucket::default, |it| *it = it.drawn(per_min, at));
        }
    }
}

/// What counts against a budget. Every view of spend is this same sum.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub cost: Money,
    /// The part of `cost` that no provider reported.
    pub estimated: Money,
    /// The part of `estimated` that open calls hold.
    pub reserved: Money,
}

impl Tally {
    pub fn book(&mut self, verdict: &Verdict) {
        self.cost += verdict.booked();
        self.estimated += verdict.booked();
        self.reserved += verdict.reserved_at.map_or(Money::ZERO, |_| verdict.booked());
    }

    pub fn settle(&mut self, settled: &CallSettled) {
        let held = settled.reservation.estimate.cost;
        let estimated =
            if settled.basis == CostBasis::Estimated { settled.cost } else { Money::ZERO };
        self.cost = self.cost - held + settled.cost;
        self.estimated = self.estimated - held + estimated;
        self.reserved = self.reserved - held;
    }

    /// Without the reservations, most of which come back.
    pub fn settled(&self) -> Money {
        self.cost - self.reserved
    }
}

choices! {
    Period {
        #[default]
        Request = "request",
        Session = "session",
        Daily = "daily",
        Monthly = "monthly",
        Run = "run",
    }
    CapSource {
        #[default]
        Agent = "agent",
        Default = "organization_default",
        Ceiling = "organization_ceiling",
    }
}
