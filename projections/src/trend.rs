//! Agents' requests, denials and cost over time.

use talon_domain::ids::Owner;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};

use crate::fleet::Fleet;
use crate::rings::RingSum;

#[allow(deprecated, reason = "this is the path that it was released under")]
pub use crate::compat::trend_by_name as of;
pub use crate::rings::{Step, Window};

/// The sum of what these agents have done for these tenants. It has every step of the window that
/// ends at `now`, the oldest first.
pub fn for_owners(
    reader: &Reader,
    owners: &[Owner],
    window: Window,
    now: Timestamp,
) -> Result<Vec<Step>, EngineError> {
    let mut sum = RingSum::new(window, now);
    for owner in owners {
        sum.add(reader.fold::<Fleet>(), &owner.agent, Some(&owner.tenant))?;
    }
    Ok(sum.into_steps())
}
