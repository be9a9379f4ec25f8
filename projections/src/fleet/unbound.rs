//! Keeps the sandboxes that have lately been refused because they are bound to no agent.

use serde::{Deserialize, Serialize};
use talon_domain::event::Entry;
use talon_domain::ids::{RuntimeRef, Subject};
use talon_domain::policy::Generation;
use talon_domain::state::{Binding, Key, Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, RowCache, State};

use super::fold::Fleet;
use super::troubles::DAY_MICROS;

/// The sandbox that has been quiet for longest is dropped first.
const SANDBOXES_MAX: usize = 100;

/// A sandbox that has called, and is bound to no agent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UnboundSandbox {
    pub id: RuntimeRef,
    /// How many of its calls have a record of their refusal.
    pub refusals: u64,
    pub last_at: Timestamp,
}

/// The one that called last comes last.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct UnboundSandboxes(Vec<UnboundSandbox>);

impl Row for UnboundSandboxes {
    const TABLE: u8 = b'U';
}

/// The entry must refuse a sandbox for having no binding.
pub(super) fn note_refusal(rows: &mut RowCache, entry: &Entry) {
    let Some(id) = entry.event.about().sandbox else { return };
    rows.upsert(Key::all(), UnboundSandboxes::default, |UnboundSandboxes(sandboxes)| {
        let known = sandboxes.iter().position(|sandbox| sandbox.id == *id);
        let earlier_refusals = known.map_or(0, |index| sandboxes.remove(index).refusals);
        if sandboxes.len() == SANDBOXES_MAX {
            sandboxes.remove(0);
        }
        let refusals = earlier_refusals + 1;
        sandboxes.push(UnboundSandbox { id: id.clone(), refusals, last_at: entry.time });
    });
}

impl Fleet {
    /// The sandboxes that were refused in the last 24 hours and still have no binding, the latest first.
    /// They belong to no tenant.
    pub fn unbound_sandboxes(
        reader: &Reader,
        generation: &Generation,
        now: Timestamp,
    ) -> Result<Vec<UnboundSandbox>, EngineError> {
        let UnboundSandboxes(refused) = reader.fold::<Self>().get(&Key::all())?.unwrap_or_default();
        let mut unbound = Vec::new();
        for sandbox in refused.into_iter().rev() {
            let subject = Subject::of_sandbox(&sandbox.id);
            let binding = reader.fold::<State>().get(&Binding::key(&subject))?;
            let is_bound = generation.bound_in_file(&subject).is_some()
                || binding
                    .is_some_and(|binding| generation.agent_of_owner(&binding.owner).is_some());
            if !is_bound && sandbox.last_at.plus_micros(DAY_MICROS) > now {
                unbound.push(sandbox);
            }
        }
        Ok(unbound)
    }
}
