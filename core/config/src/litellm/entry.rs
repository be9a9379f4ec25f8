//! One model's entry in LiteLLM's file, and the line that says the same in Talon's.
//!
//! LiteLLM prices single tokens, and builds a key from the kind of token, the length of the context
//! and the service tier: `input_cost_per_token_above_272k_tokens_priority`.

use serde_json::Value;

use crate::prices::REGIONAL;

/// Talon's key for each rate, with LiteLLM's. Input comes first and output second.
const RATES: [(&str, &str); 11] = [
    ("input_per_1m", "input_cost_per_token"),
    ("output_per_1m", "output_cost_per_token"),
    ("cache_read_per_1m", "cache_read_input_token_cost"),
    ("cache_write_per_1m", "cache_creation_input_token_cost"),
    ("cache_write_1h_per_1m", "cache_creation_input_token_cost_above_1hr"),
    ("cache_write_12h_per_1m", "cache_creation_input_token_cost_above_12hr"),
    ("input_audio_per_1m", "input_cost_per_audio_token"),
    ("input_image_per_1m", "input_cost_per_image_token"),
    ("cache_read_audio_per_1m", "cache_read_input_audio_token_cost"),
    ("output_audio_per_1m", "output_cost_per_audio_token"),
    ("output_image_per_1m", "output_cost_per_image_token"),
];
/// Talon's word for each tier, with the suffix of LiteLLM's keys.
const TIERS: [(&str, &str); 4] = [
    ("batch", "_batches"),
    ("flex", "_flex"),
    ("priority", "_priority"),
    ("ultrafast", "_ultrafast"),
];
/// The kinds of model that Talon's routes can run.
const MODES: [&str; 10] = [
    "chat",
    "responses",
    "completion",
    "embedding",
    "image_generation",
    "image_edit",
    "audio_speech",
    "audio_transcription",
    "moderation",
    "rerank",
];
/// For each kind of model that may be priced by another unit than the token: Talon's fee, and
/// LiteLLM's key.
const UNITS: [(&str, &str, &str); 5] = [
    ("audio_transcription", "audio_second", "input_cost_per_second"),
    ("audio_speech", "spoken_character", "input_cost_per_character"),
    ("rerank", "rerank_query", "input_cost_per_query"),
    ("image_generation", "image_generation", "output_cost_per_image"),
    ("image_edit", "image_generation", "output_cost_per_image"),
];
/// A figure above this is no price of anything that Talon counts.
const FIGURE_MAX: f64 = 1_000.0;

/// The prices of a million tokens, in the order of `RATES`.
#[derive(Clone, Copy)]
struct Rates([Option<f64>; RATES.len()]);

impl Rates {
    fn input(&self) -> Option<f64> {
        self.0[0]
    }

    /// How many times `base`'s input price this one is.
    fn factor_on(&self, base: &Self) -> Option<f64> {
        let factor = self.input()? / base.input()?;
        factor.is_finite().then_some(factor)
    }

    fn times(&self, factor: f64) -> Self {
        Self(self.0.map(|rate| rate.map(|rate| rate * factor)))
    }

    /// LiteLLM often lists only some of the rates of a tier or a long context. The others are taken
    /// to rise as the input price does.
    fn completed_from(mut self, base: &Self) -> Self {
        let assumed = base.times(self.factor_on(base).unwrap_or(1.0));
        for (rate, assumed) in self.0.iter_mut().zip(assumed.0) {
            *rate = rate.or(assumed);
        }
        self
    }

    fn fields(&self) -> Vec<String> {
        let mut fields = Vec::new();
        for ((key, _), rate) in RATES.iter().zip(self.0) {
            fields.extend(rate.map(|rate| format!("{key}: {}", decimal(rate))));
        }
        fields
    }
}

/// One tier's rates, with the length of a long context and its rates.
struct Price {
    rates: Rates,
    long_context: Option<(u64, Rates)>,
}

impl Price {
    fn times(&self, factor: f64) -> Self {
        let long_context = self.long_context.map(|(above, rates)| (above, rates.times(factor)));
        Self { rates: self.rates.times(factor), long_context }
    }

