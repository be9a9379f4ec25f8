//! The rules that need no state: where a request may go, and in what form.

use std::collections::BTreeSet;

use super::{Call, Verdict};
use crate::content::{Content, Finding, Tier, Zone};
use crate::denial::Denial;
use crate::ids::{AgentName, Label, ModelName, ProviderName, ToolName};
use crate::money::{Estimate, Price, PricingBasis, undated};
use crate::policy::{
    Agent, Egress, Generation, Layer, List, Organization, Permission, PiiAction, Provider, Rules,
    ToolAction, ToolContent, Unpriced,
};
use crate::route::Route;

/// The three layers of policy that meet in one call.
pub(crate) struct Screen<'a> {
    pub(crate) organization: &'a Organization,
    pub(crate) agent: &'a Agent,
    pub(crate) provider_name: &'a ProviderName,
    pub(crate) provider: &'a Provider,
    pub(crate) settles: bool,
}

impl Generation {
    /// Judges content by itself. The caller learns from this how to rewrite a body, before the
    /// writer decides with budgets and the rest of the state.
    pub fn screen(&self, agent: &AgentName, call: &Call, content: &Content) -> Option<Verdict> {
        let (provider_name, provider) = self.provider_of(call).ok()?;
        let (organization, agent) = (&self.policy().organization, self.agent(agent)?);
        let screen =
            Screen { organization, agent, provider_name, provider, settles: call.settles() };
        Some(screen.judge(call.readable_route().ok()?, content))
    }
}

pub(crate) fn refused_tool(
    organization: &Organization,
    provider: Option<&Provider>,
    agent: &Agent,
    tool: &ToolName,
) -> Option<(Layer, List)> {
    let layers = [
        (Layer::Organization, Some(&organization.rules.tools)),
        (Layer::Provider, provider.map(|provider| &provider.tools)),
        (Layer::Agent, Some(&agent.rules.tools)),
    ];
    layers.into_iter().find_map(|(layer, lists)| Some((layer, lists?.refuses(tool.as_str(), &[])?)))
}

impl<'a> Screen<'a> {
    /// Every rule is checked, so that one record names all that must change.
    pub(crate) fn judge(&self, route: Route, content: &Content) -> Verdict {
        let mut verdict = Verdict {
            tier: self.tier(&self.organization.rules, content),
            tool_content: self.organization.tool_content,
            resolved_model: content.models.first().and_then(|it| self.alias(it)).cloned(),
            ..Verdict::default()
        };
        self.check_provider(&mut verdict);
        self.check_personal_data(content, &mut verdict);
        self.check_price(route, content, &mut verdict);
        self.check_tiers(content, &mut verdict);
        if route.has_body() {
            self.check_models(content, &mut verdict);
        }
        self.check_tools(content, &mut verdict);
        verdict
    }

    pub(crate) fn layers(&self) -> [(Layer, &'a Rules); 2] {
        [(Layer::Organization, &self.organization.rules), (Layer::Agent, &self.agent.rules)]
    }

    fn alias(&self, model: &ModelName) -> Option<&'a ModelName> {
        self.provider.aliases.get(model)
    }

    fn counts(&self, rules: &Rules, finding: &Finding) -> bool {
        let enforced = self.organization.tool_content == ToolContent::Enforce;
        (enforced || finding.zone != Zone::ToolContent) && rules.entities.cover(finding)
    }

    /// Taken before redaction, which can miss what a detector does not know.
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

    fn check_personal_data(&self, content: &Content, verdict: &mut Verdict) {
        let asked = |rules: &Rules, finding: &Finding| match self.counts(rules, finding) {
            true => rules.pii_action,
            false => PiiAction::Allow,
        };
        let action = |finding: &Finding| {
            asked(&self.organization.rules, finding).max(asked(&self.agent.rules, finding))
        };
        let entities = |wanted: &dyn Fn(&Finding) -> bool| {
            let found = content.findings.iter().filter(|finding| wanted(finding));
            Some(found.map(|finding| finding.entity.clone()).collect::<BTreeSet<_>>())
                .filter(|entities| !entities.is_empty())
        };
        for (layer, rules) in self.layers() {
            let blocked = entities(&|finding| asked(rules, finding) == PiiAction::Block);
            verdict.denials.extend(blocked.map(|entities| Denial::PiiBlocked { layer, entities }));
        }
        // The provider wrote its signed reasoning itself and has seen it, so that passes unless
        // policy says otherwise. A query is the caller's own.
        let strict = self.organization.unredactable == Permission::Deny;
        for (zone, refused) in [(Zone::Fixed, true), (Zone::Signed, strict)] {
            let stuck =
                entities(&|it| refused && it.zone == zone && action(it) == PiiAction::Redact);
            let signed = zone == Zone::Signed;
            verdict
                .denials
                .extend(stuck.map(|entities| Denial::PiiUnredactable { signed, entities }));
        }
        let taken = |finding: &Finding| match (action(finding), finding.zone) {
            (PiiAction::Redact, Zone::Signed | Zone::Fixed) => PiiAction::Warn,
            (action, _) => action,
        };
        verdict.actions = content.findings.iter().map(taken).collect();

        if self.organization.uninspected == Permission::Deny && !content.not_inspected.is_empty() {
            verdict.denials.push(Denial::Uninspected { kinds: content.not_inspected.clone() });
        }
    }

