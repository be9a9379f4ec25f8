//! Rate limits, kept as one token bucket for each agent and one for all of them together.

use serde::{Deserialize, Serialize};

use crate::ids::AgentName;
use crate::policy::{Agent, Layer, Organization};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// The rate limits that a request drew on, in requests a minute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    /// The limit that all agents share.
    pub global: Option<u32>,
    /// The limit on the request's own agent.
    pub agent: Option<u32>,
}

const MINUTE_MICROS: i64 = 60_000_000;

impl Organization {
    /// The lower of the organization's and the agent's rate limit, and the layer that sets it.
    pub fn requests_per_min(&self, agent: &Agent) -> Option<(u32, Layer)> {
        let shared = self.rules.requests_per_min.map(|rate| (rate, Layer::Organization));
        let own = agent.rules.requests_per_min.map(|rate| (rate, Layer::Agent));
        [shared, own].into_iter().flatten().min_by_key(|(rate, _)| *rate)
    }
}

/// A token bucket kept as one instant: when it will be full again.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Bucket {
    full_at: Timestamp,
}

impl Row for Bucket {
    const TABLE: u8 = b'r';
}

impl Bucket {
    /// The bucket that all agents share. No agent has an empty name.
    pub(super) fn global_key() -> Key<Self> {
        Key::all().text("")
    }

    pub(super) fn agent_key(agent: &AgentName) -> Key<Self> {
        Key::all().text(agent)
    }

    /// The earliest time at which the bucket has room for one more request.
    pub(super) fn has_room_at(mut self, per_min: u32, now: Timestamp) -> Timestamp {
        self.draw(per_min, now);
        self.full_at.plus_micros(-MINUTE_MICROS)
    }

    fn draw(&mut self, per_min: u32, now: Timestamp) {
        // A clock that steps far back starts a new bucket, instead of blocking until it catches up.
        let has_stepped_back = self.full_at > now.plus_micros(2 * MINUTE_MICROS);
        let full_at = if has_stepped_back { now } else { self.full_at.max(now) };
        self.full_at = full_at.plus_micros(MINUTE_MICROS / i64::from(per_min.max(1)));
    }
}

/// Takes one request from each bucket that `pace` names.
pub(crate) fn draw_on_rate_limits(
    state: &mut impl Rows,
    agent: &AgentName,
    pace: Pace,
    at: Timestamp,
) {
    if let Some(per_min) = pace.global {
        state.upsert(Bucket::global_key(), Bucket::default, |bucket| bucket.draw(per_min, at));
    }
    if let Some(per_min) = pace.agent {
        state.upsert(Bucket::agent_key(agent), Bucket::default, |bucket| bucket.draw(per_min, at));
    }
}
