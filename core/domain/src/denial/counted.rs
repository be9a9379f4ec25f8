//! The refusals that an agent can repeat without end, because they cost it nothing: those for being
//! disabled or over its rate limit. An agent's first ones get a record each, and the rest are
//! counted.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Denial;
use crate::call::{CallDecided, InSession};
use crate::choices::choices;
use crate::encoding::is_default;
use crate::ids::{Owner, Token};
use crate::time::Timestamp;

choices! {
    /// The reason for a refusal that may be counted instead of recorded.
    CountedReason {
        #[default]
        AgentDisabled = "agent_disabled",
        RateLimited = "rate_limited",
    }
}

impl CountedReason {
    /// The reason with this code, or `None` for a refusal that is never counted.
    pub fn of_code(code: &str) -> Option<Self> {
        match code {
            "agent_disabled" => Some(Self::AgentDisabled),
            "rate_limited" => Some(Self::RateLimited),
            _ => None,
        }
    }
}

/// How many of an agent's requests were refused, by reason.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RefusalCounts {
    /// The refused model calls.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: BTreeMap<CountedReason, u64>,
    /// The refused requests for an operation or a run.
    #[serde(skip_serializing_if = "is_default")]
    pub actions: BTreeMap<CountedReason, u64>,
}

impl RefusalCounts {
    /// The number of refused model calls, whatever their reason.
    pub fn total_calls(&self) -> u64 {
        self.calls.values().sum()
    }

    /// Adds other counts to these.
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

/// The one record of many refusals, from `since` to the time of the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CountedRefusals {
    pub owner: Owner,
    /// The record's place in a session, with that session's asserted id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<(InSession, Token)>,
    pub since: Timestamp,
    pub counts: RefusalCounts,
}

impl CallDecided {
    /// The denial, if it is one of those that are counted. A retry or a fallback never is: there
    /// are only a few of them for each call that was allowed.
    pub(crate) fn countable_denial(&self) -> Option<&Denial> {
        let denial = self.verdict.denials.first()?;
        let is_countable =
            self.call.later().is_none() && CountedReason::of_code(denial.code()).is_some();
        is_countable.then_some(denial)
    }
}
