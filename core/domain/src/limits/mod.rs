//! Budgets and rate limits: the rules that depend on what came before.
//!
//! A [`Tally`] sums what calls have cost, and [`Spend`] keeps one for each agent's day and month. A
//! [`Threshold`] announces that a budget is running out. A [`Pace`] records the rate limits that a
//! request drew on.

mod budget;
mod checks;
mod period;
mod rate;
mod tally;
mod threshold;

pub use budget::Spend;
pub(crate) use budget::change_spend;
pub(crate) use checks::Limits;
pub use period::{CapSource, Period};
pub use rate::Pace;
pub(crate) use rate::draw_on_rate_limits;
pub use tally::Tally;
pub(crate) use threshold::Booking;
pub use threshold::Threshold;
