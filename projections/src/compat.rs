//! Released functions that have been replaced.

use talon_domain::{AgentName, Timestamp};
use talon_engine::{EngineError, Reader};

use crate::trend::{self, Step, Window};

/// The sum over the agents with these names, in whichever tenants they have been.
#[deprecated(note = "use `trend::of_owners`, which keeps one tenant's history from another")]
pub fn trend_by_name<'a>(
    reader: &Reader,
    agents: impl IntoIterator<Item = &'a AgentName>,
    when: (Window, Timestamp),
) -> Result<Vec<Step>, EngineError> {
    trend::sum(reader, agents.into_iter().map(|agent| (agent, None)), when)
}
