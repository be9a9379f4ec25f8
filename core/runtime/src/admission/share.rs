//! A party's account of what it holds, and its turns at work that takes a thread.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use talon_domain::ids::{AgentName, CredentialId};
use talon_engine::SubmitError;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::Semaphore;

use super::descriptors::Descriptors;
use super::pool::{Holding, Pool, Resource};
use super::turns::{Lanes, Work, WorkTurn};
use crate::error::Fault;
use crate::support::{blocking, locked};

/// Inspecting more than this would hold up the other requests of its thread.
pub(crate) const INLINE_BODY_BYTES_MAX: usize = 64 * 1024;
/// A party that keeps being refused is reported this often.
const WARN_EVERY: Duration = Duration::from_secs(60);

/// Those who have one share between them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Party {
    /// The holder of the admin key, who has a reserve besides.
    Operator,
    /// An agent, with all its keys, sandboxes and runs.
    Agent(AgentName),
    /// An approver, or the holder of a read-only key.
    Holder(CredentialId),
    /// All the sandboxes that the gateway vouches for and no agent is bound to.
    UnboundSandboxes,
    /// OpenShell's gateway, when it asks the interceptor.
    Gateway,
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
            Self::Gateway => f.write_str("OpenShell's gateway"),
            Self::Strangers => f.write_str("a caller with no key"),
        }
    }
}

/// A party's share of something is used up, or did not come free in time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error(
    "Talon has no room for more of this caller's work now; let some of it finish, and try again"
)]
pub struct Overloaded;

impl From<Overloaded> for Fault {
    fn from(_: Overloaded) -> Self {
        SubmitError::Overloaded.into()
    }
}

pub(super) type PoolLabel = [(&'static str, &'static str); 1];

/// All that callers share.
pub(super) struct Commons {
    pub(super) pools: [Pool; Resource::ALL.len()],
    lanes: [Lanes; Work::ALL.len()],
    pub(super) refusals: Family<PoolLabel, Counter>,
}

impl Commons {
    pub(super) fn new(descriptors: Descriptors) -> Self {
        Self {
            pools: Resource::ALL.map(|resource| Pool::new(resource.capacity(descriptors))),
            lanes: Work::ALL.map(Lanes::new),
            refusals: Family::default(),
        }
    }
}

/// What one party holds.
struct Account {
    party: Party,
    commons: Arc<Commons>,
    holdings: [Holding; Resource::ALL.len()],
    lanes: [Arc<Semaphore>; Work::ALL.len()],
    warned_at: Mutex<Option<Instant>>,
}

/// One party's way to all that callers share. Its clones count against the same account.
#[derive(Clone)]
pub struct Share(Arc<Account>);

impl Share {
    pub(super) fn new(party: Party, commons: &Arc<Commons>) -> Self {
        let is_operator = party == Party::Operator;
        Self(Arc::new(Account {
            party,
            commons: commons.clone(),
            holdings: Resource::ALL.map(|_| Holding::new(is_operator)),
            lanes: commons.lanes.each_ref().map(Lanes::for_one_party),
            warned_at: Mutex::default(),
        }))
    }

    /// Whose share this is.
    pub fn party(&self) -> &Party {
        &self.0.party
    }

    pub(super) fn has_clones(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(super) fn pool(&self, resource: Resource) -> &Pool {
        &self.0.commons.pools[resource as usize]
    }

    pub(super) fn holding(&self, resource: Resource) -> &Holding {
        &self.0.holdings[resource as usize]
    }

    /// A refusal for want of room has no record, so the metrics and the server's messages tell of it.
    pub(super) fn refuse(&self, pool: &'static str) -> Overloaded {
        self.0.commons.refusals.get_or_create(&[("pool", pool)]).inc();
        let mut warned_at = locked(&self.0.warned_at);
        if warned_at.is_none_or(|at| at.elapsed() >= WARN_EVERY) {
            *warned_at = Some(Instant::now());
            tracing::warn!("{} has used up its share of {pool}, and is refused more", self.party());
        }
        Overloaded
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

    pub(crate) async fn turn(&self, work: Work) -> Result<WorkTurn, Overloaded> {
        let Account { party, commons, lanes, .. } = &*self.0;
        let own = lanes[work as usize].clone();
        let turn = commons.lanes[work as usize].wait(own, *party == Party::Operator).await;
        turn.ok_or_else(|| self.refuse(work.name()))
    }
}
