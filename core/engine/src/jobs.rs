//! What callers ask of the writer, and what a batch of those jobs leaves waiting for its commit.

use std::sync::Arc;

use talon_domain::command::{Command, Refusal};
use talon_domain::event::Entry;
use talon_log::SigningKey;
use tokio::sync::oneshot;

use crate::{Reader, RowCache};

/// A command's events, all on disk. It is empty if the command had nothing left to do.
pub type Committed = Vec<Arc<Entry>>;

pub(crate) type Answer = Result<Committed, Refusal>;

/// Looks at the state, and gives what will tell its caller of the result.
pub(crate) type Peek = Box<dyn FnOnce(&mut RowCache) -> PeekAnswer + Send>;
pub(crate) type PeekAnswer = Box<dyn FnOnce() + Send>;

/// One request to the writer. Dropping a job tells its caller that no answer will come.
pub(crate) enum Job {
    Decide {
        command: Command,
        caller: oneshot::Sender<Answer>,
        /// New work holds a place in the queue until it is decided. Other commands hold none.
        place: Option<Box<dyn Send>>,
    },
    Read(oneshot::Sender<Reader>),
    Peek(Peek),
    SignWith(SigningKey),
}

impl Job {
    pub(crate) fn command(&self) -> Option<&Command> {
        match self {
            Self::Decide { command, .. } => Some(command),
            Self::Read(_) | Self::Peek(_) | Self::SignWith(_) => None,
        }
    }
}

/// An answer that its caller may not have until the batch is durable.
pub(crate) struct HeldAnswer {
    pub(crate) caller: oneshot::Sender<Answer>,
    pub(crate) answer: Answer,
}

/// Everything that waits for one commit.
#[derive(Default)]
pub(crate) struct Batch {
    /// The staged entries, in the order of the log.
    pub(crate) entries: Vec<Arc<Entry>>,
    pub(crate) answers: Vec<HeldAnswer>,
    pub(crate) readers: Vec<oneshot::Sender<Reader>>,
    pub(crate) peeks: Vec<PeekAnswer>,
}

impl Batch {
    /// How many callers wait for this batch.
    pub(crate) fn callers(&self) -> usize {
        self.answers.len() + self.readers.len() + self.peeks.len()
    }
}
