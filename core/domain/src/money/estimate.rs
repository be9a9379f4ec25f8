//! What a call is expected to cost, before it is sent.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Money, Price, PriceList, ServiceTier, Tariff, Usage};
use crate::content::{BatchPart, Content};
use crate::encoding::is_default;
use crate::ids::ModelName;

/// This is the usual rule of thumb for English and code.
pub(crate) const BYTES_PER_TOKEN: u64 = 4;
/// This is about what a provider bills for a large image.
const TOKENS_PER_MEDIA_ITEM: u64 = 1_500;

/// Where the rates of an estimate or a charge came from.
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

    pub(crate) fn add_fee(&mut self, fee: Money) {
        self.estimate.cost += fee;
        self.estimate.ceiling += fee;
    }
}

impl Tariff<'_> {
    /// Prices a request for one model, or returns `None` if the provider has no price at all.
    ///
    /// `model` is `None` for one that the request does not name. A call that `settles` is estimated
    /// at its whole output cap, since what it does not use comes back.
    pub(crate) fn quote(
        &self,
        model: Option<&ModelName>,
        content: &Content,
        assumed_output_tokens: u64,
        settles: bool,
    ) -> Option<Quote> {
        let input_tokens = input_tokens(content.text_bytes, content.media_items);
        let (price, basis) = self.price_of(model, content.dearest_tier(), input_tokens)?;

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

    /// Prices a batch's requests for one model, with all of their output caps used.
    pub(crate) fn quote_batch(
        &self,
        model: Option<&ModelName>,
        part: &BatchPart,
        assumed_output_tokens: u64,
    ) -> Option<Quote> {
        let longest_input = part.longest_input();
        let (price, basis) = self.price_of(model, ServiceTier::Batch, longest_input)?;
        let input_tokens = input_tokens(part.text_bytes, part.media_items);
        let uncapped_tokens = part.uncapped_answers.saturating_mul(assumed_output_tokens);
        let output_tokens = part.capped_output_tokens.saturating_add(uncapped_tokens);
        let usage = Usage { input: input_tokens, output: output_tokens, ..Usage::default() };
        let cost = price.in_context(&usage, longest_input);
        let estimate = Estimate { input_tokens, output_tokens, cost, ceiling: cost, basis };
        Some(Quote { estimate, price })
    }

    fn price_of(
        &self,
        model: Option<&ModelName>,
        tier: ServiceTier,
        input_tokens: u64,
    ) -> Option<(Price, PricingBasis)> {
        Some(match model.and_then(|model| self.listed(model)) {
            Some(listed) => (listed.price(tier), PricingBasis::Table),
            None if *self.list == PriceList::Free => (Price::default(), PricingBasis::Free),
            None => (self.highest_price(input_tokens)?, PricingBasis::HighestListed),
        })
    }
}

fn input_tokens(text_bytes: u64, media_items: u32) -> u64 {
    text_bytes.div_ceil(BYTES_PER_TOKEN) + u64::from(media_items) * TOKENS_PER_MEDIA_ITEM
}

impl BatchPart {
    /// The estimated tokens of the longest request's text.
    pub(crate) fn longest_input(&self) -> u64 {
        input_tokens(self.longest_text_bytes, 0)
    }
}

/// The price of the main model that a request asks for, as it was when the call was allowed.
///
/// A decision records it only if the reservation does not tell it: because the request offers
/// several models, asks for a service tier, or is priced under another name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct AskedPrice {
    /// The name under which the price was looked up.
    pub(crate) model: Option<ModelName>,
    pub(crate) tier: ServiceTier,
    pub(crate) price: Price,
    pub(crate) basis: PricingBasis,
    /// The request lets other models serve the call.
    pub(crate) has_alternatives: bool,
    /// In a batch, the estimated input of its longest request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) longest_input: u64,
    /// In a batch, whether a request declares a tool that has a fee. Only its results count those.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) has_tool_fees: bool,
}
