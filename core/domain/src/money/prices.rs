//! What a call is expected to cost, and what it did cost.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Money;
use crate::content::Content;
use crate::encoding::is_default;
use crate::ids::ModelName;

/// This is the usual rule of thumb for English and code.
pub(crate) const BYTES_PER_TOKEN: u64 = 4;
/// This is about what a provider bills for a large image.
const TOKENS_PER_MEDIA_ITEM: u64 = 1_500;

/// Prices for a million tokens.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub input: Money,
    pub output: Money,
    pub cache_read: Money,
    pub cache_write: Money,
    /// The rate for writing a cache entry that lasts an hour.
    pub cache_write_1h: Money,
}

impl Rates {
    fn higher(self, other: Self) -> Self {
        Self {
            input: self.input.max(other.input),
            output: self.output.max(other.output),
            cache_read: self.cache_read.max(other.cache_read),
            cache_write: self.cache_write.max(other.cache_write),
            cache_write_1h: self.cache_write_1h.max(other.cache_write_1h),
        }
    }
}

/// What one model costs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    pub rates: Rates,
    /// A number of input tokens, and the rates of a call that has more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long_context: Option<(u64, Rates)>,
}

impl Price {
    fn at(&self, input_tokens: u64) -> Rates {
        match self.long_context {
            Some((above, rates)) if input_tokens > above => rates,
            _ => self.rates,
        }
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

/// What a call is expected to cost, worked out from its request alone.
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

/// An estimate, with the price that it was made at.
#[derive(Clone, Copy)]
pub(crate) struct Quote {
    pub(crate) estimate: Estimate,
    pub(crate) price: Price,
}

impl Quote {
    /// The quote for a route that costs nothing.
    pub(crate) fn free() -> Self {
        let estimate = Estimate {
            input_tokens: 0,
            output_tokens: 0,
            cost: Money::ZERO,
            ceiling: Money::ZERO,
            basis: PricingBasis::Free,
        };
        Self { estimate, price: Price::default() }
    }
}

impl PriceList {
    /// The price of a model that the table lacks, or that the request does not name. It takes the
    /// highest of each rate.
    fn highest_price(models: &BTreeMap<ModelName, Price>, input_tokens: u64) -> Option<Price> {
        let rates = models.values().map(|price| price.at(input_tokens)).reduce(Rates::higher)?;
        Some(Price { rates, long_context: None })
    }

    /// Prices a request for one model, or returns `None` if the provider has no price at all.
    ///
    /// `model` is `None` for one that the request does not name. A call that `settles` is estimated
    /// at its whole output cap, since what it does not use comes back.
    pub(crate) fn quote(
        &self,
        model: Option<&str>,
        content: &Content,
        assumed_output_tokens: u64,
        settles: bool,
    ) -> Option<Quote> {
        let media_tokens = u64::from(content.media_items) * TOKENS_PER_MEDIA_ITEM;
        let input_tokens = content.text_bytes.div_ceil(BYTES_PER_TOKEN) + media_tokens;
        let (price, basis) = match self {
            Self::Free => (Price::default(), PricingBasis::Free),
            Self::Models(models) => match model.and_then(|name| Self::listed_price(models, name)) {
                Some(price) => (price, PricingBasis::Table),
                None => (Self::highest_price(models, input_tokens)?, PricingBasis::HighestListed),
            },
        };

        let answers = u64::from(content.answers.unwrap_or(1));
        let cap = content.output_cap.unwrap_or(assumed_output_tokens);
        let expected = if settles { cap } else { cap.min(assumed_output_tokens) };
        let output_tokens = expected.saturating_mul(answers);
        let cost_with =
            |output| price.of(&Usage { input: input_tokens, output, ..Usage::default() });
        let cost = cost_with(output_tokens);
        let ceiling = cost_with(cap.saturating_mul(answers));
        let estimate = Estimate { input_tokens, output_tokens, cost, ceiling, basis };
        Some(Quote { estimate, price })
    }

    /// A snapshot that has no price of its own has that of its model.
    fn listed_price(models: &BTreeMap<ModelName, Price>, name: &str) -> Option<Price> {
        models.get(name).or_else(|| models.get(undated(name))).copied()
    }
}

/// A model's name without the suffix of a snapshot: `-2024-08-06`, `-20250929` or `-v2`.
pub(crate) fn undated(model: &str) -> &str {
    const SUFFIXES: [&str; 5] = ["-####-##-##", "-########", "@########", "-v#", "-v##"];
    SUFFIXES.into_iter().find_map(|shape| without_suffix(model, shape)).unwrap_or(model)
}

/// Takes a suffix of this shape off a name. A `#` in the shape stands for any digit.
fn without_suffix<'a>(name: &'a str, shape: &str) -> Option<&'a str> {
    let stem_bytes = name.len().checked_sub(shape.len())?;
    let (stem, suffix) = name.split_at_checked(stem_bytes)?;
    let fits = suffix.bytes().zip(shape.bytes()).all(|(byte, wanted)| match wanted {
        b'#' => byte.is_ascii_digit(),
        _ => byte == wanted,
    });
    fits.then_some(stem)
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
