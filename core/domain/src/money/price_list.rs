//! One provider's prices, and how a model's are found among them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Money, Price, Rates};
use crate::choices::choices;
use crate::cloud_names::priced_names;
use crate::encoding::is_default;
use crate::family::Family;
use crate::ids::{Label, ModelName};
use crate::policy::Provider;
use crate::snapshot::{fine_tuned_from, undated};

/// What one provider's models cost at the standard service tier.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PriceList {
    Free,
    Models(BTreeMap<ModelName, Price>),
}

/// All that a provider charges besides its [`PriceList`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct PriceDetails {
    /// These apply to a model that has no fee of its own for the tool.
    #[serde(skip_serializing_if = "is_default")]
    pub fees: BTreeMap<BilledTool, Fee>,
    #[serde(skip_serializing_if = "is_default")]
    pub models: BTreeMap<ModelName, ModelDetails>,
}

/// What one model costs besides its standard price.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelDetails {
    /// The tiers that have prices of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub tiers: BTreeMap<ServiceTier, Price>,
    /// The tiers that cost a multiple of the standard price.
    #[serde(skip_serializing_if = "is_default")]
    pub tier_factors: BTreeMap<ServiceTier, Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub fees: BTreeMap<BilledTool, Fee>,
    /// The factor on the cost of tokens, by the region in which the reply says that the model ran.
    #[serde(skip_serializing_if = "is_default")]
    pub region_factors: BTreeMap<Label, Money>,
    /// The price comes from the operator's file, and not from the built-in table.
    #[serde(skip_serializing_if = "is_default")]
    pub is_operators: bool,
    /// The entry also prices the fine-tuned models whose names begin with its own. Policies from
    /// before this field never did, and their decisions must stand.
    #[serde(skip_serializing_if = "is_default")]
    pub covers_fine_tunes: bool,
}

/// What a provider charges for running a tool of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fee {
    PerUse(Money),
    /// This is charged once for a reply that used the tool, however often.
    PerReply(Money),
}

impl Fee {
    pub(crate) fn for_uses(self, uses: u32) -> Money {
        match self {
            Self::PerUse(fee) => fee.times(Money::whole(uses)),
            Self::PerReply(fee) => fee.times(Money::whole(uses.min(1))),
        }
    }
}

choices! {
    /// How urgently a provider serves a call, from the cheapest to the dearest.
    ServiceTier {
        Batch = "batch",
        Flex = "flex",
        #[default]
        Standard = "standard",
        /// A tier that Talon does not know.
        Other = "other",
        Scale = "scale",
        Priority = "priority",
        /// Anthropic's `speed: fast`, and OpenAI's other name for `priority`.
        Fast = "fast",
        Ultrafast = "ultrafast",
    }
    /// What a provider charges a fee for: a tool that it runs itself, or a unit other than a token.
    BilledTool {
        #[default]
        WebSearch = "web_search",
        FileSearch = "file_search",
        CodeExecution = "code_execution",
        GoogleMaps = "google_maps",
        /// An image whose tokens the reply does not report.
        ImageGeneration = "image_generation",
        /// A second of audio that is transcribed.
        AudioSecond = "audio_second",
        /// A character that is turned into speech.
        SpokenCharacter = "spoken_character",
        /// One query with up to 100 documents to rank.
        RerankQuery = "rerank_query",
        /// A thousand tokens of cached content that are kept for an hour.
        CacheStorage = "cache_storage",
    }
}

impl ServiceTier {
    /// Whether a rule on this tier also covers the other. A provider may serve `fast` as
    /// `priority`, so a rule on either covers both.
    pub(crate) fn covers(self, other: Self) -> bool {
        let is_quick = |tier| matches!(tier, Self::Priority | Self::Fast);
        self == other || (is_quick(self) && is_quick(other))
    }
}

/// Looks things up in one provider's prices.
#[derive(Clone, Copy)]
pub(crate) struct Tariff<'a> {
    pub(crate) list: &'a PriceList,
    pub(crate) details: &'a PriceDetails,
    pub(crate) family: Family,
}

/// One model's entry in a provider's prices.
#[derive(Clone, Copy)]
pub(crate) struct Listed<'a> {
    pub(crate) name: &'a ModelName,
    standard: &'a Price,
    details: Option<&'a ModelDetails>,
}

impl Provider {
    /// The name of the entry that prices a model at this provider, if one does.
    pub fn name_in_prices(&self, model: &ModelName) -> Option<&ModelName> {
        Some(self.tariff().listed(model)?.name)
    }
}

impl<'a> Tariff<'a> {
    /// A snapshot that has no entry of its own has that of its model.
    pub(crate) fn listed(&self, model: &ModelName) -> Option<Listed<'a>> {
        let name = model.as_str();
        let for_fine_tunes = || {
            let entry = self.entry(fine_tuned_from(name)?)?;
            entry.details?.covers_fine_tunes.then_some(entry)
        };
        let in_a_cloud =
            || priced_names(self.family, name).iter().find_map(|name| self.entry(name));
        let exact = self.entry(name).or_else(|| self.entry(undated(name)));
        exact.or_else(for_fine_tunes).or_else(in_a_cloud)
    }

    fn entry(&self, name: &str) -> Option<Listed<'a>> {
        let PriceList::Models(models) = self.list else { return None };
        let (name, standard) = models.get_key_value(name)?;
        Some(Listed { name, standard, details: self.details.models.get(name) })
    }

    /// The price of a model that has no entry, or that the request does not name. It takes the
    /// highest of each rate, and is `None` if no model has a price.
    pub(crate) fn highest_price(&self, input_tokens: u64) -> Option<Price> {
        let PriceList::Models(models) = self.list else { return None };
        let rates = models.values().map(|price| *price.at(input_tokens)).reduce(Rates::higher)?;
        Some(Price { rates, long_context: None })
    }

    /// The fee for a tool that this model has used.
    pub(crate) fn fee(&self, model: Option<Listed<'_>>, tool: BilledTool) -> Option<Fee> {
        let own = model.and_then(|model| model.details?.fees.get(&tool));
        own.or(self.details.fees.get(&tool)).copied()
    }
}

impl Listed<'_> {
    /// A tier that has no price costs what the standard one does.
    pub(crate) fn price(&self, tier: ServiceTier) -> Price {
        let mut price = self.own_price(tier);
        if price.is_none() && tier == ServiceTier::Fast {
            price = self.own_price(ServiceTier::Priority);
        }
        price.unwrap_or(*self.standard)
    }

    fn own_price(&self, tier: ServiceTier) -> Option<Price> {
        let details = self.details?;
        match details.tiers.get(&tier) {
            Some(price) => Some(*price),
            None => Some(self.standard.times(*details.tier_factors.get(&tier)?)),
        }
    }

    pub(crate) fn region_factor(&self, region: &Label) -> Option<Money> {
        self.details?.region_factors.get(region).copied()
    }

    pub(crate) fn is_operators(&self) -> bool {
        self.details.is_some_and(|details| details.is_operators)
    }
}
