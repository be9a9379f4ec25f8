//! A tool call that is held in a reply until people approve it. Its operation ends when Talon lets it
//! through, since the agent carries it out where Talon cannot see.

use crate::action::{OperationRefusal, Step, in_action_spelling, step_operation};
use crate::command::Refusal;
use crate::event::Event;
use crate::ids::{ActionName, OperationRef, ToolName};
use crate::policy::Generation;
use crate::state::Rows;
use crate::time::Timestamp;

const ACTION_NAME_BYTES_MAX: usize = 64;

/// The name under which reviewers find a held call of this tool.
pub fn held_action_name(tool: &ToolName) -> ActionName {
    let mut name = in_action_spelling(tool.as_str());
    name.truncate(ACTION_NAME_BYTES_MAX);
    name.parse().expect("a tool's name in this spelling is an action's")
}

/// Releases all the calls of one reply, or none. A reply cannot be delivered in part, so releasing only
/// some would use up their approvals for nothing.
pub(crate) fn release_calls(
    calls: &[OperationRef],
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let mut steps = Vec::new();
    for (index, reference) in calls.iter().enumerate() {
        // No row changes within a command, so the second step would not see the first.
        if calls[..index].contains(reference) {
            return Err(OperationRefusal::AlreadyReleased.into());
        }
        step_operation(*reference, Step::Release, generation, now, state, &mut steps)?;
    }
    events.append(&mut steps);
    Ok(())
}