    fn fields(&self) -> Vec<String> {
        let mut fields = self.rates.fields();
        if let Some((above, rates)) = &self.long_context {
            let mut long_fields = vec![format!("above_tokens: {above}")];
            long_fields.extend(rates.fields());
            fields.extend(block("long_context", &long_fields));
        }
        fields
    }
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a>(pub(super) &'a Value);

impl Entry<'_> {
    /// The model's value in a price file, or `None` if it is priced by nothing that Talon counts.
    pub(super) fn line(self) -> Option<String> {
        if !self.0["mode"].as_str().is_none_or(|mode| MODES.contains(&mode)) {
            return None;
        }
        let Some(standard) = self.standard().or_else(|| self.by_ranges()) else {
            let fees = block("fees_per_use", &[self.unit_fee()?])?;
            return Some(format!("{{input_per_1m: 0, output_per_1m: 0, {fees}}}"));
        };
        let mut fields = standard.fields();
        fields.extend(self.tier_fields(&standard));
        fields.extend(self.region_fields());
        fields.extend(self.fee_fields());
        Some(format!("{{{}}}", fields.join(", ")))
    }

    fn region_fields(self) -> Option<String> {
        let in_the_us = &self.0["provider_specific_entry"]["us"];
        let at_vertex = &self.0["regional_endpoint_uplift_multiplier"];
        let mut factors = Vec::new();
        for (region, factor) in [("us", in_the_us), (REGIONAL, at_vertex)] {
            factors.extend(figure(factor).map(|factor| format!("{region}: {}", decimal(factor))));
        }
        block("region_factors", &factors)
    }

    fn unit_fee(self) -> Option<String> {
        let (_, fee, key) = UNITS.iter().find(|(mode, ..)| self.0["mode"] == *mode)?;
        let price = figure(&self.0[key]).filter(|price| *price > 0.0)?;
        Some(format!("{fee}: {}", decimal(price)))
    }

    fn rates(self, suffix: &str) -> Rates {
        Rates(RATES.map(|(_, key)| Some(figure(&self.0[format!("{key}{suffix}")])? * 1e6)))
    }

    fn standard(self) -> Option<Price> {
        let mut rates = self.rates("");
        let [input_rate, output_rate, .., output_image_rate] = &mut rates.0;
        let input = (*input_rate)?;
        // An image model has only a price for its images' tokens, and an embedding has no output.
        let is_embedding = self.0["mode"] == "embedding";
        let output = output_rate.or(*output_image_rate).or(is_embedding.then_some(0.0))?;
        *output_rate = Some(output);
        // Zeros beside a price by the image or the second do not make a model free.
        let is_priced_otherwise = self.members().any(|(key, value)| {
            key.contains("cost_per") && figure(value).is_some_and(|price| price > 0.0)
        });
        if input + output == 0.0 && is_priced_otherwise {
            return None;
        }
        let long_context = self.long_context_thousands().map(|thousands| {
            let long_rates = self.rates(&format!("_above_{thousands}k_tokens"));
            (u64::from(thousands) * 1000, long_rates.completed_from(&rates))
        });
        Some(Price { rates, long_context })
    }

    /// Some providers have several ranges of input length. All past the first get the last one's price.
    fn by_ranges(self) -> Option<Price> {
        let ranges = self.0["tiered_pricing"].as_array()?;
        let mut price = Entry(ranges.first()?).standard()?;
        if let [first, .., last] = ranges.as_slice() {
            let above = first["range"][1].as_f64()? as u64;
            price.long_context = Some((above, Entry(last).standard()?.rates));
        }
        Some(price)
    }

    fn members(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.as_object().into_iter().flatten()
    }

    /// The length, in thousands of tokens, above which the model costs more.
    fn long_context_thousands(self) -> Option<u32> {
        let lengths = self.members().filter_map(|(key, value)| {
            figure(value)?;
            key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?.parse().ok()
        });
        lengths.min()
    }

    fn tier(self, suffix: &str, standard: &Price) -> Option<Price> {
        let listed = self.rates(suffix);
        let factor = listed.factor_on(&standard.rates)?;
        let long_context = standard.long_context.map(|(above, standard_rates)| {
            let listed = self.rates(&format!("_above_{}k_tokens{suffix}", above / 1000));
            (above, listed.completed_from(&standard_rates.times(factor)))
        });
        Some(Price { rates: listed.completed_from(&standard.rates), long_context })
    }

    /// A tier is written as a factor where that gives exactly its prices.
    fn tier_fields(self, standard: &Price) -> Vec<String> {
        let mut factors = Vec::new();
        let mut own_prices = Vec::new();
        for (tier, suffix) in TIERS {
            let Some(price) = self.tier(suffix, standard) else { continue };
            let factor = price.rates.factor_on(&standard.rates).unwrap_or(1.0);
            let factor = (factor * 1000.0).round() / 1000.0;
            if standard.times(factor).fields() == price.fields() {
                factors.push(format!("{tier}: {}", decimal(factor)));
            } else {
                own_prices.extend(block(tier, &price.fields()));
            }
        }
        if let Some(factor) = figure(&self.0["provider_specific_entry"]["fast"]) {
            factors.push(format!("fast: {}", decimal(factor)));
        }
        block("tier_factors", &factors).into_iter().chain(block("tiers", &own_prices)).collect()
    }

    fn fee_fields(self) -> Option<String> {
        let search = &self.0["search_context_cost_per_query"]["search_context_size_medium"];
        let maps = &self.0["google_maps_grounding_cost_per_query"];
        let mut fees = Vec::new();
        for (tool, fee) in [("web_search", search), ("google_maps", maps)] {
            fees.extend(figure(fee).map(|fee| format!("{tool}: {}", decimal(fee))));
        }
        // A transcript in plain text counts no tokens, and is then estimated by its audio's length.
        if self.0["mode"] == "audio_transcription" {
            fees.extend(self.unit_fee());
        }
        // Google's older models charge once for a prompt, however many searches it took.
        let owner = self.0["litellm_provider"].as_str().unwrap_or_default();
        let is_googles = owner == "gemini" || owner == "vertex_ai-language-models";
        if is_googles && self.0["web_search_billing_unit"] != "per_query" {
            return block("fees_per_reply", &fees);
        }
        block("fees_per_use", &fees)
    }
}

fn figure(value: &Value) -> Option<f64> {
    value.as_f64().filter(|figure| (0.0..=FIGURE_MAX).contains(figure))
}

/// Nine decimals keep every real price, and drop the noise of binary fractions.
fn decimal(figure: f64) -> String {
    let digits = format!("{:.9}", figure.abs());
    digits.trim_end_matches('0').trim_end_matches('.').into()
}

/// A key with a map of these fields, unless there are none.
fn block(key: &str, fields: &[String]) -> Option<String> {
    (!fields.is_empty()).then(|| format!("{key}: {{{}}}", fields.join(", ")))
}
