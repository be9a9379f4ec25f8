//! The refusals that an agent can repeat without end, because they cost it nothing: those for being
//! disabled or over its rate limit. An agent's first ones get a record each, and the rest are counted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Denial;
use crate::call::{CallDecided, InSession};
use crate::choices::choices;
use crate::encoding::is_default;
use crate::event::Event;
use crate::ids::{AgentName, Owner, SessionId, Token};
use crate::limits::Limits;
use crate::policy::Generation;
use crate::state::{Key, Row, Rows, SessionState, is_enabled};
use crate::time::Timestamp;

const SINGLE_RECORDS_BURST: i64 = 100;
/// After the burst, one refusal in each such interval gets a record of its own.
const SINGLE_RECORD_MICROS: i64 = 60_000_000;

choices! {
    CountedReason {
        #[default]
        AgentDisabled = "agent_disabled",
        RateLimited = "rate_limited",
    }
}

impl CountedReason {
    /// `None` for the code of a refusal that is never counted.
    pub fn of_code(code: &str) -> Option<Self> {
        match code {
            "agent_disabled" => Some(Self::AgentDisabled),
            "rate_limited" => Some(Self::RateLimited),
            _ => None,
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RefusalCounts {
    /// Model calls.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: BTreeMap<CountedReason, u64>,
    /// Requests for an operation or a run.
    #[serde(skip_serializing_if = "is_default")]
    pub actions: BTreeMap<CountedReason, u64>,
}

impl RefusalCounts {
    pub fn total_calls(&self) -> u64 {
        self.calls.values().sum()
    }

    pub fn add(&mut self, other: Self) {
        for (reason, count) in other.calls {
            *self.calls.entry(reason).or_default() += count;
        }
        for (reason, count) in other.actions {
            *self.actions.entry(reason).or_default() += count;
        }
    }
}

/// One agent's refusals that have no record of their own, by the session that they named.
#[derive(Debug, Clone)]
pub struct UnrecordedRefusals {
    pub owner: Owner,
    pub since: Timestamp,
    pub by_session: BTreeMap<Option<Token>, RefusalCounts>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CountedRefusals {
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<(InSession, Token)>,
    pub since: Timestamp,
    pub counts: RefusalCounts,
}

impl UnrecordedRefusals {
    /// An event for each session that the log knows, and one for all the rest. A count opens no
    /// session, or a new id with each call would again make a record of each.
    pub(crate) fn into_events(self, state: &mut impl Rows) -> Vec<Event> {
        let Self { owner, since, by_session } = self;
        let event = |session, counts| {
            let counted = CountedRefusals { owner: owner.clone(), session, since, counts };
            Event::AgentRefusalsCounted(Box::new(counted))
        };
        let mut events = Vec::new();
        let mut in_no_session = RefusalCounts::default();
        for (asserted, counts) in by_session {
            match asserted.and_then(|asserted| next_place(&owner, asserted, state)) {
                Some(session) => events.push(event(Some(session), counts)),
                None => in_no_session.add(counts),
            }
        }
        if !is_default(&in_no_session) {
            events.push(event(None, in_no_session));
        }
        events
    }
}

/// `None` for a session that has no record yet.
fn next_place(owner: &Owner, asserted: Token, state: &mut impl Rows) -> Option<(InSession, Token)> {
    let id = SessionId::of(&owner.tenant, &owner.agent, &asserted);
    let session = state.get(&SessionState::key(id))?;
    Some((InSession { id, ordinal: session.events + 1 }, asserted))
}

impl CallDecided {
    /// The denial, if it is one of those that are counted. A retry or a fallback never is: there are
    /// only a few of them for each call that was allowed.
    pub(crate) fn countable_denial(&self) -> Option<&Denial> {
        let denial = self.verdict.denials.first().filter(|_| self.call.later().is_none())?;
        CountedReason::of_code(denial.code()).map(|_| denial)
    }
}

/// Whether this is a call to Talon's own routes that gets no record, because its agent is disabled or
/// over its rate limit and has had its share of such records. The call is admitted even so, since it
/// may be a report or a cancellation. What it does is recorded, or counted if it is refused.
pub(crate) fn is_unrecorded_self_call(
    event: &Event,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
) -> bool {
    let Some(name) = admitted_agent(event) else { return false };
    let Some(agent) = generation.agent(name) else { return false };
    let limits = Limits { organization: &generation.policy().organization, name, agent, now };
    let may_work = is_enabled(state, name, agent) && limits.pace(state).is_ok();
    !may_work && SingleRecords::exclude(event, now, state)
}

/// The agent, if the event admits its sandbox to Talon's own routes.
fn admitted_agent(event: &Event) -> Option<&AgentName> {
    let Event::SelfCallDecided(call) = event else { return None };
    call.caller.as_ref().filter(|_| call.denial.is_none()).map(|caller| &caller.agent)
}

/// The agent, if the event is a single record of a refusal that could have been counted.
fn refused_agent(event: &Event) -> Option<&AgentName> {
    match event {
        Event::CallDecided(decided) => {
            decided.countable_denial().and(decided.caller.as_ref()).map(|caller| &caller.agent)
        }
        Event::ToolCallRefused(refused) => {
            CountedReason::of_code(&refused.code).map(|_| &refused.owner.agent)
        }
        _ => None,
    }
}

/// How many single records an agent may still have, kept as the instant when it has them all again.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct SingleRecords {
    full_at: Timestamp,
}

impl Row for SingleRecords {
    const TABLE: u8 = b'#';
}

impl SingleRecords {
    /// The row that an event draws on. A sandbox's admitted calls have their own, so that they leave
    /// the records for refusals untouched.
    fn key(event: &Event) -> Option<Key<Self>> {
        match admitted_agent(event) {
            Some(agent) => Some(Key::all().text(agent).text("self calls")),
            None => refused_agent(event).map(|agent| Key::all().text(agent)),
        }
    }

    /// The value of `full_at` when none is left.
    fn used_up(now: Timestamp) -> Timestamp {
        now.plus_micros(SINGLE_RECORDS_BURST * SINGLE_RECORD_MICROS)
    }

    fn after_one_more(self, now: Timestamp) -> Timestamp {
        // A clock that steps back starts afresh, instead of recording nothing until it catches up.
        let has_stepped_back = self.full_at > Self::used_up(now).plus_micros(SINGLE_RECORD_MICROS);
        let full_at = if has_stepped_back { now } else { self.full_at.max(now) };
        full_at.plus_micros(SINGLE_RECORD_MICROS)
    }

    /// Whether the event is of a kind whose single records its agent has used up.
    pub(crate) fn exclude(event: &Event, now: Timestamp, state: &mut impl Rows) -> bool {
        let Some(key) = Self::key(event) else { return false };
        let records = state.get(&key).unwrap_or_default();
        records.after_one_more(now) > Self::used_up(now)
    }

    pub(crate) fn apply(state: &mut impl Rows, event: &Event, at: Timestamp) {
        let Some(key) = Self::key(event) else { return };
        // A log from before the counting may have any number of them, which run up no debt.
        state.upsert(key, Self::default, |records| {
            records.full_at = records.after_one_more(at).min(Self::used_up(at));
        });
    }
}
