//! Each agent's requests, denials and cost over time. The rows are rings, so they never grow.

use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Entry, Event, Key, Money, Owner, Row, Rows, TenantId, Timestamp};
use talon_engine::{EngineError, Reader, RowCache};

#[allow(deprecated, reason = "this is the path that it was released under")]
pub use crate::compat::trend_by_name as of;
use crate::fleet::Fleet;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Window {
    #[serde(rename = "5m")]
    FiveMinutes,
    #[serde(rename = "1h")]
    Hour,
    #[serde(rename = "24h")]
    Day,
    #[serde(rename = "30d")]
    Month,
}

impl Window {
    pub const ALL: [Self; 4] = [Self::FiveMinutes, Self::Hour, Self::Day, Self::Month];

    /// The length of a step, and how many there are. Each length divides the next.
    fn steps(self) -> (i64, i64) {
        let (seconds, count) = match self {
            Self::FiveMinutes => (10, 30),
            Self::Hour => (120, 30),
            Self::Day => (3600, 24),
            Self::Month => (86_400, 30),
        };
        (seconds * 1_000_000, count)
    }

    /// The shortest that reaches back so far, up to a day.
    pub fn since(start: Timestamp, now: Timestamp) -> Self {
        let reaches = |it: &Self| it.first_step(now) <= start;
        [Self::FiveMinutes, Self::Hour].into_iter().find(reaches).unwrap_or(Self::Day)
    }

    fn step_of(self, at: Timestamp) -> Timestamp {
        at.plus_micros(-(at.micros() % self.steps().0))
    }

    fn first_step(self, now: Timestamp) -> Timestamp {
        let (length, count) = self.steps();
        self.step_of(now).plus_micros(length * (1 - count))
    }

    /// With no tenant, the start of the keys of the agent's rings in all tenants.
    fn ring(self, agent: &AgentName, tenant: Option<&TenantId>) -> Key<Step> {
        within(Key::all().text(agent).bytes([self as u8]), tenant)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub start: Timestamp,
    pub requests: u64,
    pub denials: u64,
    /// A reservation counts when it is settled.
    pub cost: Money,
}

impl Row for Step {
    const TABLE: u8 = b't';
}

/// The latest of the shortest steps. It joins the rings when the next begins, so that a busy agent
/// changes one row for each event.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct Latest(Step);

impl Row for Latest {
    const TABLE: u8 = b'n';
}

impl Step {
    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.denials += other.denials;
        self.cost += other.cost;
    }

    /// Gives the step that this one was, if `other` belongs to another.
    fn add_or_replace(&mut self, other: Self) -> Option<Self> {
        if self.start != other.start {
            return Some(std::mem::replace(self, other));
        }
        self.add(&other);
        None
    }
}

fn within<R: Row>(key: Key<R>, tenant: Option<&TenantId>) -> Key<R> {
    match tenant {
        Some(tenant) => key.text(tenant),
        None => key,
    }
}

/// What an event adds to the step that it falls in.
fn step_of(entry: &Entry) -> Option<Step> {
    let (requests, denials, cost) = match &entry.event {
        Event::CallDecided(decided) => {
            let (is_first, verdict) = (decided.call.later().is_none(), &decided.verdict);
            let cost = verdict.reserved_at.map_or(verdict.booked(), |_| Money::ZERO);
            (is_first.into(), (is_first && !verdict.allowed()).into(), cost)
        }
        Event::CallSettled(settled) => (0, settled.reply.denial.is_some().into(), settled.cost),
        Event::AgentRefusalsCounted(counted) => {
            let calls = counted.counts.total_calls();
            (calls, calls, Money::ZERO)
        }
        _ => return None,
    };
    Some(Step { start: Window::FiveMinutes.step_of(entry.time), requests, denials, cost })
}

pub(crate) fn apply(rows: &mut RowCache, entry: &Entry) {
    let Some(step) = step_of(entry) else { return };
    let Some((tenant, agent)) = entry.event.about().owner else { return };
    let mut ended = None;
    let first = || Latest(Step { start: step.start, ..Step::default() });
    let key = Key::all().text(agent).text(tenant);
    rows.upsert(key, first, |Latest(latest)| ended = latest.add_or_replace(step));
    let Some(ended) = ended else { return };
    for window in Window::ALL {
        let ((length, count), start) = (window.steps(), window.step_of(ended.start));
        let slot = (start.micros() / length % count) as u8;
        let place = window.ring(agent, Some(tenant)).bytes([slot]);
        rows.upsert(place, Step::default, |it| _ = it.add_or_replace(Step { start, ..ended }));
    }
}

/// The sum of what these agents have done for these tenants, the oldest step first.
pub fn of_owners(
    reader: &Reader,
    owners: &[Owner],
    when: (Window, Timestamp),
) -> Result<Vec<Step>, EngineError> {
    sum(reader, owners.iter().map(|owner| (&owner.agent, Some(&owner.tenant))), when)
}

/// An agent with no tenant counts with what it has done in all of them.
pub(crate) fn sum<'a>(
    reader: &Reader,
    agents: impl Iterator<Item = (&'a AgentName, Option<&'a TenantId>)>,
    (window, now): (Window, Timestamp),
) -> Result<Vec<Step>, EngineError> {
    let ((length, count), first, fold) =
        (window.steps(), window.first_step(now), reader.fold::<Fleet>());
    let empty = |at| Step { start: first.plus_micros(at * length), ..Step::default() };
    let mut steps: Vec<_> = (0..count).map(empty).collect();
    for (agent, tenant) in agents {
        let latest = fold.under(within(Key::<Latest>::all().text(agent), tenant));
        let mut latest = latest.map(|row| row.map(|Latest(step)| step)).peekable();
        // Most agents of a large fleet have made no call, and so have no ring to read.
        if latest.peek().is_none() {
            continue;
        }
        for step in fold.under(window.ring(agent, tenant)).chain(latest) {
            let step = step?;
            let place = usize::try_from((step.start.micros() - first.micros()).div_euclid(length));
            place.ok().and_then(|at| steps.get_mut(at)).into_iter().for_each(|it| it.add(&step));
        }
    }
    Ok(steps)
}
