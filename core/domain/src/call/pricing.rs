//! Prices a request before it is sent, at the dearest model, tier and tools that it asks for.

use std::collections::BTreeSet;

use super::Verdict;
use crate::content::Content;
use crate::denial::Denial;
use crate::ids::ModelName;
use crate::money::{AskedPrice, BilledTool, Money, PricingBasis, Quote, ServiceTier};
use crate::policy::{Organization, Provider, Unpriced};
use crate::route::{Billing, Route};

/// What it takes to price one request.
pub(super) struct Pricing<'a> {
    pub(super) organization: &'a Organization,
    pub(super) provider: &'a Provider,
    /// The provider that the caller named, if this is one of its fallbacks.
    pub(super) primary: Option<&'a Provider>,
    /// Whether Talon expects to see the reply.
    pub(super) settles: bool,
}

impl<'a> Pricing<'a> {
    /// Gives the verdict its estimate and its reserved price, or denies a model without a price.
    ///
    /// `tools` are those that go on to the provider, and that it may charge a fee for.
    pub(super) fn reserve(
        &self,
        route: Route,
        content: &'a Content,
        tools: &BTreeSet<BilledTool>,
        verdict: &mut Verdict,
    ) -> Result<(), Denial> {
        let mut quote = Quote::free();
        match route.billing() {
            Billing::Tokens | Billing::TokensOrUnits => {
                return self.reserve_for_a_model(route, content, tools, verdict);
            }
            Billing::Batch => return self.reserve_batch(content, verdict),
            Billing::Fees => {
                quote.estimate.basis = PricingBasis::Table;
                self.add_units(None, content, &mut quote);
            }
            Billing::Free => {}
        }
        self.take(quote, verdict);
        Ok(())
    }

    fn reserve_for_a_model(
        &self,
        route: Route,
        content: &'a Content,
        tools: &BTreeSet<BilledTool>,
        verdict: &mut Verdict,
    ) -> Result<(), Denial> {
        let default_model = route.default_model();
        let named = content.models.iter().map(|model| Some(self.priced_name(model)));
        let mut models = named.chain(content.may_use_unnamed_model().then_some(None));
        let main_model = models.next().flatten().or(default_model.as_ref());
        let main = self.quote(main_model, content)?;
        let mut dearest = main;
        let mut has_alternatives = false;
        for model in models {
            has_alternatives = true;
            let quote = self.quote(model, content)?;
            if quote.estimate.cost > dearest.estimate.cost {
                dearest = quote;
            }
        }
        self.add_units(main_model, content, &mut dearest);
        if !self.settles {
            self.take(dearest, verdict);
            return Ok(());
        }

        for tool in tools {
            dearest.add_fee(self.fee(main_model, *tool, 1));
        }
        self.take(dearest, verdict);
        let tier = content.dearest_tier();
        let recorded_name = verdict.resolved_model.as_ref().or(content.models.first());
        if has_alternatives || tier != ServiceTier::Standard || main_model != recorded_name {
            verdict.asked_price = Some(Box::new(AskedPrice {
                model: main_model.cloned(),
                tier,
                price: main.price,
                basis: main.estimate.basis,
                has_alternatives,
                longest_input: 0,
                has_tool_fees: false,
            }));
        }
        Ok(())
    }

    /// The name under which a model is priced. A fallback that knows nothing of a name is taken to
    /// mean by it what the primary provider does.
    pub(super) fn priced_name(&self, model: &'a ModelName) -> &'a ModelName {
        if let Some(target) = self.provider.aliases.get(model) {
            return target;
        }
        match self.primary.and_then(|primary| primary.aliases.get(model)) {
            Some(target) if self.provider.tariff().listed(model).is_none() => target,
            _ => model,
        }
    }

    /// Prices the call for one model, unless there is no price that policy accepts.
    fn quote(&self, model: Option<&ModelName>, content: &Content) -> Result<Quote, Denial> {
        let assumed_output_tokens = self.organization.assumed_output_tokens;
        let quote =
            self.provider.tariff().quote(model, content, assumed_output_tokens, self.settles);
        self.accept(quote, model)
    }

    /// Denies a model that has no price, or only a guess that policy does not take.
    pub(super) fn accept(
        &self,
        quote: Option<Quote>,
        model: Option<&ModelName>,
    ) -> Result<Quote, Denial> {
        let refuses_guesses = self.organization.unpriced == Unpriced::Deny;
        match quote {
            Some(quote) if quote.estimate.basis != PricingBasis::HighestListed => Ok(quote),
            Some(guess) if !refuses_guesses => Ok(guess),
            _ => Err(Denial::Unpriced { model: model.cloned() }),
        }
    }

    /// Whether policy accepts the price that a request for this model alone would get.
    pub(super) fn accepts(&self, model: &'a ModelName) -> bool {
        self.quote(Some(self.priced_name(model)), &Content::default()).is_ok()
    }

    fn add_units(&self, model: Option<&ModelName>, content: &Content, quote: &mut Quote) {
        for (unit, count) in &content.units {
            quote.add_fee(self.fee(model, *unit, *count));
        }
    }

    pub(super) fn fee(&self, model: Option<&ModelName>, tool: BilledTool, uses: u32) -> Money {
        let tariff = self.provider.tariff();
        let listed = model.and_then(|model| tariff.listed(model));
        tariff.fee(listed, tool).map_or(Money::ZERO, |fee| fee.for_uses(uses))
    }

    pub(super) fn take(&self, quote: Quote, verdict: &mut Verdict) {
        verdict.estimate = Some(quote.estimate);
        verdict.reserved_at = self.settles.then_some(quote.price);
    }
}
