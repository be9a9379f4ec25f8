//! The price file.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{Label, ModelName};
use talon_domain::money::{BilledTool, Fee, ModelDetails, Money, Price, Rates, ServiceTier};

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
        /// What each use of one of the provider's own tools costs.
        fees_per_use: BTreeMap<BilledTool, Money>,
        /// What a reply costs that has used such a tool, however often.
        fees_per_reply: BTreeMap<BilledTool, Money>,
    }
}

/// Declares blocks that have all the rates, besides keys of their own.
macro_rules! with_rates {
    ($($(#[$doc:meta])* struct $name:ident { $($own:tt)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub(crate) struct $name {
            input_per_1m: Money,
            output_per_1m: Money,
            /// The default is the input price.
            cache_read_per_1m: Option<Money>,
            /// The default is the input price.
            cache_write_per_1m: Option<Money>,
            /// For a cache entry that lasts an hour. The default is twice the input price.
            cache_write_1h_per_1m: Option<Money>,
            /// For one that lasts twelve hours. Unset or 0, it is the price for an hour.
            #[serde(default)]
            cache_write_12h_per_1m: Money,
            /// Unset or 0, it is the input price.
            #[serde(default)]
            input_audio_per_1m: Money,
            /// Unset or 0, it is the input price.
            #[serde(default)]
            input_image_per_1m: Money,
            /// Unset or 0, it is the price of reading the cache.
            #[serde(default)]
            cache_read_audio_per_1m: Money,
            /// Unset or 0, it is the output price.
            #[serde(default)]
            output_audio_per_1m: Money,
            /// Unset or 0, it is the output price.
            #[serde(default)]
            output_image_per_1m: Money,
            $($own)*
        }

        impl $name {
            fn rates(&self) -> Rates {
                let input = self.input_per_1m;
                Rates {
                    input,
                    output: self.output_per_1m,
                    cache_read: self.cache_read_per_1m.unwrap_or(input),
                    cache_write: self.cache_write_per_1m.unwrap_or(input),
                    cache_write_1h: self.cache_write_1h_per_1m.unwrap_or(input + input),
                    cache_write_12h: self.cache_write_12h_per_1m,
                    input_audio: self.input_audio_per_1m,
                    input_image: self.input_image_per_1m,
                    cache_read_audio: self.cache_read_audio_per_1m,
                    output_audio: self.output_audio_per_1m,
                    output_image: self.output_image_per_1m,
                }
            }
        }
    )*};
}

with_rates! {
    struct ModelPrice {
        long_context: Option<LongContext>,
        /// The service tiers that cost a multiple of these prices.
        #[serde(default)]
        tier_factors: BTreeMap<ServiceTier, Money>,
        /// The service tiers that have prices of their own.
        #[serde(default)]
        tiers: BTreeMap<ServiceTier, TierPrice>,
        /// The factor for a call that the reply says was kept to a region, such as `us`.
        #[serde(default)]
        region_factors: BTreeMap<Label, Money>,
        /// These replace the provider's fees for the same tools.
        #[serde(default)]
        fees_per_use: BTreeMap<BilledTool, Money>,
        #[serde(default)]
        fees_per_reply: BTreeMap<BilledTool, Money>,
    }
    /// The prices of one service tier.
    struct TierPrice {
        long_context: Option<LongContext>,
    }
    /// The prices of a whole call whose input is longer than `above_tokens`.
    struct LongContext {
        above_tokens: u64,
    }
}

fn price(rates: Rates, long_context: Option<&LongContext>) -> Price {
    Price { rates, long_context: long_context.map(|long| (long.above_tokens, long.rates())) }
}

fn fees(
    per_use: &BTreeMap<BilledTool, Money>,
    per_reply: &BTreeMap<BilledTool, Money>,
) -> BTreeMap<BilledTool, Fee> {
    let per_reply = per_reply.iter().map(|(tool, fee)| (*tool, Fee::PerReply(*fee)));
    per_reply.chain(per_use.iter().map(|(tool, fee)| (*tool, Fee::PerUse(*fee)))).collect()
}

impl ProviderPrices {
    pub(crate) fn fees(&self) -> BTreeMap<BilledTool, Fee> {
        fees(&self.fees_per_use, &self.fees_per_reply)
    }
}

impl ModelPrice {
    pub(crate) fn standard(&self) -> Price {
        price(self.rates(), self.long_context.as_ref())
    }

    /// Lays this entry over an earlier table's. Factors and fees hold whatever the tokens cost, so
    /// those that it does not name stay. The earlier prices of tiers go with the standard price.
    pub(crate) fn lay_over(&self, details: &mut ModelDetails) {
        details.tiers.clear();
        for (tier, own) in &self.tiers {
            details.tiers.insert(*tier, price(own.rates(), own.long_context.as_ref()));
        }
        details.tier_factors.extend(&self.tier_factors);
        for (region, factor) in &self.region_factors {
            // A reply's region is recorded in lower case, which is as valid a name as any other.
            let lower_case = region.as_str().to_ascii_lowercase().parse();
            details.region_factors.insert(lower_case.unwrap_or_else(|_| region.clone()), *factor);
        }
        details.fees.extend(fees(&self.fees_per_use, &self.fees_per_reply));
    }
}
