//! Keeps a run's row in the state, the row by which the timer finds it, and the count of open runs.

use serde::{Deserialize, Serialize};

use super::Run;
use crate::event::Entry;
use crate::ids::{AgentName, RunId};
use crate::state::{Key, Row, Rows};
use crate::time::Timestamp;

/// A run's deadline or, once it has ended, the end of its retention.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunDue {
    pub at: Timestamp,
    pub run: RunId,
    is_open: bool,
}

impl Row for RunDue {
    const TABLE: u8 = b'D';
}

impl RunDue {
    /// The prefix of the rows of the open runs, or of the ended ones. They sort by time.
    pub fn of(open: bool) -> Key<Self> {
        Key::all().bytes([open.into()])
    }

    fn key(self) -> Key<Self> {
        Self::of(self.is_open).time(self.at).bytes(self.run)
    }
}

/// How many of one agent's runs have not ended.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct OpenRuns(pub(super) u32);

impl Row for OpenRuns {
    const TABLE: u8 = b'N';
}

impl OpenRuns {
    pub(super) fn key(agent: &AgentName) -> Key<Self> {
        Key::all().text(agent)
    }
}

impl Run {
    fn due(&self) -> Option<RunDue> {
        let is_open = !self.status.is_final();
        let at = if is_open { self.task.deadline } else { self.erase_at? };
        Some(RunDue { at, run: self.task.id, is_open })
    }
}

pub(crate) fn apply_to_run(state: &mut impl Rows, id: RunId, entry: &Entry) {
    let before = state.get(&Run::key(id));
    let due_before = before.as_ref().and_then(Run::due);
    let Some(run) = Run::fold(before, entry) else { return };
    let due_after = run.due();
    if due_before != due_after {
        if let Some(due) = due_before {
            state.remove(due.key());
        }
        if let Some(due) = due_after {
            state.put(due.key(), due);
        }
        let was_open = due_before.is_some_and(|due| due.is_open);
        let is_open = !run.status.is_final();
        state.upsert(OpenRuns::key(&run.task.owner.agent), OpenRuns::default, |OpenRuns(count)| {
            *count = *count + u32::from(is_open) - u32::from(was_open);
        });
    }
    state.put(Run::key(id), run);
}
