//! Prices what a reply says has run, part by part.
//!
//! The model and tier that the request asked for cost what they did when the call was allowed.
//! Anything else could not be known then, and costs what the policy in force says.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{FinishedWork, ModelTotal, SideWork, Work};
use crate::encoding::is_default;
use crate::ids::{Label, ModelName};
use crate::money::{AskedPrice, BilledTool, Listed, Money, PricingBasis, ServiceTier, Usage};
use crate::policy::Provider;

/// One part of a call's cost.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Charge {
    Tokens {
        /// The model whose price applied. This is `None` if the call named none that has one.
        #[serde(default, skip_serializing_if = "is_default")]
        model: Option<ModelName>,
        #[serde(default, skip_serializing_if = "is_default")]
        tier: ServiceTier,
        usage: Usage,
        basis: PricingBasis,
        cost: Money,
    },
    Fee {
        tool: BilledTool,
        uses: u32,
        cost: Money,
    },
}

impl Charge {
    /// What this part adds to the call's cost.
    pub fn cost(&self) -> Money {
        match self {
            Self::Tokens { cost, .. } | Self::Fee { cost, .. } => *cost,
        }
    }

    pub(super) fn basis(&self) -> PricingBasis {
        match self {
            Self::Tokens { basis, .. } => *basis,
            Self::Fee { .. } => PricingBasis::Table,
        }
    }
}

/// One model's tokens, with all that their price depends on besides the model.
#[derive(Clone, Copy)]
struct TokensToPrice<'w> {
    usage: Usage,
    context_tokens: u64,
    tier: Option<ServiceTier>,
    region: Option<&'w Label>,
}

/// The prices that apply to one call.
pub(super) struct CallPrices<'a> {
    pub(super) asked: &'a AskedPrice,
    /// This is `None` if the provider is gone, or if its prices are now in another currency.
    pub(super) provider: Option<&'a Provider>,
}

impl<'a> CallPrices<'a> {
    /// The first charge is for `usage`, the tokens of the model that wrote the reply.
    pub(super) fn charges(&self, usage: Usage, work: &Work) -> Vec<Charge> {
        let region = work.region.as_ref();
        let main_model = self.main_model(work.model.as_ref());
        let context_tokens = work.longest_input.unwrap_or(usage.all_input());
        let tokens = TokensToPrice { usage, context_tokens, tier: work.tier, region };
        let mut charges = vec![self.for_tokens(main_model, tokens)];
        charges.extend(work.side_work.iter().map(|side| self.for_side_work(side, region)));
        charges.extend(self.fees(work));
        charges
    }

    /// The fees for the tools and units that a reply counts. One without a price is left out.
    pub(super) fn fees(&self, work: &Work) -> Vec<Charge> {
        self.fees_of(self.main_model(work.model.as_ref()), &work.tool_uses)
    }

    fn fees_of(&self, model: Option<Listed<'a>>, uses: &BTreeMap<BilledTool, u32>) -> Vec<Charge> {
        let Some(provider) = self.provider else { return Vec::new() };
        let mut charges = Vec::new();
        for (&tool, &uses) in uses {
            if let Some(fee) = provider.tariff().fee(model, tool) {
                charges.push(Charge::Fee { tool, uses, cost: fee.for_uses(uses) });
            }
        }
        charges
    }

    /// Everything in a batch is charged at the batch tier, whatever its replies say.
    pub(super) fn of_finished_work(&self, finished: &FinishedWork) -> Vec<Charge> {
        let is_a_batch = self.asked.tier == ServiceTier::Batch;
        let mut charges = Vec::new();
        for ModelTotal { model, tier, usage, longest_input } in finished.totals.iter().cloned() {
            let tier = if is_a_batch { Some(ServiceTier::Batch) } else { tier };
            let context_tokens = longest_input.unwrap_or(self.asked.longest_input);
            let tokens = TokensToPrice { usage, context_tokens, tier, region: None };
            charges.push(if self.asked.has_alternatives {
                self.for_any_model(model, tokens)
            } else {
                self.for_tokens(self.main_model(model.as_ref()), tokens)
            });
        }
        charges.extend(self.fees_of(self.asked_model(), &finished.tool_uses));
        charges
    }

