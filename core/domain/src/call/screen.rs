//! The rules that need no state: where a request may go, and in what form.

use std::collections::BTreeSet;

use super::{Call, Verdict};
use crate::content::{Content, Finding, Tier, Zone};
use crate::denial::Denial;
use crate::ids::{AgentName, Label, ModelName, ProviderName, ToolName};
use crate::money::{PricingBasis, Quote, undated};
use crate::policy::{
    Agent, Egress, EgressRule, Generation, Layer, List, Organization, Permission, PiiAction,
    Provider, Rules, ToolAction, ToolContent, Unpriced,
};
use crate::route::Route;

/// The three layers of policy that meet in one call.
pub(super) struct Screen<'a> {
    organization: &'a Organization,
    agent: &'a Agent,
    pub(super) provider_name: &'a ProviderName,
    pub(super) provider: &'a Provider,
    /// Whether Talon expects to see the reply.
    settles: bool,
}

impl Generation {
    /// Judges content by itself. The caller learns from this how to rewrite a body, before the
    /// writer decides with budgets and the rest of the state.
    ///
    /// The result is `None` if the agent, the provider or the route is unknown. The writer then
    /// denies the call and says why.
    pub fn screen(&self, agent: &AgentName, call: &Call, content: &Content) -> Option<Verdict> {
        let screen = Screen::new(self, self.agent(agent)?, call).ok()?;
        let route = call.readable_route().ok()?;
        Some(screen.judge(route, content))
    }
}

/// The list that forbids a tool, and the layer that it is written in.
pub(super) struct ToolRule {
    pub(super) layer: Layer,
    pub(super) list: List,
}

/// Finds the first rule that forbids a tool.
pub(super) fn rule_against_tool(
    organization: &Organization,
    provider: Option<&Provider>,
    agent: &Agent,
    tool: &ToolName,
) -> Option<ToolRule> {
    let layers = [
        (Layer::Organization, Some(&organization.rules.tools)),
        (Layer::Provider, provider.map(|provider| &provider.tools)),
        (Layer::Agent, Some(&agent.rules.tools)),
    ];
    for (layer, lists) in layers {
        if let Some(lists) = lists
            && let Some(list) = lists.refuses(tool.as_str(), &[])
        {
            return Some(ToolRule { layer, list });
        }
    }
    None
}

impl<'a> Screen<'a> {
    /// Finds the layers that apply to a call. It fails if the call goes to no single provider.
    pub(super) fn new(
        generation: &'a Generation,
        agent: &'a Agent,
        call: &Call,
    ) -> Result<Self, Denial> {
        let (provider_name, provider) = generation.provider_of(call)?;
        let organization = &generation.policy().organization;
        Ok(Self { organization, agent, provider_name, provider, settles: call.settles() })
    }

    pub(super) fn has_egress_rules(&self) -> bool {
        self.layers().iter().any(|(_, rules)| rules.egress.is_some())
    }

    /// Every rule is checked, so that one record names all that must change.
    pub(super) fn judge(&self, route: Route, content: &Content) -> Verdict {
        let mut verdict = Verdict {
            tier: self.tier(&self.organization.rules, content),
            tool_content: self.organization.tool_content,
            resolved_model: content.models.first().and_then(|model| self.alias(model)).cloned(),
            ..Verdict::default()
        };
        self.check_provider(&mut verdict);
        self.check_personal_data(content, &mut verdict);
        self.check_uninspected(content, &mut verdict);
        self.check_price(route, content, &mut verdict);
        self.check_tiers(content, &mut verdict);
        if route.has_body() {
            self.check_models(content, &mut verdict);
        }
        self.check_tools(content, &mut verdict);
        verdict
    }

    fn layers(&self) -> [(Layer, &'a Rules); 2] {
        [(Layer::Organization, &self.organization.rules), (Layer::Agent, &self.agent.rules)]
    }

    fn alias(&self, model: &ModelName) -> Option<&'a ModelName> {
        self.provider.aliases.get(model)
    }

