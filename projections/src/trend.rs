//! Each agent's requests, denials and cost over time. The rows are rings, so they never grow.

use serde::{Deserialize, Serialize};
use talon_domain::{AgentName, Entry, Event, Key, Money, Row, Rows, Timestamp};
use talon_engine::{EngineError, Reader, RowCache};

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

    fn ring(self, agent: &AgentName) -> Key<Step> {
        Key::all().text(agent).bytes([self as u8])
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

pub(crate) fn apply(rows: &mut RowCache, entry: &Entry) {
    let (agent, requests, is_denial, cost) = match &entry.event {
        Event::CallDecided(it) => {
            let Some(caller) = &it.caller else { return };
            let (is_first, verdict) = (it.call.later().is_none(), &it.verdict);
            let cost = verdict.reserved_at.map_or(verdict.booked(), |_| Money::ZERO);
            (&caller.agent, is_first.into(), is_first && !verdict.allowed(), cost)
        }
        Event::CallSettled(it) => {
            (&it.reservation.owner.agent, 0, it.reply.denial.is_some(), it.cost)
        }
        _ => return,
    };
    let start = Window::FiveMinutes.step_of(entry.time);
    let (step, mut ended) = (Step { start, requests, denials: is_denial.into(), cost }, None);
    let first = || Latest(Step { start, ..Step::default() });
    rows.upsert(Key::all().text(agent), first, |Latest(it)| ended = it.add_or_replace(step));
    let Some(ended) = ended else { return };
    for window in Window::ALL {
        let ((length, count), start) = (window.steps(), window.step_of(ended.start));
        let place = window.ring(agent).bytes([(start.micros() / length % count) as u8]);
        rows.upsert(place, Step::default, |it| _ = it.add_or_replace(Step { start, ..ended }));
    }
}

/// The sum over these agents, the oldest step first.
pub fn of<'a>(
    reader: &Reader,
    agents: impl IntoIterator<Item = &'a AgentName>,
    (window, now): (Window, Timestamp),
) -> Result<Vec<Step>, EngineError> {
    let ((length, count), first, fold) =
        (window.steps(), window.first_step(now), reader.fold::<Fleet>());
    let empty = |at| Step { start: first.plus_micros(at * length), ..Step::default() };
    let mut steps: Vec<_> = (0..count).map(empty).collect();
    for agent in agents {
        let Some(Latest(latest)) = fold.get(&Key::all().text(agent))? else { continue };
        for step in fold.under(window.ring(agent)).chain([Ok(latest)]) {
            let step = step?;
            let place = usize::try_from((step.start.micros() - first.micros()).div_euclid(length));
            place.ok().and_then(|at| steps.get_mut(at)).into_iter().for_each(|it| it.add(&step));
        }
    }
    Ok(steps)
}
