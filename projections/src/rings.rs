//! The rows behind the trends, which the fleet's fold keeps. Each agent has one ring of steps for
//! each window and currency, so the rows never grow.

use serde::{Deserialize, Serialize};
use talon_domain::call::CallSettled;
use talon_domain::event::{Entry, Event};
use talon_domain::ids::{AgentName, Owner, TenantId};
use talon_domain::money::{DEFAULT_CURRENCY, Money};
use talon_domain::state::{Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, FoldView, RowCache};

use crate::CurrencyTotal;
use crate::evidence::causes::refused_operations;

/// How far back a trend reaches.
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
    /// Every window, the shortest first.
    pub const ALL: [Self; 4] = [Self::FiveMinutes, Self::Hour, Self::Day, Self::Month];

    /// The length of one step. Each window's divides that of the next.
    fn step_micros(self) -> i64 {
        let seconds = match self {
            Self::FiveMinutes => 10,
            Self::Hour => 120,
            Self::Day => 3600,
            Self::Month => 86_400,
        };
        seconds * 1_000_000
    }

    fn step_count(self) -> i64 {
        match self {
            Self::FiveMinutes | Self::Hour | Self::Month => 30,
            Self::Day => 24,
        }
    }

    /// The shortest window that reaches back to `start`, but no longer than a day.
    pub fn since(start: Timestamp, now: Timestamp) -> Self {
        let reaches = |window: &Self| window.first_step(now) <= start;
        [Self::FiveMinutes, Self::Hour].into_iter().find(reaches).unwrap_or(Self::Day)
    }

    fn step_start(self, at: Timestamp) -> Timestamp {
        at.plus_micros(-(at.micros() % self.step_micros()))
    }

    fn first_step(self, now: Timestamp) -> Timestamp {
        self.step_start(now).plus_micros(self.step_micros() * (1 - self.step_count()))
    }

    /// The key of the slot that holds an instant's step, for as long as that is within the window.
    fn slot(
        self,
        agent: &AgentName,
        tenant: &TenantId,
        currency: &str,
        at: Timestamp,
    ) -> Key<Slot> {
        let slot = (at.micros() / self.step_micros() % self.step_count()) as u8;
        self.ring(agent, Some(tenant)).text(currency).bytes([slot])
    }

    /// The prefix of the keys of an agent's ring. Without a tenant, it covers the agent's rings in
    /// all tenants.
    fn ring(self, agent: &AgentName, tenant: Option<&TenantId>) -> Key<Slot> {
        within(Key::all().text(agent).bytes([self as u8]), tenant)
    }
}

/// What happened in one stretch of a window.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub start: Timestamp,
    /// The model calls, allowed and denied. A retry is not one more.
    pub requests: u64,
    /// The calls, replies and operations that were refused.
    pub denials: u64,
    /// A call counts at the time of its decision: with its estimate, and once it is settled with its cost.
    pub cost: Money,
}

/// One step of a ring, with the currency of its cost.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Slot {
    step: Step,
    currency: String,
}

impl Row for Slot {
    const TABLE: u8 = b'r';
}

/// The latest of the shortest steps. It joins the rings when the next begins, so that a busy agent
/// changes one row for each event.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Latest {
    step: Step,
    currency: String,
}

impl Row for Latest {
    const TABLE: u8 = b'n';
}

impl Latest {
    fn key(agent: &AgentName, tenant: &TenantId, currency: &str) -> Key<Self> {
        Key::all().text(agent).text(tenant).text(currency)
    }
}

impl Step {
    /// Adds another step's figures to this one's, and keeps this one's start.
    pub fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.denials += other.denials;
        self.cost += other.cost;
    }

    /// Adds `other` if it has the same start. Otherwise `other` takes this step's place, and the
    /// step that it replaced is returned.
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

/// What an event adds to the shortest step that it falls in, and the currency of that.
#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn contribution(entry: &Entry) -> Option<(Step, &str)> {
    let mut currency = DEFAULT_CURRENCY;
    let mut step = Step { start: Window::FiveMinutes.step_start(entry.time), ..Step::default() };
    match &entry.event {
        Event::CallDecided(decided) => {
            let verdict = &decided.verdict;
            currency = verdict.currency();
            if decided.call.later().is_none() {
                step.requests = 1;
                step.denials = u64::from(!verdict.allowed());
            }
            step.cost = verdict.booked();
        }
        Event::CallSettled(settled) => {
            step.denials = u64::from(settled.reply.denial.is_some());
            currency = &settled.reservation.currency;
        }
        Event::Operation(_) | Event::ToolCallRefused(_) | Event::McpDecided(_) => {}
        Event::AgentRefusalsCounted(counted) => {
            step.requests = counted.counts.total_calls();
            step.denials = step.requests;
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
        | Event::SessionCompleted { .. }
        | Event::BudgetThresholdCrossed(_)
        | Event::Run(_)
        | Event::SelfCallDecided(_)
        | Event::Intercepted(_)
        | Event::McpReplied(_)
        | Event::CredentialIssued(_)
        | Event::CredentialRevoked { .. }
        | Event::Access(_)
        | Event::Custody(_)
        | Event::WebhookSwitched { .. }
        | Event::WebhookSkipped { .. }
        | Event::WebhookAdded { .. }
        | Event::WebhookDelivered { .. } => return None,
    }
    step.denials += refused_operations(&entry.event);
    let adds_something = step.requests > 0 || step.denials > 0 || step.cost > Money::ZERO;
    adds_something.then_some((step, currency))
}