    /// Whether one layer's rules look at a finding.
    fn counts(&self, rules: &Rules, finding: &Finding) -> bool {
        let enforced = self.organization.tool_content == ToolContent::Enforce;
        (enforced || finding.zone != Zone::ToolContent) && rules.entities.cover(finding)
    }

    /// The tier is taken before redaction, which can miss what a detector does not know.
    fn tier(&self, rules: &Rules, content: &Content) -> Tier {
        let counted = content.findings.iter().filter(|finding| self.counts(rules, finding));
        counted.map(|finding| finding.tier).max().unwrap_or_default()
    }

    fn check_provider(&self, verdict: &mut Verdict) {
        for (layer, rules) in self.layers() {
            if !rules.providers.is_empty() && !rules.providers.contains(self.provider_name) {
                verdict.denials.push(Denial::ProviderNotAllowed { layer });
            }
        }
        let region = self.provider.region.as_ref().map(Label::as_str);
        if self.organization.eu_only && !matches!(region, Some("EU" | "LOCAL")) {
            verdict.denials.push(Denial::RegionNotAllowed);
        }
    }

    /// What one layer asks to be done about a finding.
    fn layer_action(&self, rules: &Rules, finding: &Finding) -> PiiAction {
        if self.counts(rules, finding) { rules.pii_action } else { PiiAction::Allow }
    }

    /// The stricter of what the organization and the agent ask for.
    fn asked_action(&self, finding: &Finding) -> PiiAction {
        let shared = self.layer_action(&self.organization.rules, finding);
        let own = self.layer_action(&self.agent.rules, finding);
        shared.max(own)
    }

    /// What is done about a finding. One that cannot be redacted is at least reported.
    fn taken_action(&self, finding: &Finding) -> PiiAction {
        match self.asked_action(finding) {
            PiiAction::Redact if matches!(finding.zone, Zone::Signed | Zone::Fixed) => {
                PiiAction::Warn
            }
            action => action,
        }
    }

    fn check_personal_data(&self, content: &Content, verdict: &mut Verdict) {
        for (layer, rules) in self.layers() {
            let entities = entities_where(content, |finding| {
                self.layer_action(rules, finding) == PiiAction::Block
            });
            if !entities.is_empty() {
                verdict.denials.push(Denial::PiiBlocked { layer, entities });
            }
        }
        // A query is the caller's own. The provider wrote its signed reasoning itself and has seen
        // it, so that passes unless policy says otherwise.
        self.check_unredactable(Zone::Fixed, content, verdict);
        if self.organization.unredactable == Permission::Deny {
            self.check_unredactable(Zone::Signed, content, verdict);
        }
        verdict.actions =
            content.findings.iter().map(|finding| self.taken_action(finding)).collect();
    }

    fn check_unredactable(&self, zone: Zone, content: &Content, verdict: &mut Verdict) {
        let entities = entities_where(content, |finding| {
            finding.zone == zone && self.asked_action(finding) == PiiAction::Redact
        });
        if !entities.is_empty() {
            verdict
                .denials
                .push(Denial::PiiUnredactable { signed: zone == Zone::Signed, entities });
        }
    }

    fn check_uninspected(&self, content: &Content, verdict: &mut Verdict) {
        if self.organization.uninspected == Permission::Deny && !content.not_inspected.is_empty() {
            verdict.denials.push(Denial::Uninspected { kinds: content.not_inspected.clone() });
        }
    }

    /// The estimate is that of the dearest model that may serve the call.
    fn check_price(&self, route: Route, content: &Content, verdict: &mut Verdict) {
        if route.is_free() {
            self.take_quote(Quote::free(), verdict);
            return;
        }
        let named = content.models.iter().map(|model| Some(self.alias(model).unwrap_or(model)));
        let unnamed = content.may_use_unnamed_model().then_some(None);
        for model in named.chain(unnamed) {
            let Some(quote) = self.quote(model, content) else {
                verdict.estimate = None;
                verdict.denials.push(Denial::Unpriced { model: model.cloned() });
                return;
            };
            if verdict.estimate.is_none_or(|dearest| quote.estimate.cost > dearest.cost) {
                self.take_quote(quote, verdict);
            }
        }
    }

