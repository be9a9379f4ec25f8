//! Limits on the tokens of the calls that were allowed in the last minute.
//!
//! A call counts at its estimate until its settlement corrects that. A token bucket would not do: it cannot
//! tell how much of an estimate has drained away, and so how much to give back.

use serde::{Deserialize, Serialize};

use super::{SharedLimit, Spender};
use crate::call::{CallDecided, CallSettled, Caller, CostBasis};
use crate::denial::Denial;
use crate::ids::AgentName;
use crate::money::Estimate;
use crate::policy::{Agent, Layer, Organization};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

const SECOND_MICROS: i64 = 1_000_000;
const MINUTE_MICROS: i64 = 60 * SECOND_MICROS;

/// One limit on tokens a minute.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenLimit {
    /// The limit that an agent has to itself.
    Agent {
        layer: Layer,
        per_min: u32,
    },
    Shared(SharedLimit<u32>),
}

impl TokenLimit {
    /// How many tokens the limit allows in a minute.
    pub fn per_min(&self) -> u32 {
        match self {
            Self::Agent { per_min, .. } => *per_min,
            Self::Shared(limit) => limit.amount,
        }
    }

    fn key(&self, agent: &AgentName) -> Key<RecentTokens> {
        match self {
            Self::Agent { .. } => RecentTokens::agent_key(agent),
            Self::Shared(limit) => limit.pool.key(),
        }
    }
}

/// A limit on tokens that a call would have passed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct TokenOverrun {
    pub limit: TokenLimit,
    /// The call's estimate, of input and output together.
    pub tokens: u64,
    /// When there will be room for the call. This is `None` if the call alone is above the limit.
    pub retry_at: Option<Timestamp>,
}

impl Organization {
    /// The lower of the organization's and the agent's limit on its tokens, and the layer that sets it.
    pub fn tokens_per_min(&self, agent: &Agent) -> Option<(u32, Layer)> {
        let shared = self.rules.tokens_per_min.map(|rate| (rate, Layer::Organization));
        let own = agent.rules.tokens_per_min.map(|rate| (rate, Layer::Agent));
        [shared, own].into_iter().flatten().min_by_key(|(rate, _)| *rate)
    }

    /// Holds a call against every limit on its tokens, and says whether its tokens must be counted.
    pub(crate) fn check_tokens(
        &self,
        caller: &Caller,
        agent: &Agent,
        estimate: &Estimate,
        now: Timestamp,
        state: &mut impl Rows,
    ) -> Result<bool, Denial> {
        let tokens = estimated_tokens(estimate);
        if tokens == 0 {
            return Ok(false);
        }
        let spender = caller.spender();
        let mut limits = Vec::new();
        if let Some((per_min, layer)) = self.tokens_per_min(agent) {
            limits.push(TokenLimit::Agent { layer, per_min });
        }
        limits.extend(self.shared.tokens_per_min(spender).into_iter().map(TokenLimit::Shared));
        if limits.is_empty() {
            return Ok(spender.holder.is_some() && self.has_a_team_that_limits_holders_tokens());
        }

        let mut overruns = Vec::new();
        for limit in limits {
            let recent = state.get(&limit.key(&caller.agent)).unwrap_or_default();
            let retry_at = recent.has_room_at(tokens, limit.per_min(), now);
            if retry_at != Some(now) {
                overruns.push(TokenOverrun { limit, tokens, retry_at });
            }
        }
        // The caller is told of the longest wait, and a call that can never fit has the longest of all.
        let wait = |overrun: &TokenOverrun| (overrun.retry_at.is_none(), overrun.retry_at);
        match overruns.into_iter().max_by_key(wait) {
            Some(overrun) => Err(Denial::Tokens(Box::new(overrun))),
            None => Ok(true),
        }
    }

    /// Such a limit counts all of a person's calls, also those through other teams' agents.
    fn has_a_team_that_limits_holders_tokens(&self) -> bool {
        self.shared.teams.values().any(|team| team.per_holder.tokens_per_min.is_some())
    }
}

fn estimated_tokens(estimate: &Estimate) -> u64 {
    estimate.input_tokens.saturating_add(estimate.output_tokens)
}

/// The tokens of the last minute, with one entry for each second that had any, the oldest first.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct RecentTokens(Vec<TokensInSecond>);

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct TokensInSecond {
    /// All of the second's tokens count for a minute from its latest call.
    latest: Timestamp,
    tokens: u64,
}

impl TokensInSecond {
    /// A clock that steps far back forgets the entry, instead of blocking until it catches up.
    fn counts_at(&self, now: Timestamp) -> bool {
        (self.latest.micros() - now.micros()).abs() < MINUTE_MICROS
    }
}

impl Row for RecentTokens {
    const TABLE: u8 = b'*';
}

