//! Work that takes a thread, at which parties take turns.
//!
//! A party first waits for one of its own lanes, and then for one of the common lanes, in the order of
//! arrival. However many jobs a party has, only a few of them are therefore ahead of another party's.
//! There are more common lanes than one party has, so a lone party never makes a second one wait.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// No client of a model waits longer for a decision.
const WAIT_MAX: Duration = Duration::from_secs(30);

/// A kind of work at which parties take turns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// Inspecting a large request or reply.
    Inspection,
    /// Querying the views, or sealing a file.
    Storage,
    /// Running the model that finds names on a few kilobytes of text.
    Model,
    /// Waiting for the external scanner's answer about one piece of text.
    Scanner,
    /// Reading one PDF, in a process of its own.
    Pdf,
}

impl Work {
    pub(super) const ALL: [Self; 5] =
        [Self::Inspection, Self::Storage, Self::Model, Self::Scanner, Self::Pdf];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Inspection => "inspection",
            Self::Storage => "storage",
            Self::Model => "model",
            Self::Scanner => "scanner",
            Self::Pdf => "pdf",
        }
    }
}

pub(super) struct Lanes {
    per_party: usize,
    common: Arc<Semaphore>,
}

/// A party's turn, which lasts until this is dropped.
pub(crate) struct WorkTurn {
    _own: OwnedSemaphorePermit,
    _common: Option<OwnedSemaphorePermit>,
}

impl Lanes {
    pub(super) fn new(work: Work) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let (per_party, spare) = match work {
            // One party leaves a core for small requests, which are inspected where they arrive.
            Work::Inspection => ((cores - 1).max(1), 1),
            // Much of this time is spent waiting for the disk.
            Work::Storage => ((2 * cores).clamp(8, 64), 8),
            // The model has threads of its own, which two parties share.
            Work::Model => (1, 1),
            Work::Scanner => (8, 8),
            // Each of these processes may take a core and a gigabyte.
            Work::Pdf => ((cores / 4).clamp(1, 4), 1),
        };
        Self { per_party, common: Semaphore::new(per_party + spare).into() }
    }

    pub(super) fn for_one_party(&self) -> Arc<Semaphore> {
        Semaphore::new(self.per_party).into()
    }

    /// Gives `None` if the turn does not come in time. The operator's own lanes are a reserve, and need no
    /// common one.
    pub(super) async fn wait(&self, own: Arc<Semaphore>, is_operator: bool) -> Option<WorkTurn> {
        let turn = async {
            let own = own.acquire_owned().await.ok()?;
            if is_operator {
                return Some(WorkTurn { _own: own, _common: None });
            }
            let common = self.common.clone().acquire_owned().await.ok()?;
            Some(WorkTurn { _own: own, _common: Some(common) })
        };
        tokio::time::timeout(WAIT_MAX, turn).await.ok()?
    }
}
