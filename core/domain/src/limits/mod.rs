//! Budgets and rate limits: the rules that depend on what came before.
//!
//! A [`Tally`] sums what calls have cost, and [`SpendByCurrency`] keeps those of each agent's day
//! and month. A [`Threshold`] announces that a budget is running out. A [`Pace`] records the rate
//! limits that a request drew on.

mod budget;
mod checks;
mod period;
mod rate;
mod tally;
mod threshold;

pub(crate) use budget::change_spend;
pub use budget::{Spend, SpendByCurrency};
pub(crate) use checks::Limits;
pub use period::{CapSource, Period};
pub use rate::Pace;
pub(crate) use rate::draw_on_rate_limits;
pub use tally::{Tallies, Tally};
pub(crate) use threshold::Booking;
pub use threshold::Threshold;
