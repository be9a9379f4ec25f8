//! The rules that need no state: where a request may go, and in what form.

use std::collections::BTreeSet;

use super::name_rules::{NameRules, ToolRule};
use super::pricing::Pricing;
use super::{Call, Verdict};
use crate::content::{Content, Finding, Tier, Zone};
use crate::denial::Denial;
use crate::ids::{AgentName, Label, ModelName, ProviderName, ToolName};
use crate::money::{BilledTool, ServiceTier};
use crate::policy::{
    Agent, Egress, EgressRule, Generation, Layer, NamedTool, Organization, Permission, PiiAction,
    Provider, Rules, ToolAction, ToolContent,
};
use crate::route::Route;

/// The three layers of policy that meet in one call.
pub(super) struct Screen<'a> {
    organization: &'a Organization,
    agent: &'a Agent,
    pub(super) provider_name: &'a ProviderName,
    pub(super) provider: &'a Provider,
    /// The provider that the caller named, if this try goes to one of its fallbacks.
    primary: Option<&'a Provider>,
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

impl<'a> Screen<'a> {
    /// Finds the layers that apply to a call. It fails if the call goes to no single provider.
    pub(super) fn new(
        generation: &'a Generation,
        agent: &'a Agent,
        call: &Call,
    ) -> Result<Self, Denial> {
        let (provider_name, provider) = generation.provider_of(call)?;
        let organization = &generation.policy().organization;
        let primary = call.fallback_of().and_then(|name| generation.policy().providers.get(name));
        Ok(Self { organization, agent, provider_name, provider, primary, settles: call.settles() })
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
            self.check_service_tiers(route, content, &mut verdict);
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

    fn check_price(&self, route: Route, content: &Content, verdict: &mut Verdict) {
        let Self { organization, provider, primary, settles, .. } = *self;
        let forwarded = content.provider_tools.keys();
        let forwarded = forwarded.filter(|tool| self.rule_against(tool, content).is_none());
        let billed_tools = forwarded.filter_map(BilledTool::named).collect();
        let pricing = Pricing { organization, provider, primary, settles };
        if let Err(denial) = pricing.reserve(route, content, &billed_tools, verdict) {
            verdict.denials.push(denial);
        }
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

    fn name_rules(&self) -> NameRules<'a> {
        let Self { organization, agent, provider, .. } = *self;
        NameRules { organization, provider: Some(provider), agent }
    }

    fn check_models(&self, content: &Content, verdict: &mut Verdict) {
        let rules = self.name_rules();
        verdict.denials.extend(rules.against_models(&content.models));
        if content.may_use_unnamed_model() && rules.has_model_lists() {
            verdict.denials.push(Denial::ModelRequired);
        }
    }

    /// A request that names no tier asks for the standard one.
    fn check_service_tiers(&self, route: Route, content: &Content, verdict: &mut Verdict) {
        if route.is_free() {
            return;
        }
        let implied = content.service_tiers.is_empty().then_some(ServiceTier::Standard);
        for (layer, rules) in self.layers() {
            let forbidden = &rules.forbidden_service_tiers;
            let mut asked = content.service_tiers.iter().copied().chain(implied);
            if let Some(tier) = asked.find(|tier| forbidden.iter().any(|rule| rule.covers(*tier))) {
                verdict.denials.push(Denial::ServiceTierForbidden { layer, tier });
            }
        }
    }

    fn rule_against(&self, name: &ToolName, content: &Content) -> Option<ToolRule> {
        let provider_tool = content.provider_tools.get(name);
        self.name_rules().against_tool(NamedTool { name, provider_tool, is_called: false })
    }

    fn check_tools(&self, content: &Content, verdict: &mut Verdict) {
        let shared = self.provider.tool_action.unwrap_or(self.organization.rules.tool_action);
        let blocks = shared.max(self.agent.rules.tool_action) == ToolAction::Block;
        let mut denial = None;
        for (index, tool) in (0..).zip(&content.tools) {
            let Some(ToolRule { layer, list }) = self.rule_against(tool, content) else { continue };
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
