//! The two things that the runtime asks of a cluster.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;
use talon_log::{LogError, Replication};

/// Decides which node runs the timers, webhooks and runs.
///
/// Two nodes may both believe that they lead for a moment. That repeats nothing but a webhook or a run's
/// model call.
#[async_trait]
pub(crate) trait Leadership: Send + Sync {
    /// Returns once this node leads.
    async fn until_leading(&self);

    /// Returns once this node no longer knows that it leads.
    async fn until_deposed(&self);
}

/// The other nodes, and the clock that all go by. The methods that are not async may wait for a database.
#[async_trait]
pub(crate) trait Peers: Send + Sync {
    /// Whether another process can have this log open too.
    fn may_exist(&self) -> bool;

    /// Returns when it is worth looking for records that another node has appended.
    async fn may_have_appended(&self);

    /// Says that this node lives and will settle these calls itself. It returns when that is due again.
    async fn announce(&self, calls: Vec<Seq>);

    /// The calls that living nodes have announced.
    fn announced_calls(&self) -> Result<BTreeSet<Seq>, LogError>;

    /// The time by which the writer decides.
    fn log_time(&self) -> Result<Timestamp, LogError>;

    /// How the log's database is replicated, or `None` if it has none.
    fn replication(&self) -> Result<Option<Replication>, LogError>;

    fn timing(&self) -> Timing;
}

/// The waits that depend on whether there can be other nodes.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    /// A proxied call that no living node has announced by this age has lost its process. It is `None`
    /// for a sole process, which settles such calls at its start instead.
    pub(crate) abandoned_after: Option<Duration>,
    /// How long a new leader waits to hear from the others before it settles any call.
    pub(crate) first_sweep_after: Duration,
    /// The least time between two looks for deadlines.
    pub(crate) between_looks: Duration,
    /// How long the timers wait after they could not use the log.
    pub(crate) after_a_fault: Duration,
}
