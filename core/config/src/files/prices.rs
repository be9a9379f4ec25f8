//! The price file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::{Label, ModelName, Money, Price, Rates};

use super::blocks;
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

fn rates(input: Money, output: Money, [read, write, write_1h]: [Option<Money>; 3]) -> Rates {
    let (cache_read, cache_write) = (read.unwrap_or(input), write.unwrap_or(input));
    Rates {
        input,
        output,
        cache_read,
        cache_write,
        cache_write_1h: write_1h.unwrap_or(input + input),
    }
}

impl From<&ModelPrice> for Price {
    fn from(it: &ModelPrice) -> Self {
        let long_context = it.long_context.as_ref().map(|it| {
            let cache = [it.cache_read_per_1m, it.cache_write_per_1m, it.cache_write_1h_per_1m];
            (it.above_tokens, rates(it.input_per_1m, it.output_per_1m, cache))
        });
        let cache = [it.cache_read_per_1m, it.cache_write_per_1m, it.cache_write_1h_per_1m];
        Self { rates: rates(it.input_per_1m, it.output_per_1m, cache), long_context }
    }
}