    fn listed(&self, model: Option<&ModelName>) -> Option<Listed<'a>> {
        self.provider?.tariff().listed(model?)
    }

    fn asked_model(&self) -> Option<Listed<'a>> {
        self.listed(self.asked.model.as_ref())
    }

    /// Whether a name in the reply only repeats the request's model, or an alias of it.
    fn is_asked_for(&self, model: &ModelName) -> bool {
        let target = self.provider.and_then(|provider| provider.aliases.get(model));
        self.asked.model.as_ref().is_some_and(|asked| asked == model || Some(asked) == target)
    }

    /// The entry that prices the model which wrote the reply.
    fn main_model(&self, named: Option<&ModelName>) -> Option<Listed<'a>> {
        let asked = self.asked_model();
        let Some(ran) = self.listed(named.filter(|model| !self.is_asked_for(model))) else {
            return asked;
        };
        // An operator who prices a deployment or a `-latest` name means that price to hold, whatever
        // the built-in table says of the model behind it.
        let asked_has_own_price = asked.is_some_and(|asked| asked.is_operators());
        if asked_has_own_price && !ran.is_operators() && !self.asked.has_alternatives {
            return asked;
        }
        Some(ran)
    }

    fn for_side_work(&self, side: &SideWork, region: Option<&Label>) -> Charge {
        let SideWork { model, tier, usage } = side.clone();
        let tokens = TokensToPrice { usage, context_tokens: usage.all_input(), tier, region };
        self.for_any_model(model, tokens)
    }

    /// A model without a price, other than the one that was asked for, costs the highest.
    fn for_any_model(&self, model: Option<ModelName>, tokens: TokensToPrice<'_>) -> Charge {
        let TokensToPrice { usage, context_tokens, .. } = tokens;
        let Some(model) = model.filter(|model| !self.is_asked_for(model)) else {
            return self.for_tokens(self.asked_model(), tokens);
        };
        if let Some(listed) = self.listed(Some(&model)) {
            return self.for_tokens(Some(listed), tokens);
        }
        let highest =
            self.provider.and_then(|provider| provider.tariff().highest_price(context_tokens));
        match highest {
            Some(price) => Charge::Tokens {
                model: Some(model),
                tier: ServiceTier::Standard,
                usage,
                basis: PricingBasis::HighestListed,
                cost: price.of(&usage),
            },
            None => self.for_tokens(None, tokens),
        }
    }

    /// Without a `model`, the tokens cost what those of the request's model did.
    fn for_tokens(&self, model: Option<Listed<'a>>, tokens: TokensToPrice<'_>) -> Charge {
        let TokensToPrice { usage, context_tokens, tier, region } = tokens;
        let asked = self.asked;
        let Some(model) = model else {
            let AskedPrice { model, tier, price, basis, .. } = asked.clone();
            let cost = price.in_context(&usage, context_tokens);
            return Charge::Tokens { model, tier, usage, basis, cost };
        };
        let tier = tier.unwrap_or(asked.tier);
        let is_as_asked =
            tier == asked.tier && self.asked_model().is_some_and(|asked| asked.name == model.name);
        let (price, basis) = if is_as_asked {
            (asked.price, asked.basis)
        } else {
            (model.price(tier), PricingBasis::Table)
        };
        let mut cost = price.in_context(&usage, context_tokens);
        if let Some(factor) = region.and_then(|region| model.region_factor(region)) {
            cost = cost.times(factor);
        }
        Charge::Tokens { model: Some(model.name.clone()), tier, usage, basis, cost }
    }
}
