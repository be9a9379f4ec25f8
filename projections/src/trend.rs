//! Agents' requests, denials and cost over time.

use talon_domain::ids::Owner;
use talon_domain::time::Timestamp;
use talon_engine::{EngineError, Reader};

use crate::fleet::Fleet;
use crate::rings::RingSum;

#[allow(deprecated, reason = "these are the paths that they were released under")]
pub use crate::compat::{trend_by_name as of, trend_for_owners as for_owners};
pub use crate::rings::{Step, Trend, Window};

/// The sum of what these agents have done for these tenants, in the window that ends at `now`.
pub fn in_currency(
    reader: &Reader,
    owners: &[Owner],
    window: Window,
    currency: &str,
    now: Timestamp,
) -> Result<Trend, EngineError> {
    let mut sum = RingSum::new(window, Some(currency), now);
    for owner in owners {
        sum.add(reader.fold::<Fleet>(), &owner.agent, Some(&owner.tenant))?;
    }
    Ok(sum.into_trend())
}
