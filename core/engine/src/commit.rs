//! The middle stage: makes a sealed batch durable, and only then lets anyone see it.
//!
//! It needs nothing of the writer's, so peeks are answered meanwhile. Batches must pass through
//! here one at a time, in the order in which they were sealed.

use std::sync::Arc;
use std::time::{Duration, Instant};

use talon_domain::event::{Entry, Event};
use talon_domain::ids::Seq;
use talon_domain::policy::Generation;
use talon_log::{Head, StagedRecords};
use tokio::sync::{broadcast, watch};

use crate::EngineError;
use crate::jobs::{Batch, HeldAnswer};
use crate::projector::{Projection, ProjectorHandle};

/// A listener that falls further behind is told so, and reads the state instead.
const CHANGES_BUFFERED_MAX: usize = 1024;

/// Everyone but its own callers who learns of a durable batch.
pub(crate) struct Audience {
    pub(crate) durable: watch::Sender<Head>,
    pub(crate) in_force: watch::Sender<Option<Arc<Generation>>>,
    pub(crate) changes: broadcast::Sender<Arc<Entry>>,
    pub(crate) projector: ProjectorHandle,
}

impl Audience {
    pub(crate) fn new(
        durable: Head,
        in_force: Option<Arc<Generation>>,
        projector: ProjectorHandle,
    ) -> Self {
        Self {
            durable: watch::Sender::new(durable),
            in_force: watch::Sender::new(in_force),
            changes: broadcast::Sender::new(CHANGES_BUFFERED_MAX),
            projector,
        }
    }

    pub(crate) fn durable_seq(&self) -> Seq {
        self.durable.borrow().seq()
    }
}

/// A batch that takes no more jobs.
pub(crate) struct SealedBatch {
    pub(crate) audience: Arc<Audience>,
    pub(crate) records: StagedRecords,
    pub(crate) batch: Batch,
    /// The generation in force after the batch's last record.
    pub(crate) generation: Option<Arc<Generation>>,
    /// It is `None` while too little has gathered to be worth waking the projector.
    pub(crate) projection: Option<Projection>,
}

/// How one commit went.
#[derive(Clone, Copy)]
pub(crate) struct CommitReport {
    pub(crate) commands: usize,
    pub(crate) records: usize,
    /// How long it took to write and sync the records.
    pub(crate) took: Duration,
}

impl SealedBatch {
    /// Stores the records, and then publishes them. After an error no one is answered.
    pub(crate) fn commit(self) -> Result<CommitReport, EngineError> {
        let Self { audience, records, batch, generation, projection } = self;
        let began = Instant::now();
        let head = records.commit()?;
        let report = CommitReport {
            commands: batch.answers.len(),
            records: batch.entries.len(),
            took: began.elapsed(),
        };

        // The generation comes first, since a peek may see the batch as soon as the head has moved.
        if batch.entries.iter().any(|entry| activates_a_generation(&entry.event)) {
            audience.in_force.send_replace(generation);
        }
        if head.seq() > audience.durable_seq() {
            audience.durable.send_replace(head);
        }
        announce_and_answer(batch, &audience);
        if let Some(projection) = projection {
            audience.projector.send(projection)?;
        }
        Ok(report)
    }
}

fn activates_a_generation(event: &Event) -> bool {
    matches!(event, Event::GenerationActivated { .. })
}

fn announce_and_answer(batch: Batch, audience: &Audience) {
    for entry in batch.entries {
        if !matches!(entry.event, Event::CallDecided(_) | Event::CallSettled(_)) {
            // This fails only if no one is listening.
            audience.changes.send(entry).ok();
        }
    }
    // Refusals have waited too, since they may rest on an event of this batch.
    for HeldAnswer { caller, answer } in batch.answers {
        // A caller that has gone needs no answer, and its events stand.
        caller.send(answer).ok();
    }
    for answer_peek in batch.peeks {
        answer_peek();
    }
}
