//! The rules that need no state: where a request may go, and in what form.

use super::name_rules::{NameRules, ToolRule};
use super::pricing::Pricing;
use super::{Call, RULES_VERSION, Verdict};
use crate::content::{Content, Tier};
use crate::denial::Denial;
use crate::ids::{AgentName, ModelName, ProviderName, ToolName};
use crate::money::{BilledTool, ServiceTier};
use crate::policy::{
    Agent, Egress, EgressRule, Generation, Layer, NamedTool, Organization, Permission, Provider,
    Rules, Target, ToolAction,
};
use crate::route::{Billing, Route, RouteGroup};

/// The three layers of policy that meet in one call.
pub(super) struct Screen<'a> {
    pub(super) organization: &'a Organization,
    pub(super) agent: &'a Agent,
    pub(super) provider_name: &'a ProviderName,
    pub(super) provider: &'a Provider,
    /// The provider that the caller named, if this try goes to one of its fallbacks.
    primary: Option<&'a Provider>,
    /// Whether Talon expects to see the reply.
    settles: bool,
    /// The version of the rules to apply.
    rules_version: u16,
}

impl Generation {
    /// Judges content by itself. The caller learns from this how to rewrite a body, before the
    /// writer decides with budgets and the rest of the state.
    ///
    /// The result is `None` if the agent, the provider or the route is unknown. The writer then
    /// denies the call and says why.
    pub fn screen(&self, agent: &AgentName, call: &Call, content: &Content) -> Option<Verdict> {
        let screen = Screen::new(self, RULES_VERSION, self.agent(agent)?, call).ok()?;
        let route = call.readable_route().ok()?;
        Some(screen.judge(route, content))
    }

    /// Whether an agent may call a target with a request that holds nothing, so that its name is worth
    /// listing.
    pub fn offers(&self, agent: &AgentName, target: &Target) -> bool {
        let Some(agent) = self.agent(agent) else { return false };
        let policy = self.policy();
        let Some((provider_name, provider)) = policy.providers.get_key_value(&target.provider)
        else {
            return false;
        };
        let organization = &policy.organization;
        let screen = Screen {
            organization,
            agent,
            provider_name,
            provider,
            primary: None,
            settles: true,
            rules_version: RULES_VERSION,
        };
        let content = Content { models: vec![target.model.clone()], ..Content::default() };
        screen.judge(Route::ChatCompletions, &content).allowed()
    }
}

impl<'a> Screen<'a> {
    /// Finds the layers that apply to a call. It fails if the call goes to no single provider.
    pub(super) fn new(
        generation: &'a Generation,
        rules_version: u16,
        agent: &'a Agent,
        call: &Call,
    ) -> Result<Self, Denial> {
        let (provider_name, provider) = generation.provider_of(call)?;
        let organization = &generation.policy().organization;
        let primary = call.fallback_of().and_then(|name| generation.policy().providers.get(name));
        Ok(Self {
            organization,
            agent,
            provider_name,
            provider,
            primary,
            settles: call.settles(),
            rules_version,
        })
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
        self.check_route_groups(route, content, &mut verdict);
        self.check_provider(&mut verdict);
        self.check_personal_data(route, content, &mut verdict);
        self.check_attachments(content, &mut verdict);
        self.check_uninspected(content, &mut verdict);
        self.check_price(route, content, &mut verdict);
        self.check_tiers(content, &mut verdict);
        self.check_models(route, content, &mut verdict);
        self.check_service_tiers(route, content, &mut verdict);
        self.check_tools(content, &mut verdict);
        // This comes last, since the caller is told the first denial and would retry after this one.
        Self::check_detectors(content, &mut verdict);
        verdict
    }

    pub(super) fn layers(&self) -> [(Layer, &'a Rules); 2] {
        [(Layer::Organization, &self.organization.rules), (Layer::Agent, &self.agent.rules)]
    }

    fn alias(&self, model: &ModelName) -> Option<&'a ModelName> {
        self.provider.aliases.get(model)
    }

    /// Denies a route that is off, whatever its body holds.
    pub(super) fn check_route(&self, route: Route) -> Result<(), Denial> {
        match route.group() {
            Some(group) if !self.organization.enabled_routes.contains(&group) => {
                Err(Denial::RouteNotEnabled { group })
            }
            _ => Ok(()),
        }
    }

    /// Without the reply, Talon could not learn whose an object is, filter a list or charge a batch.
    fn check_route_groups(&self, route: Route, content: &Content, verdict: &mut Verdict) {
        for group in content.route_groups.difference(&self.organization.enabled_routes) {
            verdict.denials.push(Denial::RouteNotEnabled { group: *group });
        }
        let stores = |group| matches!(group, &RouteGroup::Background | &RouteGroup::Interactions);
        if !self.settles && (route.manages_objects() || content.route_groups.iter().any(stores)) {
            verdict.denials.push(Denial::ReplyNotShown);
        }
    }

    fn check_provider(&self, verdict: &mut Verdict) {
        for (layer, rules) in self.layers() {
            if !rules.providers.is_empty() && !rules.providers.contains(self.provider_name) {
                verdict.denials.push(Denial::ProviderNotAllowed { layer });
            }
        }
        if self.organization.eu_only && !self.provider.is_in_the_eu() {
            verdict.denials.push(Denial::RegionNotAllowed);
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

    fn check_models(&self, route: Route, content: &Content, verdict: &mut Verdict) {
        let rules = self.name_rules();
        if let Some(model) = route.default_model().filter(|_| content.models.is_empty()) {
            return verdict.denials.extend(rules.against_models(&[model], self.rules_version));
        }
        verdict.denials.extend(rules.against_models(&content.models, self.rules_version));
        let may_use_unnamed_model = if route.is_for_a_model() {
            content.may_use_unnamed_model()
        } else {
            content.unnamed_model
        };
        if may_use_unnamed_model && rules.has_model_lists() {
            verdict.denials.push(Denial::ModelRequired);
        }
    }

    /// A request that names no tier asks for the standard one.
    fn check_service_tiers(&self, route: Route, content: &Content, verdict: &mut Verdict) {
        let implied = match route.billing() {
            Billing::Free | Billing::Fees => return,
            Billing::Batch => Some(ServiceTier::Batch),
            Billing::Tokens | Billing::TokensOrUnits => {
                content.service_tiers.is_empty().then_some(ServiceTier::Standard)
            }
        };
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
