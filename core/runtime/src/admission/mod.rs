//! Admission: who a request is for, and how much they may hold of what all callers share.
//!
//! Every surface gets a [`Share`] as soon as it knows its caller, and takes from it before it reads a
//! body, seals a file or keeps a reply. Admission only saves work and keeps callers apart. It never
//! allows anything: the writer still decides.

mod descriptors;
mod lease;
mod pool;
mod refusals;
#[cfg(test)]
mod tests;
mod turns;

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

pub use descriptors::Descriptors;
pub use lease::Lease;
pub use pool::Resource;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
pub(crate) use refusals::{Refused, Unrecorded};
use talon_domain::{AgentName, Command, CredentialId};
use talon_engine::{Committed, SubmitError};
use tokio::runtime::{Handle, RuntimeFlavor};
pub use turns::Work;

use self::pool::{Holding, Pool};
use self::turns::{Lanes, WorkPermit};
use crate::{Fault, Principal, Talon, Undecided, blocking, locked};

/// Past this, the accounts that hold nothing are dropped.
const IDLE_ACCOUNTS_MAX: usize = 4096;
/// Inspecting more than this would hold up the other requests of its thread.
pub(crate) const INLINE_BODY_BYTES_MAX: usize = 64 * 1024;
/// For each party.
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Those who have one share between them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Party {
    /// The holder of the admin key, who has a reserve besides.
    Operator,
    /// With all its keys, sandboxes and runs.
    Agent(AgentName),
    /// An approver, or the holder of a read-only key.
    Holder(CredentialId),
    /// All the sandboxes that the gateway vouches for and no agent is bound to.
    UnboundSandboxes,
    /// All who have not said who they are.
    Strangers,
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Operator => f.write_str("the admin key"),
            Self::Agent(name) => write!(f, "agent {name}"),
            Self::Holder(id) => write!(f, "credential {id}"),
            Self::UnboundSandboxes => f.write_str("a sandbox with no agent"),
            Self::Strangers => f.write_str("a caller with no key"),
        }
    }
}

impl From<&Principal> for Party {
    fn from(principal: &Principal) -> Self {
        match principal {
            Principal::Admin => Self::Operator,
            Principal::Agent(acting) => Self::Agent(acting.owner.agent.clone()),
            Principal::Holder(credential) => Self::Holder(credential.id),
        }
    }
}

/// A party's share of something is used up, or did not come free in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error(
    "Talon has no room for more of this caller's work now; let some of it finish, and try again"
)]
pub struct Overloaded;

impl From<Overloaded> for Undecided {
    fn from(_: Overloaded) -> Self {
        Self::Overloaded
    }
}

impl From<Overloaded> for Fault {
    fn from(_: Overloaded) -> Self {
        SubmitError::Overloaded.into()
    }
}

type PoolLabel = [(&'static str, &'static str); 1];

/// All that callers share.
struct Commons {
    pools: [Pool; Resource::ALL.len()],
    lanes: [Lanes; Work::ALL.len()],
    refusals: Family<PoolLabel, Counter>,
}

/// What one party holds.
struct Account {
    party: Party,
    commons: Arc<Commons>,
    holdings: [Holding; Resource::ALL.len()],
    lanes: [Arc<tokio::sync::Semaphore>; Work::ALL.len()],
    warned_at: Mutex<Option<Instant>>,
}

impl Account {
    /// A refusal for want of room has no record, so the metrics and the server's messages tell of it.
    fn refuse(&self, pool: &'static str) -> Overloaded {
        self.commons.refusals.get_or_create(&[("pool", pool)]).inc();
        let mut warned_at = locked(&self.warned_at);
        if warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            *warned_at = Some(Instant::now());
            tracing::warn!("{} has used up its share of {pool}, and is refused more", self.party);
        }
        Overloaded
    }
}

pub(crate) struct Admission {
    commons: Arc<Commons>,
    accounts: Mutex<Accounts>,
    pub(crate) unrecorded: Unrecorded,
}

struct Accounts {
    by_party: foldhash::HashMap<Party, Share>,
    prune_at: usize,
}

impl Admission {
    pub(crate) fn new(descriptors: Descriptors) -> Self {
        let commons = Commons {
            pools: Resource::ALL.map(|resource| Pool::new(resource.capacity(descriptors))),
            lanes: Work::ALL.map(Lanes::new),
            refusals: Family::default(),
        };
        let accounts = Accounts { by_party: Default::default(), prune_at: IDLE_ACCOUNTS_MAX };
        Self {
            commons: commons.into(),
            accounts: accounts.into(),
            unrecorded: Unrecorded::default(),
        }
    }

