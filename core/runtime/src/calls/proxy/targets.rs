//! Puts the targets of a model's name in the order in which one call tries them.
//!
//! What it remembers is this node's alone, and is lost at a restart. It only orders targets: every try
//! is still decided by the writer.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use talon_domain::ids::{AgentName, ModelName, ProviderName, Token};
use talon_domain::policy::{Policy, Target};

use crate::support::locked;

const SESSIONS_MAX: usize = 65_536;
/// A provider may ask for a wait of hours when a quota is spent, which the operator may raise sooner.
const ASKED_REST_MAX: Duration = Duration::from_secs(300);

/// Stands for one session's calls to one name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SessionKey(blake3::Hash);

impl SessionKey {
    pub(super) fn new(agent: &AgentName, session: &Token, name: &ModelName) -> Self {
        // No name holds a space.
        Self(blake3::hash(format!("{agent} {session} {name}").as_bytes()))
    }

    /// The target's place in this session's order, where the lowest comes first. Each target is the first
    /// for its share of all sessions, on every node, and adding one moves only the sessions that it takes.
    fn rank_of(self, target: &Target) -> f64 {
        let Target { provider, model, weight } = target;
        let hash = blake3::keyed_hash(self.0.as_bytes(), format!("{provider} {model}").as_bytes());
        let drawn = u32::from_le_bytes(std::array::from_fn(|index| hash.as_bytes()[index]));
        let uniform = (f64::from(drawn) + 0.5) / (f64::from(u32::MAX) + 1.0);
        -uniform.ln() / f64::from(*weight)
    }
}

/// A model at a provider, whichever names lead to it.
type TargetId = (ProviderName, ModelName);

fn id_of(target: &Target) -> TargetId {
    (target.provider.clone(), target.model.clone())
}

/// What puts one target before another, most important first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    is_resting: bool,
    is_outside_preferred_region: bool,
    is_on_standby: bool,
}

pub(in crate::calls) struct TargetOrder {
    resting_until: Mutex<BTreeMap<TargetId, Instant>>,
    /// The target that has last served each session, and so has its prompt in its cache.
    last_served: Cache<SessionKey, TargetId>,
    /// How many calls each target is owed under each name, of those that are in no session.
    credits: Mutex<BTreeMap<(ModelName, TargetId), i64>>,
}

impl Default for TargetOrder {
    fn default() -> Self {
        Self {
            resting_until: Mutex::default(),
            last_served: Cache::new(SESSIONS_MAX),
            credits: Mutex::default(),
        }
    }
}

impl TargetOrder {
    /// A resting target stays in the order, behind all others.
    pub(super) fn sort(
        &self,
        policy: &Policy,
        name: &ModelName,
        session: Option<SessionKey>,
        targets: &mut [Target],
        now: Instant,
    ) {
        let resting_until = locked(&self.resting_until);
        let standing_of = |target: &Target| {
            let is_in_the_eu = || {
                policy
                    .providers
                    .get(&target.provider)
                    .is_some_and(|provider| provider.is_in_the_eu())
            };
            Standing {
                is_resting: resting_until.get(&id_of(target)).is_some_and(|until| now < *until),
                is_outside_preferred_region: policy.organization.prefers_eu && !is_in_the_eu(),
                is_on_standby: target.weight == 0,
            }
        };
        if let Some(session) = session {
            let last_served = self.last_served.get(&session);
            targets.sort_by(|left, right| session.rank_of(left).total_cmp(&session.rank_of(right)));
            targets.sort_by_cached_key(|target| {
                (standing_of(target), Some(id_of(target)) != last_served)
            });
            return;
        }
        targets.sort_by_cached_key(standing_of);
        let Some(best) = targets.first().map(standing_of) else { return };
        let equals = targets.partition_point(|target| standing_of(target) == best);
        self.take_turns(name, &mut targets[..equals]);
    }

    /// Moves the target that is owed most to the front. Over any run of calls, each gets its share.
    fn take_turns(&self, name: &ModelName, targets: &mut [Target]) {
        let mut credits = locked(&self.credits);
        let mut most_owed = (i64::MIN, 0);
        for (index, target) in targets.iter().enumerate() {
            let credit = credits.entry((name.clone(), id_of(target))).or_default();
            *credit += i64::from(target.weight);
            if *credit > most_owed.0 {
                most_owed = (*credit, index);
            }
        }
        let (_, chosen) = most_owed;
        let all_weights: i64 = targets.iter().map(|target| i64::from(target.weight)).sum();
        *credits.entry((name.clone(), id_of(&targets[chosen]))).or_default() -= all_weights;
        targets[..=chosen].rotate_right(1);
    }

    pub(super) fn note_success(&self, target: &Target, session: Option<SessionKey>) {
        locked(&self.resting_until).remove(&id_of(target));
        if let Some(session) = session {
            self.last_served.insert(session, id_of(target));
        }
    }

    /// Rests a target for the name's own time, or for as long as its provider has asked if that is longer.
    pub(super) fn note_failure(
        &self,
        target: &Target,
        rest: Duration,
        asked: Option<Duration>,
        now: Instant,
    ) {
        let rest = rest.max(asked.unwrap_or_default().min(ASKED_REST_MAX));
        locked(&self.resting_until).insert(id_of(target), now + rest);
    }
}
