//! Budgets and rate limits: the rules that depend on what came before.
//!
//! A [`Tally`] sums what calls have cost, and [`Spend`] keeps one for each agent's day and month. A
//! [`Threshold`] announces that a budget is running out. A [`Pace`] records the rate limits that a
//! request drew on.

mod budget;
mod rate;
mod threshold;

pub use budget::{CapSource, Period, Spend, Tally};
pub(crate) use budget::{Limits, change_spend, draw_on_rate_limits};
pub use rate::Pace;
pub use threshold::Threshold;
