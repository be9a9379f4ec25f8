//! What a model's tokens cost.

use serde::{Deserialize, Serialize};

use super::{Money, Usage};
use crate::encoding::is_default;

/// Prices for a million tokens.
///
/// The rates after the first five may be zero, which means that the model has no rate of that kind.
/// Such tokens then cost what plain ones do.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rates {
    pub input: Money,
    pub output: Money,
    pub cache_read: Money,
    pub cache_write: Money,
    /// The rate for writing a cache entry that lasts an hour.
    pub cache_write_1h: Money,
    /// The rate for one that lasts twelve hours. Without it, the rate for an hour applies.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_write_12h: Money,
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_audio: Money,
    #[serde(default, skip_serializing_if = "is_default")]
    pub input_image: Money,
    #[serde(default, skip_serializing_if = "is_default")]
    pub cache_read_audio: Money,
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_audio: Money,
    #[serde(default, skip_serializing_if = "is_default")]
    pub output_image: Money,
}

impl Rates {
    /// The higher of each rate.
    pub(super) fn higher(self, other: Self) -> Self {
        let input = self.input.max(other.input);
        let output = self.output.max(other.output);
        let cache_read = self.cache_read.max(other.cache_read);
        let cache_write_1h = self.cache_write_1h.max(other.cache_write_1h);
        // A special rate that is below the plain one is left out, so that the plain one applies.
        let special = |own: Money, others: Money, plain: Money| {
            if own.max(others) > plain { own.max(others) } else { Money::ZERO }
        };
        Self {
            input,
            output,
            cache_read,
            cache_write: self.cache_write.max(other.cache_write),
            cache_write_1h,
            cache_write_12h: special(self.cache_write_12h, other.cache_write_12h, cache_write_1h),
            input_audio: special(self.input_audio, other.input_audio, input),
            input_image: special(self.input_image, other.input_image, input),
            cache_read_audio: special(self.cache_read_audio, other.cache_read_audio, cache_read),
            output_audio: special(self.output_audio, other.output_audio, output),
            output_image: special(self.output_image, other.output_image, output),
        }
    }

    fn times(self, factor: Money) -> Self {
        Self {
            input: self.input.times(factor),
            output: self.output.times(factor),
            cache_read: self.cache_read.times(factor),
            cache_write: self.cache_write.times(factor),
            cache_write_1h: self.cache_write_1h.times(factor),
            cache_write_12h: self.cache_write_12h.times(factor),
            input_audio: self.input_audio.times(factor),
            input_image: self.input_image.times(factor),
            cache_read_audio: self.cache_read_audio.times(factor),
            output_audio: self.output_audio.times(factor),
            output_image: self.output_image.times(factor),
        }
    }

    fn cost_of(&self, usage: &Usage) -> Money {
        let input = PartlyPriced::new(usage.input)
            .of_which(usage.input_audio, self.input_audio)
            .of_which(usage.input_image, self.input_image);
        let cache_reads = PartlyPriced::new(usage.cache_read)
            .of_which(usage.cache_read_audio, self.cache_read_audio);
        let long_cache_writes =
            PartlyPriced::new(usage.cache_write_1h.saturating_add(usage.cache_write_12h))
                .of_which(usage.cache_write_12h, self.cache_write_12h);
        let output = PartlyPriced::new(usage.output)
            .of_which(usage.output_audio, self.output_audio)
            .of_which(usage.output_image, self.output_image);
        input.with_the_rest_at(self.input)
            + cache_reads.with_the_rest_at(self.cache_read)
            + self.cache_write.per_million(usage.cache_write)
            + long_cache_writes.with_the_rest_at(self.cache_write_1h)
            + output.with_the_rest_at(self.output)
    }
}

/// Prices a count of tokens, some of which have rates of their own.
struct PartlyPriced {
    left: u64,
    cost: Money,
}

impl PartlyPriced {
    fn new(count: u64) -> Self {
        Self { left: count, cost: Money::ZERO }
    }

    /// Prices some of the tokens at a special rate, if the model has one.
    fn of_which(self, count: u64, rate: Money) -> Self {
        if rate == Money::ZERO {
            return self;
        }
        let count = count.min(self.left);
        Self { left: self.left - count, cost: self.cost + rate.per_million(count) }
    }

    fn with_the_rest_at(self, rate: Money) -> Money {
        self.cost + rate.per_million(self.left)
    }
}

/// What one model costs at one service tier.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    pub rates: Rates,
    /// A number of input tokens, and the rates of a call that has more.
    #[serde(default, skip_serializing_if = "is_default")]
    pub long_context: Option<(u64, Rates)>,
}

impl Price {
    pub(super) fn at(&self, input_tokens: u64) -> &Rates {
        match &self.long_context {
            Some((above, rates)) if input_tokens > *above => rates,
            _ => &self.rates,
        }
    }

    /// The price with each of its rates multiplied.
    pub fn times(&self, factor: Money) -> Self {
        Self {
            rates: self.rates.times(factor),
            long_context: self.long_context.map(|(above, rates)| (above, rates.times(factor))),
        }
    }

    pub(crate) fn of(&self, usage: &Usage) -> Money {
        self.in_context(usage, usage.all_input())
    }

    /// The cost of these tokens at the rates of a prompt with `context_tokens`.
    pub(crate) fn in_context(&self, usage: &Usage, context_tokens: u64) -> Money {
        self.at(context_tokens).cost_of(usage)
    }
}