impl RecentTokens {
    fn agent_key(agent: &AgentName) -> Key<Self> {
        Key::all().text("agent").text(agent)
    }

    /// The earliest time from `now` on at which so many more tokens fit, or `None` if they never will.
    fn has_room_at(&self, tokens: u64, per_min: u32, now: Timestamp) -> Option<Timestamp> {
        let mut room = u64::from(per_min).checked_sub(tokens)?;
        for second in self.0.iter().rev().filter(|second| second.counts_at(now)) {
            if second.tokens > room {
                return Some(second.latest.plus_micros(MINUTE_MICROS));
            }
            room -= second.tokens;
        }
        Some(now)
    }

    fn position_of(&self, at: Timestamp) -> Result<usize, usize> {
        let second_of = |at: Timestamp| at.micros() / SECOND_MICROS;
        self.0.binary_search_by_key(&second_of(at), |second| second_of(second.latest))
    }

    fn add(&mut self, tokens: u64, now: Timestamp) {
        self.0.retain(|second| second.counts_at(now));
        match self.position_of(now) {
            Ok(index) => {
                let second = &mut self.0[index];
                second.latest = second.latest.max(now);
                second.tokens = second.tokens.saturating_add(tokens);
            }
            Err(index) => self.0.insert(index, TokensInSecond { latest: now, tokens }),
        }
    }

    fn give_back(&mut self, tokens: u64, added_at: Timestamp) {
        if let Ok(index) = self.position_of(added_at) {
            self.0[index].tokens = self.0[index].tokens.saturating_sub(tokens);
        }
    }
}

/// Counts an allowed call's estimate, if its verdict says so.
pub(crate) fn reserve_tokens(state: &mut impl Rows, decided: &CallDecided, now: Timestamp) {
    if decided.verdict.counts_tokens
        && let Some(caller) = &decided.caller
        && let Some(estimate) = &decided.verdict.estimate
    {
        let add = |recent: &mut RecentTokens| recent.add(estimated_tokens(estimate), now);
        change_recent_tokens(state, &caller.agent, caller.spender(), add);
    }
}

/// Corrects a call's estimate by what its reply has counted.
pub(crate) fn settle_tokens(state: &mut impl Rows, settled: &CallSettled, now: Timestamp) {
    let CallSettled { reservation, reply, .. } = settled;
    if !reservation.counts_tokens {
        return;
    }
    let reserved = estimated_tokens(&reservation.estimate);
    let counted = reply.usage.map(|usage| usage.all_input().saturating_add(usage.output));
    let used = match counted {
        _ if settled.basis == CostBasis::Released => 0,
        Some(counted) if !reply.usage_is_partial => counted,
        _ => reserved.max(counted.unwrap_or(0)),
    };
    change_recent_tokens(state, &reservation.owner.agent, reservation.spender(), |recent| {
        if used > reserved {
            // The excess counts from now, or that of a call which took over a minute would never count.
            recent.add(used - reserved, now);
        } else {
            recent.give_back(reserved - used, reservation.at);
        }
    });
}

fn change_recent_tokens(
    state: &mut impl Rows,
    agent: &AgentName,
    spender: Spender<'_>,
    change: impl Fn(&mut RecentTokens),
) {
    state.upsert(RecentTokens::agent_key(agent), RecentTokens::default, &change);
    for pool in spender.pools() {
        state.upsert(pool.key(), RecentTokens::default, &change);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millis: i64) -> Timestamp {
        Timestamp::from_micros(1_800_000_000 * SECOND_MICROS + millis * 1000)
    }

    #[test]
    fn a_call_fits_once_enough_earlier_tokens_are_a_minute_old() {
        let mut recent = RecentTokens::default();
        for (tokens, millis) in [(100, 200), (300, 900), (500, 20_000)] {
            recent.add(tokens, at(millis));
        }
        let room_for = |tokens, millis| recent.has_room_at(tokens, 1000, at(millis));
        assert_eq!(room_for(100, 30_000), Some(at(30_000)));
        assert_eq!(room_for(101, 30_000), Some(at(60_900)));
        assert_eq!(room_for(500, 60_900), Some(at(60_900)));
        assert_eq!(room_for(1000, 30_000), Some(at(80_000)));
        assert_eq!(room_for(1001, 90_000), None);
        assert_eq!(room_for(1000, -600_000), Some(at(-600_000)), "the clock has stepped back");
    }

    #[test]
    fn a_slow_call_gives_back_nothing_of_the_calls_that_followed_it() {
        let mut recent = RecentTokens::default();
        recent.add(1000, at(0));
        recent.add(1000, at(60_000));
        recent.give_back(900, at(0));
        assert_eq!(recent.has_room_at(1, 1000, at(61_000)), Some(at(120_000)));
        recent.give_back(900, at(60_000));
        assert_eq!(recent.has_room_at(900, 1000, at(61_000)), Some(at(61_000)));
    }
}
