//! Amounts of money, and the prices that turn tokens into them.
//!
//! [`Money`] is an integer, so sums are exact. A provider's [`PriceList`] gives an [`Estimate`]
//! before a call, and the [`Usage`] that the provider reports gives the cost after it.

mod amount;
mod estimate;
mod price_list;
mod prices;
mod usage;

pub use amount::{DEFAULT_CURRENCY, Money};
pub use estimate::{AskedPrice, Estimate, PricingBasis};
pub(crate) use estimate::{BYTES_PER_TOKEN, Quote};
pub use price_list::{BilledTool, Fee, ModelDetails, PriceDetails, PriceList, ServiceTier};
pub(crate) use price_list::{Listed, Tariff};
pub use prices::{Price, Rates};
pub use usage::Usage;
