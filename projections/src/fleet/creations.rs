//! Keeps the sandboxes whose creation Talon allowed for an agent, until the gateway says that they exist.
//!
//! The gateway sends that notice once, and never again. Without it a sandbox has no binding. Talon cannot
//! tell a lost notice from a creation that the gateway itself went on to refuse, so it reports both.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use talon_domain::ids::{Digest, Owner, RuntimeRef};
use talon_domain::interception::InterceptionDenial::AlreadyBound;
use talon_domain::interception::{
    GatewayAction, Interception, InterceptionStage, InterceptionVerdict,
};
use talon_domain::state::{Row, Rows};
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader, RowCache};

use super::fold::{Fleet, key_of};
use crate::views::views;

/// The gateway sends its notice before it answers its own caller.
const NOTICE_WAIT: Duration = Duration::from_secs(10);
const REPORTED_FOR: Duration = Duration::from_secs(86_400);
/// The most creations that are kept for one agent. The oldest is dropped first.
const AWAITED_MAX: usize = 256;

views! {
    /// A sandbox that claimed an agent, and that no notice of its creation has bound.
    struct MissedCreation {
        /// It is absent if the caller left the name to the gateway.
        #[optional]
        sandbox_name: Option<RuntimeRef>,
        #[optional]
        principal_id: Option<Digest>,
        allowed_at: Timestamp,
    }
}

/// One agent's creations with no notice yet, from the earliest.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
struct AwaitedCreations(Vec<MissedCreation>);

impl Row for AwaitedCreations {
    const TABLE: u8 = b'c';
}

pub(super) fn note_interception(rows: &mut RowCache, interception: &Interception, at: Timestamp) {
    let Interception { call, owner: Some(owner), verdict, .. } = interception else { return };
    if call.action != GatewayAction::CreateSandbox {
        return;
    }
    let creation = MissedCreation {
        sandbox_name: call.sandbox_name.clone(),
        principal_id: call.principal.id,
        allowed_at: at,
    };
    match (call.stage, verdict) {
        (InterceptionStage::Validate, InterceptionVerdict::Allowed) => {
            change_awaited(rows, owner, |awaited| expect(awaited, creation));
        }
        (_, InterceptionVerdict::Bound | InterceptionVerdict::Denied(AlreadyBound)) => {
            change_awaited(rows, owner, |awaited| confirm(awaited, &creation));
        }
        _ => {}
    }
}

/// An operator who binds a sandbox by hand is assumed to have dealt with the oldest missed creation.
pub(super) fn note_binding_by_command(rows: &mut RowCache, owner: &Owner, at: Timestamp) {
    let Some(AwaitedCreations(mut awaited)) = rows.get(&key_of(owner)) else { return };
    if let Some(index) = awaited.iter().position(|creation| creation.is_reported(at)) {
        awaited.remove(index);
        rows.put(key_of(owner), AwaitedCreations(awaited));
    }
}

fn change_awaited(
    rows: &mut RowCache,
    owner: &Owner,
    change: impl FnOnce(&mut Vec<MissedCreation>),
) {
    rows.upsert(key_of(owner), AwaitedCreations::default, |awaited| change(&mut awaited.0));
}

/// Another try under the same name takes the place of the earlier one.
fn expect(awaited: &mut Vec<MissedCreation>, creation: MissedCreation) {
    awaited.retain(|earlier| creation.sandbox_name.is_none() || !earlier.is_like(&creation));
    if awaited.len() == AWAITED_MAX {
        awaited.remove(0);
    }
    awaited.push(creation);
}

/// A notice always has a name. If no request had that name, it answers the principal's latest without one.
fn confirm(awaited: &mut Vec<MissedCreation>, created: &MissedCreation) {
    let unnamed = MissedCreation { sandbox_name: None, ..created.clone() };
    let latest_like = |wanted| awaited.iter().rposition(|earlier| earlier.is_like(wanted));
    if let Some(index) = latest_like(created).or(latest_like(&unnamed)) {
        awaited.remove(index);
    }
}

impl MissedCreation {
    fn is_like(&self, other: &Self) -> bool {
        self.sandbox_name == other.sandbox_name && self.principal_id == other.principal_id
    }

    fn is_reported(&self, now: Timestamp) -> bool {
        (self.allowed_at + NOTICE_WAIT..self.allowed_at + REPORTED_FOR).contains(&now)
    }

    /// The agent's creations whose notice is overdue at `now`.
    pub(super) fn all_of(
        reader: &Reader,
        owner: &Owner,
        now: Timestamp,
    ) -> Result<Vec<Self>, EngineError> {
        let AwaitedCreations(mut awaited) =
            reader.fold::<Fleet>().get(&key_of(owner))?.unwrap_or_default();
        awaited.retain(|creation| creation.is_reported(now));
        Ok(awaited)
    }
}
