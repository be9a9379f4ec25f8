//! What a reply says has run, besides the count of its main model's tokens.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::encoding::is_default;
use crate::ids::{Digest, Label, ModelName};
use crate::money::{BilledTool, ServiceTier, Usage};

/// The work that a provider reports. Where it is silent, what the request asked for is assumed.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// The model that wrote the reply.
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<ModelName>,
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Option<ServiceTier>,
    /// The region that the provider kept the call to.
    #[serde(skip_serializing_if = "is_default")]
    pub region: Option<Label>,
    /// The input of the longest iteration, if the reply's count adds up several. Whether the price of a
    /// long context applies depends on this, and not on their sum.
    #[serde(skip_serializing_if = "is_default")]
    pub longest_input: Option<u64>,
    /// The work whose tokens are not in the reply's own count.
    #[serde(skip_serializing_if = "is_default")]
    pub side_work: Vec<SideWork>,
    /// How often the provider ran each of its tools that has a fee.
    #[serde(skip_serializing_if = "is_default")]
    pub tool_uses: BTreeMap<BilledTool, u32>,
    /// How often an advisor answered in a stream that ended before it counted the advisor's tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub uncounted_advice: u32,
}

/// One run of a model beside the one that wrote the reply: an advisor, an image model, or a model
/// that declined before a fallback took over.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SideWork {
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<ModelName>,
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Option<ServiceTier>,
    pub usage: Usage,
}

/// The outcome of a batch or of a background response, as a later call has fetched it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct FinishedWork {
    /// The stored object that reports it. This is `None` for the one that the call is about.
    #[serde(skip_serializing_if = "is_default")]
    pub object: Option<Digest>,
    #[serde(skip_serializing_if = "is_default")]
    pub totals: Vec<ModelTotal>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_uses: BTreeMap<BilledTool, u32>,
    /// Some of the work came without a count of its tokens.
    #[serde(skip_serializing_if = "is_default")]
    pub is_uncounted: bool,
}

/// The tokens of all the requests that one model ran at one price.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelTotal {
    #[serde(skip_serializing_if = "is_default")]
    pub model: Option<ModelName>,
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Option<ServiceTier>,
    pub usage: Usage,
    /// The input of the longest request, or `None` if the provider reports only their sum.
    #[serde(skip_serializing_if = "is_default")]
    pub longest_input: Option<u64>,
}

impl FinishedWork {
    /// The most totals that a record holds.
    const TOTALS_MAX: usize = 64;
    /// The lengths of input above which some model's price rises. Requests on different sides of one
    /// are not added up.
    const PRICE_STEPS: [u64; 6] = [32_000, 100_000, 128_000, 200_000, 256_000, 272_000];

    /// Whether the provider has given the sum of a batch's tokens, and not each request's results.
    pub(super) fn is_only_a_sum(&self) -> bool {
        self.totals.iter().any(|total| total.longest_input.is_none())
    }

    /// Adds the tokens of one or more requests.
    pub fn add(&mut self, new: ModelTotal) {
        let step = |total: &ModelTotal| {
            let input = total.longest_input?;
            Some(Self::PRICE_STEPS.partition_point(|above| input > *above))
        };
        let has_same_price = |known: &&mut ModelTotal| {
            known.model == new.model && known.tier == new.tier && step(known) == step(&new)
        };
        if let Some(known) = self.totals.iter_mut().find(has_same_price) {
            known.usage = known.usage.plus(&new.usage);
            known.longest_input = known.longest_input.max(new.longest_input);
        } else if self.totals.len() < Self::TOTALS_MAX {
            self.totals.push(new);
        } else {
            self.is_uncounted = true;
        }
    }
}

impl Work {
    /// The most entries of side work that a record holds.
    const SIDE_WORK_MAX: usize = 32;

    /// Adds an entry. Once the list is full, its tokens join those of the last entry for the same
    /// model, or else of the last entry of all.
    pub fn add_side_work(&mut self, entry: SideWork) {
        if self.side_work.len() < Self::SIDE_WORK_MAX {
            return self.side_work.push(entry);
        }
        let same_model = self.side_work.iter().rposition(|known| known.model == entry.model);
        let known = &mut self.side_work[same_model.unwrap_or(Self::SIDE_WORK_MAX - 1)];
        known.usage = known.usage.plus(&entry.usage);
    }
}
