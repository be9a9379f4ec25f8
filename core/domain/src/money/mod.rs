//! Amounts of money, and the prices that turn tokens into them.
//!
//! [`Money`] is an integer, so sums are exact. A provider's [`PriceList`] gives an [`Estimate`]
//! before a call, and the [`Usage`] that the provider reports gives the cost after it.

mod amount;
mod prices;

pub use amount::{DEFAULT_CURRENCY, Money};
pub(crate) use prices::{BYTES_PER_TOKEN, Quote, undated};
pub use prices::{Estimate, Price, PriceList, PricingBasis, Rates, Usage};
