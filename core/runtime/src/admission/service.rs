//! Keeps one account for each party that holds anything.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use talon_domain::ids::AgentName;

use super::descriptors::Descriptors;
use super::pool::Resource;
use super::share::{Commons, Party, PoolLabel, Share};
use crate::support::locked;

/// Past this, the accounts that hold nothing are dropped.
pub(super) const IDLE_ACCOUNTS_MAX: usize = 4096;

/// The service that hands out shares of this process's memory, connections and threads.
pub struct Admission {
    commons: Arc<Commons>,
    accounts: Mutex<Accounts>,
}

struct Accounts {
    by_party: foldhash::HashMap<Party, Share>,
    prune_at: usize,
}

impl Admission {
    pub(crate) fn new(descriptors: Descriptors) -> Self {
        let accounts = Accounts { by_party: Default::default(), prune_at: IDLE_ACCOUNTS_MAX };
        Self { commons: Arc::new(Commons::new(descriptors)), accounts: Mutex::new(accounts) }
    }

    /// A party's share. All that are given for one party count against the same account.
    pub fn share_of(&self, party: Party) -> Share {
        let mut accounts = locked(&self.accounts);
        if let Some(share) = accounts.by_party.get(&party) {
            return share.clone();
        }
        if accounts.by_party.len() >= accounts.prune_at {
            accounts.by_party.retain(|_, share| share.has_clones());
            accounts.prune_at = accounts.by_party.len() + IDLE_ACCOUNTS_MAX;
        }
        let share = Share::new(party.clone(), &self.commons);
        accounts.by_party.insert(party, share.clone());
        share
    }

    #[cfg(test)]
    pub(super) fn accounts(&self) -> usize {
        locked(&self.accounts).by_party.len()
    }

    pub(crate) fn share_of_agent(&self, agent: &AgentName) -> Share {
        self.share_of(Party::Agent(agent.clone()))
    }

    /// Adds how full each pool is, and how often it has refused.
    pub(crate) fn register_metrics(&self, registry: &mut Registry) {
        let used = Family::<PoolLabel, Gauge<f64, AtomicU64>>::default();
        for (resource, pool) in Resource::ALL.iter().zip(&self.commons.pools) {
            used.get_or_create(&[("pool", resource.name())]).set(pool.used_ratio());
        }
        registry.register("pool_used_ratio", "How much of a shared pool is held", used);
        let help = "Requests that found their caller's share of a pool used up";
        registry.register("pool_refusals", help, self.commons.refusals.clone());
    }
}