    /// Prices the call for one model. The result is `None` if there is no price that policy
    /// accepts.
    fn quote(&self, model: Option<&ModelName>, content: &Content) -> Option<Quote> {
        let name = model.map(ModelName::as_str);
        let assumed_output_tokens = self.organization.assumed_output_tokens;
        let quote =
            self.provider.prices.quote(name, content, assumed_output_tokens, self.settles)?;
        let is_a_guess = quote.estimate.basis == PricingBasis::HighestListed;
        if is_a_guess && self.organization.unpriced == Unpriced::Deny {
            return None;
        }
        Some(quote)
    }

    fn take_quote(&self, quote: Quote, verdict: &mut Verdict) {
        verdict.estimate = Some(quote.estimate);
        verdict.set_reserved_price(self.settles.then_some(quote.price));
    }

    fn check_tiers(&self, content: &Content, verdict: &mut Verdict) {
        for (layer, rules) in self.layers() {
            if let Some(egress) = &rules.egress {
                verdict.denials.extend(self.egress_denial(
                    layer,
                    egress,
                    self.tier(rules, content),
                ));
            }
        }
        for (layer, rules) in self.layers() {
            let tier = self.tier(rules, content);
            if let Some(max) = rules.max_tier
                && tier > max
            {
                verdict.denials.push(Denial::TierExceeded { layer, tier, max });
            }
        }
    }

    fn egress_denial(&self, layer: Layer, egress: &Egress, tier: Tier) -> Option<Denial> {
        let mut rules = egress.rules.iter().filter(|rule| rule.tier == tier).peekable();
        let tier_has_rules = rules.peek().is_some();
        let is_allowed = if tier_has_rules {
            rules.any(|rule| self.is_allowed_by(rule))
        } else {
            egress.default == Permission::Allow
        };
        if is_allowed { None } else { Some(Denial::Egress { layer, tier, tier_has_rules }) }
    }

    fn is_allowed_by(&self, rule: &EgressRule) -> bool {
        rule.any_provider
            || rule.providers.contains(self.provider_name)
            || self.provider.region.as_ref().is_some_and(|region| rule.regions.contains(region))
    }

    fn check_models(&self, content: &Content, verdict: &mut Verdict) {
        let layers = [
            (Layer::Organization, &self.organization.rules.models),
            (Layer::Provider, &self.provider.models),
            (Layer::Agent, &self.agent.rules.models),
        ];
        for (layer, lists) in layers {
            verdict.denials.extend(content.models.iter().find_map(|asked| {
                let model = self.alias(asked).unwrap_or(asked);
                let others = [asked.as_str(), undated(model.as_str())];
                let list = lists.refuses(model.as_str(), &others)?;
                Some(Denial::ModelNotAllowed { layer, list, model: model.clone() })
            }));
        }
        if content.may_use_unnamed_model() && layers.iter().any(|(_, lists)| !lists.is_empty()) {
            verdict.denials.push(Denial::ModelRequired);
        }
    }

    fn check_tools(&self, content: &Content, verdict: &mut Verdict) {
        let shared = self.provider.tool_action.unwrap_or(self.organization.rules.tool_action);
        let blocks = shared.max(self.agent.rules.tool_action) == ToolAction::Block;
        let mut denial = None;
        for (index, tool) in (0..).zip(&content.tools) {
            let rule = rule_against_tool(self.organization, Some(self.provider), self.agent, tool);
            let Some(ToolRule { layer, list }) = rule else { continue };
            verdict.forbidden_tools.push(index);
            if denial.is_none() && (blocks || content.fixed_tools.contains(tool)) {
                denial =
                    Some(Denial::ToolForbidden { layer, list, tool: tool.clone(), fixed: !blocks });
            }
        }
        verdict.denials.extend(denial);
    }
}

/// The entity types of the findings that meet a condition.
fn entities_where(content: &Content, condition: impl Fn(&Finding) -> bool) -> BTreeSet<Label> {
    let found = content.findings.iter().filter(|finding| condition(finding));
    found.map(|finding| finding.entity.clone()).collect()
}
