//! Budgets and rate limits: the rules that depend on what came before.
//!
//! A [`Tally`] sums what calls have cost, and [`SpendByCurrency`] keeps those of each agent's day
//! and month. [`PoolSpend`] does the same for each [`BudgetPool`]: a key holder, a team, a tenant or the
//! organization. A [`Threshold`] announces that a budget is running out. A [`Pace`] records the
//! limits on requests that a request drew on, and a [`TokenLimit`] bounds the tokens of a minute.

mod booking;
mod budget;
mod checks;
mod period;
mod pool;
mod rate;
mod shared_budget;
mod tally;
mod threshold;
mod tokens;

pub(crate) use booking::Booking;
pub(crate) use budget::change_spend;
pub use budget::{Spend, SpendByCurrency};
pub(crate) use checks::{Limits, SpentSoFar};
pub(crate) use period::BudgetTime;
pub use period::{CapSource, Period};
pub use pool::{
    BudgetPool, BudgetPoolKind, PoolLimits, SharedLimit, SharedLimits, Spender, TeamLimits,
    TeamName,
};
pub use rate::Pace;
pub(crate) use rate::draw_on_rate_limits;
pub use shared_budget::{PoolSpend, SharedOverrun};
pub use tally::{Tallies, Tally};
pub use threshold::Threshold;
pub use tokens::{TokenLimit, TokenOverrun};
pub(crate) use tokens::{reserve_tokens, settle_tokens};