    /// The estimate is that of the dearest model that may serve the call.
    fn check_price(&self, route: Route, content: &Content, verdict: &mut Verdict) {
        if route.is_free() {
            verdict.estimate = Some(Estimate::FREE);
            verdict.reserved_at = self.settles.then(Price::default);
            return;
        }
        let named = content.models.iter().map(|model| Some(self.alias(model).unwrap_or(model)));
        let unnamed = (content.unnamed_model || content.models.is_empty()).then_some(None);
        for model in named.chain(unnamed) {
            let (name, assumed) =
                (model.map(ModelName::as_str), self.organization.assumed_output_tokens);
            let estimate =
                self.provider.prices.estimate(name, content, (assumed, self.settles)).filter(
                    |(it, _)| {
                        it.basis != PricingBasis::HighestListed
                            || self.organization.unpriced != Unpriced::Deny
                    },
                );
            let Some((estimate, price)) = estimate else {
                verdict.estimate = None;
                verdict.denials.push(Denial::Unpriced { model: model.cloned() });
                return;
            };
            if verdict.estimate.is_none_or(|dearest| estimate.cost > dearest.cost) {
                (verdict.estimate, verdict.reserved_at) =
                    (Some(estimate), self.settles.then_some(price));
            }
        }
    }

    fn check_tiers(&self, content: &Content, verdict: &mut Verdict) {
        for (layer, rules) in self.layers() {
            let tier = self.tier(rules, content);
            let refused = rules.egress.as_ref().and_then(|egress| self.egress(layer, egress, tier));
            verdict.denials.extend(refused);
        }
        for (layer, rules) in self.layers() {
            let tier = self.tier(rules, content);
            let passed = rules.max_tier.filter(|max| tier > *max);
            verdict.denials.extend(passed.map(|max| Denial::TierExceeded { layer, tier, max }));
        }
    }

    fn egress(&self, layer: Layer, egress: &Egress, tier: Tier) -> Option<Denial> {
        let mut rules = egress.rules.iter().filter(|rule| rule.tier == tier).peekable();
        let tier_has_rules = rules.peek().is_some();
        let allowed = match tier_has_rules {
            false => egress.default == Permission::Allow,
            true => rules.any(|rule| {
                rule.any_provider
                    || rule.providers.contains(self.provider_name)
                    || self.provider.region.as_ref().is_some_and(|it| rule.regions.contains(it))
            }),
        };
        (!allowed).then_some(Denial::Egress { layer, tier, tier_has_rules })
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
        let unnamed = content.unnamed_model || content.models.is_empty();
        if unnamed && layers.iter().any(|(_, lists)| !lists.is_empty()) {
            verdict.denials.push(Denial::ModelRequired);
        }
    }

    fn check_tools(&self, content: &Content, verdict: &mut Verdict) {
        let shared = self.provider.tool_action.unwrap_or(self.organization.rules.tool_action);
        let blocks = shared.max(self.agent.rules.tool_action) == ToolAction::Block;
        let mut denial = None;
        for (at, tool) in (0..).zip(&content.tools) {
            let refused = refused_tool(self.organization, Some(self.provider), self.agent, tool);
            let Some((layer, list)) = refused else { continue };
            verdict.forbidden_tools.push(at);
            if denial.is_none() && (blocks || content.fixed_tools.contains(tool)) {
                let (tool, fixed) = (tool.clone(), !blocks);
                denial = Some(Denial::ToolForbidden { layer, list, tool, fixed });
            }
        }
        verdict.denials.extend(denial);
    }
}
