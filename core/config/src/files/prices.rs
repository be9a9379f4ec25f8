//! The price file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{Label, ModelName};
use talon_domain::money::{Money, Price, Rates};

use super::block::blocks;
use super::shared::ProviderRef;

blocks! {
    /// Prices for a million tokens, by provider and model.
    #[schemars(title = "Talon price file")]
    struct PriceFile {
        /// A date or any other label.
        version: Option<String>,
        /// The default is USD. With any other, the built-in prices are not used.
        currency: Option<Label>,
        providers: BTreeMap<ProviderRef, ProviderPrices>,
    }
    struct ProviderPrices {
        /// Starts from another provider's prices.
        inherit: Option<ProviderRef>,
        /// `{}` makes the provider free.
        models: Option<BTreeMap<ModelName, ModelPrice>>,
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelPrice {
    input_per_1m: Money,
    output_per_1m: Money,
    /// The default is the input price.
    cache_read_per_1m: Option<Money>,
    /// The default is the input price.
    cache_write_per_1m: Option<Money>,
    /// For a cache entry that lasts an hour. The default is twice the input price.
    cache_write_1h_per_1m: Option<Money>,
    long_context: Option<LongContext>,
}

/// The prices of a whole call whose input is longer than `above_tokens`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct LongContext {
    above_tokens: u64,
    input_per_1m: Money,
    output_per_1m: Money,
    cache_read_per_1m: Option<Money>,
    cache_write_per_1m: Option<Money>,
    cache_write_1h_per_1m: Option<Money>,
}

impl ModelPrice {
    fn rates(&self) -> Rates {
        let input = self.input_per_1m;
        Rates {
            input,
            output: self.output_per_1m,
            cache_read: self.cache_read_per_1m.unwrap_or(input),
            cache_write: self.cache_write_per_1m.unwrap_or(input),
            cache_write_1h: self.cache_write_1h_per_1m.unwrap_or(input + input),
        }
    }
}

impl LongContext {
    /// Its defaults follow from its own input price, as a model's do.
    fn rates(&self) -> Rates {
        let as_a_model = ModelPrice {
            input_per_1m: self.input_per_1m,
            output_per_1m: self.output_per_1m,
            cache_read_per_1m: self.cache_read_per_1m,
            cache_write_per_1m: self.cache_write_per_1m,
            cache_write_1h_per_1m: self.cache_write_1h_per_1m,
            long_context: None,
        };
        as_a_model.rates()
    }
}

impl From<&ModelPrice> for Price {
    fn from(price: &ModelPrice) -> Self {
        let long_context = price.long_context.as_ref();
        Self {
            rates: price.rates(),
            long_context: long_context.map(|long| (long.above_tokens, long.rates())),
        }
    }
}
