//! What a call is expected to cost, and what it did cost.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Money;
use crate::content::Content;
use crate::encoding::is_default;
use crate::ids::ModelName;

/// The usual rule of thumb for English and code.
pub(crate) const BYTES_PER_TOKEN: u64 = 4;
/// About what a provider bills for a large image.
const TOKENS_PER_MEDIA_ITEM: u64 = 1_500;

/// Prices for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub input: Money,
    pub output: Money,
    pub cache_read: Money,
    pub cache_write: Money,
    /// For an entry that lasts an hour.
    pub cache_write_1h: Money,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    pub rates: Rates,
    /// The rates of a call with more input tokens than this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long_context: Option<(u64, Rates)>,
}

impl Price {
    fn at(&self, input_tokens: u64) -> Rates {
        let long = self.long_context.filter(|(above, _)| input_tokens > *above);
        long.map_or(self.rates, |(_, rates)| rates)
    }

    pub(crate) fn of(&self, usage: &Usage) -> Money {
        let rates = self.at(usage.all_input());
        rates.input.per_million(usage.input)
            + rates.cache_read.per_million(usage.cache_read)
            + rates.cache_write.per_million(usage.cache_write)
            + rates.cache_write_1h.per_million(usage.cache_write_1h)
            + rates.output.per_million(usage.output)
    }
}

/// The prices of one provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PriceList {
    Free,
    Models(BTreeMap<ModelName, Price>),
}

/// Where the rates of an estimate came from.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum PricingBasis {
    /// The provider or the route costs nothing.
    Free,
    Table,
    /// The model has no price, so the provider's highest was used.
    HighestListed,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Estimate {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// What an allowed call books against the budgets.
    pub cost: Money,
    /// The cost if the answers use their whole output cap.
    pub ceiling: Money,
    pub basis: PricingBasis,
}

impl Estimate {
    pub(crate) const FREE: Self = Self {
        input_tokens: 0,
        output_tokens: 0,
        cost: Money::ZERO,
        ceiling: Money::ZERO,
        basis: PricingBasis::Free,
    };
}

impl PriceList {
    /// `None` stands for a model that the request does not name.
    fn price(&self, model: Option<&str>, input_tokens: u64) -> Option<(Price, PricingBasis)> {
        let Self::Models(models) = self else {
            return Some((Price::default(), PricingBasis::Free));
        };
        let listed = model.and_then(|name| models.get(name).or_else(|| models.get(undated(name))));
        if let Some(price) = listed {
            return Some((*price, PricingBasis::Table));
        }
        let highest = models.values().map(|price| price.at(input_tokens)).reduce(|a, b| Rates {
            input: a.input.max(b.input),
            output: a.output.max(b.output),
            cache_read: a.cache_read.max(b.cache_read),
            cache_write: a.cache_write.max(b.cache_write),
            cache_write_1h: a.cache_write_1h.max(b.cache_write_1h),
        });
        highest.map(|rates| (Price { rates, long_context: None }, PricingBasis::HighestListed))
    }

    /// The estimate for one model, or `None` if the provider has no price at all. A call that will
    /// be settled is estimated at its whole output cap.
    pub(crate) fn estimate(
        &self,
        model: Option<&str>,
        content: &Content,
        (assumed_output_tokens, settles): (u64, bool),
    ) -> Option<(Estimate, Price)> {
        let media_tokens = u64::from(content.media_items) * TOKENS_PER_MEDIA_ITEM;
        let input_tokens = content.text_bytes.div_ceil(BYTES_PER_TOKEN) + media_tokens;
        let (price, basis) = self.price(model, input_tokens)?;
        let of_all_answers = |each: u64| each.saturating_mul(content.answers.unwrap_or(1).into());
        let cost = |output| price.of(&Usage { input: input_tokens, output, ..Usage::default() });
        let cap = content.output_cap.unwrap_or(assumed_output_tokens);
        let output_tokens =
            of_all_answers(if settles { cap } else { cap.min(assumed_output_tokens) });
        let (cost, ceiling) = (cost(output_tokens), cost(of_all_answers(cap)));
        Some((Estimate { input_tokens, output_tokens, cost, ceiling, basis }, price))
    }
}

/// A model's name without the suffix of a snapshot: `-2024-08-06`, `-20250929` or `-v2`.
pub(crate) fn undated(model: &str) -> &str {
    let without = |shape: &str| {
        let (stem, suffix) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        let fits = |(byte, wanted): (u8, u8)| match wanted {
            b'#' => byte.is_ascii_digit(),
            _ => byte == wanted,
        };
        suffix.bytes().zip(shape.bytes()).all(fits).then_some(stem)
    };
    ["-####-##-##", "-########", "@########", "-v#", "-v##"]
        .into_iter()
        .find_map(without)
        .unwrap_or(model)
}

/// Tokens as a provider reports them. No count includes another, except that `output` includes
/// `reasoning`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_1h: u64,
    pub output: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: u64,
}

impl Usage {
    pub(crate) fn all_input(&self) -> u64 {
        let cached = [self.cache_read, self.cache_write, self.cache_write_1h];
        cached.into_iter().fold(self.input, u64::saturating_add)
    }
}