    fn share_of(&self, party: Party) -> Share {
        let mut accounts = locked(&self.accounts);
        if let Some(share) = accounts.by_party.get(&party) {
            return share.clone();
        }
        if accounts.by_party.len() >= accounts.prune_at {
            accounts.by_party.retain(|_, share| Arc::strong_count(&share.0) > 1);
            accounts.prune_at = accounts.by_party.len() + IDLE_ACCOUNTS_MAX;
        }
        let is_operator = party == Party::Operator;
        let share = Share(Arc::new(Account {
            party: party.clone(),
            commons: self.commons.clone(),
            holdings: Resource::ALL.map(|_| Holding::new(is_operator)),
            lanes: self.commons.lanes.each_ref().map(Lanes::for_one_party),
            warned_at: Mutex::default(),
        }));
        accounts.by_party.insert(party, share.clone());
        share
    }
}

impl Talon {
    pub fn share_of(&self, party: Party) -> Share {
        self.admission.share_of(party)
    }

    pub(crate) fn share_of_agent(&self, agent: &AgentName) -> Share {
        self.share_of(Party::Agent(agent.clone()))
    }

    /// Submits a command. New work takes a place in the party's share of the writer's queue.
    pub(crate) async fn submit_for(
        &self,
        share: &Share,
        command: Command,
    ) -> Result<Committed, SubmitError> {
        let places = usize::from(command.is_new_work());
        let place = share.take(Resource::Decisions, places).or(Err(SubmitError::Overloaded))?;
        self.engine.submit_holding(command, place).await
    }

    /// Adds how full each pool is, and how often it has refused.
    pub fn register_admission(&self, registry: &mut Registry) {
        let commons = &self.admission.commons;
        let used = Family::<PoolLabel, Gauge<f64, std::sync::atomic::AtomicU64>>::default();
        for (resource, pool) in Resource::ALL.iter().zip(&commons.pools) {
            used.get_or_create(&[("pool", resource.name())]).set(pool.used_ratio());
        }
        registry.register("pool_used_ratio", "How much of a shared pool is held", used);
        let help = "Requests that found their caller's share of a pool used up";
        registry.register("pool_refusals", help, commons.refusals.clone());
    }
}

/// One party's way to all that callers share.
#[derive(Clone)]
pub struct Share(Arc<Account>);

impl Share {
    pub fn party(&self) -> &Party {
        &self.0.party
    }

    /// Refuses at once if the party has no room for so much.
    pub fn take(&self, resource: Resource, amount: usize) -> Result<Lease, Overloaded> {
        let mut lease = self.empty_lease(resource);
        lease.grow_to(amount)?;
        Ok(lease)
    }

    /// A lease on nothing yet.
    pub fn empty_lease(&self, resource: Resource) -> Lease {
        Lease::empty(self.clone(), resource)
    }

    /// Runs `job` on a thread of its own, when it is the party's turn.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        work: Work,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Overloaded> {
        let turn = self.turn(work).await?;
        // The turn goes with the job, which runs to its end even if this future is dropped.
        let done = blocking(move || {
            let _turn = turn;
            job()
        });
        Ok(done.await)
    }

    /// Inspects a body of this size: here if it is small, and otherwise in the party's turn.
    pub(crate) async fn inspect<T: Send + 'static>(
        &self,
        bytes: usize,
        job: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Overloaded> {
        if bytes <= INLINE_BODY_BYTES_MAX {
            return Ok(job());
        }
        // Boxed, so that every small request does not carry room for this.
        Box::pin(self.in_turn(Work::Inspection, Box::new(job))).await
    }

    /// The same for a job that borrows from its caller. The thread's other tasks move instead of the job.
    pub(crate) async fn inspect_in_place<T>(
        &self,
        bytes: usize,
        job: impl FnOnce() -> T,
    ) -> Result<T, Overloaded> {
        if bytes <= INLINE_BODY_BYTES_MAX {
            return Ok(job());
        }
        let _turn = Box::pin(self.turn(Work::Inspection)).await?;
        match Handle::current().runtime_flavor() {
            RuntimeFlavor::CurrentThread => Ok(job()),
            _ => Ok(tokio::task::block_in_place(job)),
        }
    }

    pub(crate) async fn turn(&self, work: Work) -> Result<WorkPermit, Overloaded> {
        let Account { party, commons, lanes, .. } = &*self.0;
        let own = lanes[work as usize].clone();
        let turn = commons.lanes[work as usize].wait(own, *party == Party::Operator).await;
        turn.ok_or_else(|| self.0.refuse(work.name()))
    }
}