/// Replaces a call's estimate with its cost, in the step of its decision.
fn settle(rows: &mut RowCache, settled: &CallSettled) {
    let reservation = &settled.reservation;
    let Owner { tenant, agent } = &reservation.owner;
    let correct =
        |step: &mut Step| step.cost = step.cost - reservation.estimate.cost + settled.cost;

    let key = Latest::key(agent, tenant, &reservation.currency);
    if let Some(mut latest) = rows.get(&key)
        && latest.step.start == Window::FiveMinutes.step_start(reservation.at)
    {
        correct(&mut latest.step);
        return rows.put(key, latest);
    }
    for window in Window::ALL {
        let key = window.slot(agent, tenant, &reservation.currency, reservation.at);
        if let Some(mut slot) = rows.get(&key)
            && slot.step.start == window.step_start(reservation.at)
        {
            correct(&mut slot.step);
            rows.put(key, slot);
        }
    }
}

pub(crate) fn apply_to_rings(rows: &mut RowCache, entry: &Entry) {
    if let Event::CallSettled(settled) = &entry.event
        && !settled.is_deferred()
    {
        settle(rows, settled);
    }
    let Some((step, currency)) = contribution(entry) else { return };
    let Some((tenant, agent)) = entry.event.about().owner else { return };
    let mut ended = None;
    let first = || Latest {
        step: Step { start: step.start, ..Step::default() },
        currency: currency.into(),
    };
    let key = Latest::key(agent, tenant, currency);
    rows.upsert(key, first, |latest| ended = latest.step.add_or_replace(step));

    let Some(ended) = ended else { return };
    for window in Window::ALL {
        let start = window.step_start(ended.start);
        let key = window.slot(agent, tenant, currency, start);
        let empty = || Slot { step: Step::default(), currency: currency.into() };
        rows.upsert(key, empty, |in_slot| {
            // A step that is replaced has left the window.
            in_slot.step.add_or_replace(Step { start, ..ended });
        });
    }
}

/// Some agents' activity over a window.
pub struct Trend {
    /// Every step of the window, the oldest first.
    pub steps: Vec<Step>,
    /// The currency of the steps' costs.
    pub currency: String,
    /// What was spent within the window in any other currency.
    pub other_currencies: Vec<CurrencyTotal>,
}

impl Trend {
    /// The sum of all steps.
    pub fn total(&self) -> Step {
        let mut total = Step::default();
        for step in &self.steps {
            total.add(step);
        }
        total
    }

    /// Adds a trend of the same window, moment and currency.
    pub fn add(&mut self, other: &Self) {
        for (step, others) in self.steps.iter_mut().zip(&other.steps) {
            step.add(others);
        }
        for total in &other.other_currencies {
            total.clone().add_to(&mut self.other_currencies);
        }
    }
}

/// Adds up several agents' rings for one window.
pub(crate) struct RingSum {
    window: Window,
    first_start: Timestamp,
    mixes_currencies: bool,
    trend: Trend,
}

impl RingSum {
    /// Without a `currency`, the steps get the costs in all currencies.
    pub(crate) fn new(window: Window, currency: Option<&str>, now: Timestamp) -> Self {
        let first_start = window.first_step(now);
        let empty = |index| Step {
            start: first_start.plus_micros(index * window.step_micros()),
            ..Step::default()
        };
        let steps = (0..window.step_count()).map(empty).collect();
        let mixes_currencies = currency.is_none();
        let currency = currency.unwrap_or(DEFAULT_CURRENCY).into();
        let trend = Trend { steps, currency, other_currencies: Vec::new() };
        Self { window, first_start, mixes_currencies, trend }
    }

    /// Adds what an agent has done for one tenant or, without one, for all of them.
    pub(crate) fn add(
        &mut self,
        fleet: FoldView<'_>,
        agent: &AgentName,
        tenant: Option<&TenantId>,
    ) -> Result<(), EngineError> {
        let mut has_called = false;
        for row in fleet.under(within(Key::<Latest>::all().text(agent), tenant)) {
            let Latest { step, currency } = row?;
            self.add_step(step, currency);
            has_called = true;
        }
        // Most agents of a large fleet have made no call, and so have no ring to read.
        if has_called {
            for row in fleet.under(self.window.ring(agent, tenant)) {
                let Slot { step, currency } = row?;
                self.add_step(step, currency);
            }
        }
        Ok(())
    }

    /// A step that lies outside the window is left out.
    fn add_step(&mut self, mut step: Step, currency: String) {
        let offset = step.start.micros() - self.first_start.micros();
        let Ok(index) = usize::try_from(offset.div_euclid(self.window.step_micros())) else {
            return;
        };
        let Some(total) = self.trend.steps.get_mut(index) else { return };
        let is_in_another_currency = !self.mixes_currencies && currency != self.trend.currency;
        if is_in_another_currency && step.cost > Money::ZERO {
            let cost = std::mem::take(&mut step.cost);
            let other = CurrencyTotal { currency, cost, estimated_cost: Money::ZERO };
            other.add_to(&mut self.trend.other_currencies);
        }
        total.add(&step);
    }

    pub(crate) fn into_trend(self) -> Trend {
        self.trend
    }
}
