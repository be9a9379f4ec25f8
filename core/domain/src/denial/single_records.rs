//! Bounds how many records an agent that may not work can add to the log.

use serde::{Deserialize, Serialize};

use crate::ids::AgentName;
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// This many refusals in a row get a record each.
const SINGLE_RECORDS_BURST: i64 = 100;

/// After the burst, one refusal in each such interval gets a record of its own.
const SINGLE_RECORD_MICROS: i64 = 60_000_000;

/// How many single records an agent may still have, kept as the instant when it has them all again.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct SingleRecords {
    full_at: Timestamp,
}

impl Row for SingleRecords {
    const TABLE: u8 = b'#';
}

impl SingleRecords {
    fn refusals_key(agent: &AgentName) -> Key<Self> {
        Key::all().text(agent)
    }

    /// A sandbox's admitted calls have their own row, so that they leave the records for refusals
    /// untouched.
    fn self_calls_key(agent: &AgentName) -> Key<Self> {
        Key::all().text(agent).text("self calls")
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

    /// Whether the agent's next countable refusal must be counted instead of recorded.
    pub(crate) fn refusals_are_used_up(
        agent: &AgentName,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> bool {
        state.get(&Self::refusals_key(agent)).unwrap_or_default().are_used_up(now)
    }

    /// Whether the agent has had its share of records of calls to Talon's own routes.
    pub(crate) fn self_calls_are_used_up(
        agent: &AgentName,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> bool {
        state.get(&Self::self_calls_key(agent)).unwrap_or_default().are_used_up(now)
    }

    fn are_used_up(self, now: Timestamp) -> bool {
        self.after_one_more(now) > Self::used_up(now)
    }

    /// Notes that a refusal which could have been counted got a record of its own.
    pub(crate) fn use_for_refusal(state: &mut impl Rows, agent: &AgentName, at: Timestamp) {
        Self::use_one(state, Self::refusals_key(agent), at);
    }

    /// Notes that an admitted call to Talon's own routes got a record.
    pub(crate) fn use_for_self_call(state: &mut impl Rows, agent: &AgentName, at: Timestamp) {
        Self::use_one(state, Self::self_calls_key(agent), at);
    }

    fn use_one(state: &mut impl Rows, key: Key<Self>, at: Timestamp) {
        // A log from before the counting may have any number of records, which run up no debt.
        state.upsert(key, Self::default, |records| {
            records.full_at = records.after_one_more(at).min(Self::used_up(at));
        });
    }
}
