//! What a reply, or one event of it, says has run: the model, the tier, other models and tools.
//!
//! A family's module fills in a [`ReportedWork`] with the provider's own words. Only those that are
//! fit for the log go on into the facts.

use std::collections::BTreeMap;

use talon_domain::call::{SideWork, Work};
use talon_domain::ids::ModelName;
use talon_domain::money::{BilledTool, ServiceTier, Usage};

use crate::Detectors;
use crate::json::Value;
use crate::providers::ReplyFormat;

/// A longer name of a model is not recorded, so that many of them still fit a record.
const MODEL_BYTES_MAX: usize = 128;

/// An empty string stands for something that the provider does not say.
#[derive(Default)]
pub(crate) struct ReportedWork<'d> {
    pub(crate) model: &'d str,
    pub(crate) tier: &'d str,
    pub(crate) region: &'d str,
    pub(crate) longest_input: Option<u64>,
    pub(crate) side_work: Vec<ReportedSideWork<'d>>,
    /// How often each tool has run so far.
    pub(crate) tool_uses: Vec<(BilledTool, u64)>,
}

pub(crate) struct ReportedSideWork<'d> {
    pub(crate) model: &'d str,
    pub(crate) tier: Option<ServiceTier>,
    pub(crate) usage: Usage,
}

impl ReportedWork<'_> {
    /// Notes the uses of a tool, if there were any.
    pub(crate) fn add_uses(&mut self, tool: BilledTool, uses: u64) {
        if uses > 0 {
            self.tool_uses.push((tool, uses));
        }
    }

    /// Brings the facts up to date. What an event says replaces what earlier ones said, since the
    /// figures in a stream are running totals.
    pub(crate) fn update(self, work: &mut Work, detectors: &Detectors) {
        let model_named = |name: &str| -> Option<ModelName> {
            let model = name.parse().ok()?;
            (name.len() <= MODEL_BYTES_MAX && !detectors.finds_in(name)).then_some(model)
        };
        let known_model = work.model.as_ref().map_or("", ModelName::as_str);
        if !self.model.is_empty() && self.model != known_model {
            work.model = model_named(self.model);
        }
        if let Some(tier) = tier_named(self.tier) {
            work.tier = Some(tier);
        }
        if !self.region.is_empty() && !detectors.finds_in(self.region) {
            work.region = self.region.to_ascii_lowercase().parse().ok();
        }
        work.longest_input = self.longest_input.or(work.longest_input);
        if !self.side_work.is_empty() {
            work.side_work.clear();
        }
        for ReportedSideWork { model, tier, usage } in self.side_work {
            work.add_side_work(SideWork { model: model_named(model), tier, usage });
        }
        for (tool, uses) in self.tool_uses {
            let known = work.tool_uses.entry(tool).or_default();
            *known = u32::try_from(uses).unwrap_or(u32::MAX).max(*known);
        }
    }
}

/// What a reply says about stored objects, in the provider's own ids.
#[derive(Default)]
pub(crate) struct StoredInReply<'d> {
    /// The objects that were made for the caller. An id that the reply only repeats is not one.
    pub(crate) created: Vec<&'d str>,
    /// The id of each batch that has a file of results, with the id of that file.
    pub(crate) results_files: Vec<(&'d str, &'d str)>,
    pub(crate) finished: Vec<ReportedOutcome<'d>>,
}

/// The end of a batch or of a background response.
#[derive(Default)]
pub(crate) struct ReportedOutcome<'d> {
    /// The stored object that has ended.
    pub(crate) id: &'d str,
    /// The replies that the provider charges for. There is none if all the work has failed.
    pub(crate) replies: Vec<BilledReply<'d>>,
    /// The one reply's counts are the sum of many requests.
    pub(crate) is_a_sum: bool,
    /// The provider may have done work that it does not count here.
    pub(crate) is_uncounted: bool,
}

/// One model's reply inside another document, with the format that reads its counts.
#[derive(Clone, Copy)]
pub(crate) struct BilledReply<'d> {
    pub(crate) format: &'static dyn ReplyFormat,
    pub(crate) reply: Value<'d>,
}

/// Work whose result an event of a stream carries, long before the last event accounts for it.
#[derive(Clone, Copy)]
pub(crate) enum ShownWork {
    Use(BilledTool),
    Advice,
}

/// All that a stream has shown. A caller that hangs up before the last event must still pay for it.
#[derive(Default)]
pub(crate) struct ShownTotals {
    tool_uses: BTreeMap<BilledTool, u32>,
    advice: u32,
}

impl ShownTotals {
    pub(crate) fn add(&mut self, shown: ShownWork) {
        let count = match shown {
            ShownWork::Use(tool) => self.tool_uses.entry(tool).or_default(),
            ShownWork::Advice => &mut self.advice,
        };
        *count = count.saturating_add(1);
    }

    /// Fills in for the provider's own account, in a stream that has ended without it.
    pub(crate) fn complete(&self, work: &mut Work) {
        for (tool, uses) in &self.tool_uses {
            let known = work.tool_uses.entry(*tool).or_default();
            *known = (*known).max(*uses);
        }
        if work.side_work.is_empty() {
            work.uncounted_advice = self.advice;
        }
    }
}

/// The tier that any provider means by a word. It is `None` for one that leaves the choice open.
pub(crate) fn tier_named(word: &str) -> Option<ServiceTier> {
    if word.is_empty() {
        return None;
    }
    let word = word.to_ascii_lowercase();
    // Google writes some of its words in full, as in `ON_DEMAND_FLEX`.
    let word = word.trim_start_matches("service_tier_").trim_start_matches("on_demand_");
    Some(match word {
        "auto" | "unspecified" | "traffic_type_unspecified" => return None,
        "default" | "standard" | "standard_only" | "on_demand" => ServiceTier::Standard,
        "batch" => ServiceTier::Batch,
        "flex" => ServiceTier::Flex,
        "scale" | "reserved" => ServiceTier::Scale,
        "priority" => ServiceTier::Priority,
        "fast" => ServiceTier::Fast,
        "ultrafast" => ServiceTier::Ultrafast,
        _ => ServiceTier::Other,
    })
}
