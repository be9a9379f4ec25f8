//! An agent's policy with its layers merged, and where each value comes from.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};
use talon_domain::action::{ActionRule, Effect};
use talon_domain::detection::DetectorKind;
use talon_domain::limits::{CapSource, Period, SharedLimit, Spender, TeamName};
use talon_domain::policy::{
    Agent, Attachments, Entities, Layer, Lists, Organization, Policy, Rules,
};
use talon_domain::run::RunPolicy;

#[allow(deprecated, reason = "this is the path that it was released under")]
pub use crate::compat::effective_settings as of;
use crate::views::views;

views! {
    /// A list can appear once for each layer that sets it. A call must pass them all.
    struct Setting {
        key: String,
        value: Value,
        source: String,
    }
}

/// The source of a value that the baseline sets.
const ORGANIZATION: &str = "organization";
/// The source of a value that the agent's file sets.
const AGENT: &str = "agent";
/// The source of a value that is in no file.
const BUILT_IN: &str = "built in";

/// Lists the settings that bind an agent. What is unset or empty is left out. `built_in` names the
/// baseline's settings that no file sets.
pub fn with_sources(policy: &Policy, agent: &Agent, built_in: &BTreeSet<String>) -> Vec<Setting> {
    let organization = &policy.organization;
    let mut list = SettingList { settings: Vec::new(), built_in };
    list.add_limits(organization, agent);
    list.add_shared_limits(organization, agent);
    list.add_merged_rules(organization, agent);
    list.add_runs_and_actions(agent);
    list.add_baseline(organization);
    list.add_layer(&organization.rules, ORGANIZATION);
    list.add_layer(&agent.rules, AGENT);
    for (name, provider) in &policy.providers {
        let source = format!("provider {name}");
        list.add_lists(&provider.models, &provider.tools, &source);
        if let Some(action) = provider.tool_action {
            let own = agent.rules.tool_action;
            let source = if own > action { AGENT } else { &source };
            list.add("tool_policy_action", action.max(own), source);
        }
    }
    list.settings
}

fn agent_if(agent_decides: bool) -> &'static str {
    if agent_decides { AGENT } else { ORGANIZATION }
}

struct SettingList<'a> {
    settings: Vec<Setting>,
    built_in: &'a BTreeSet<String>,
}

impl SettingList<'_> {
    /// Adds a setting, unless it is unset or empty and so sets no rule.
    fn add(&mut self, key: &str, value: impl Serialize, source: &str) {
        let value = json!(value);
        if value.is_null() || value == json!([]) {
            return;
        }
        let is_built_in = source == ORGANIZATION && self.built_in.contains(key);
        let source = if is_built_in { BUILT_IN } else { source };
        let setting = Setting { key: key.into(), value, source: source.into() };
        if !self.settings.contains(&setting) {
            self.settings.push(setting);
        }
    }

    /// Adds the stricter of two values. The agent is named if it tightens the baseline, or if its file is
    /// the only one that has the value.
    fn add_stricter<T: Serialize + Ord + Default>(&mut self, key: &str, shared: T, own: T) {
        let is_only_the_agents =
            own == shared && own != T::default() && self.built_in.contains(key);
        let source = agent_if(own > shared || is_only_the_agents);
        self.add(key, shared.max(own), source);
    }

    fn add_limits(&mut self, organization: &Organization, agent: &Agent) {
        for &period in Period::ALL {
            if let Some((cap, source)) = organization.cap(agent, period) {
                let key = format!("{period}_cost");
                let is_built_in = source == CapSource::Default && self.built_in.contains(&key);
                let source = if is_built_in { BUILT_IN.into() } else { source.to_string() };
                self.add(&key, cap, &source);
            }
        }
        if let Some((rate, layer)) = organization.requests_per_min(agent) {
            self.add("requests_per_min", rate, agent_if(layer == Layer::Agent));
        }
        if let Some((rate, layer)) = organization.tokens_per_min(agent) {
            self.add("tokens_per_min", rate, agent_if(layer == Layer::Agent));
        }
    }

    /// Adds the limits that the agent shares with others, and those on each holder of its keys.
    fn add_shared_limits(&mut self, organization: &Organization, agent: &Agent) {
        let shared = &organization.shared;
        let spender = Spender { tenant: &agent.tenant, team: &agent.team, holder: None };
        for period in Period::WINDOWS {
            let key = format!("{period}_cost");
            self.add_on_pools(&key, shared.caps(spender, period));
            self.add_on_holders(&key, shared.on_holders(&agent.team, |set| set.cap(period)));
        }
        let tokens = shared.on_holders(&agent.team, |set| set.tokens_per_min);
        self.add_on_pools("tokens_per_min", shared.tokens_per_min(spender));
        self.add_on_holders("tokens_per_min", tokens);
    }

    fn add_on_pools(&mut self, key: &str, limits: Vec<SharedLimit<impl Serialize>>) {
        for SharedLimit { pool, amount, .. } in limits {
            let source = format!("{} {}", pool.kind(), pool.id());
            self.add(&format!("{}_{key}", pool.kind()), amount, source.trim_end());
        }
    }

    fn add_on_holders(&mut self, key: &str, limit: Option<(impl Serialize, Option<TeamName>)>) {
        let Some((amount, team)) = limit else { return };
        let source = team.map_or(ORGANIZATION.into(), |team| format!("team {team}"));
        self.add(&format!("holder_{key}"), amount, &source);
    }

    /// Adds the rules that both layers can set, and of which one value applies.
    fn add_merged_rules(&mut self, organization: &Organization, agent: &Agent) {
        let shared = &organization.rules;
        let own = &agent.rules;
        let pii_actions = [
            ("pii_action", shared.pii_action, own.pii_action),
            ("response_pii_action", shared.response_pii_action, own.response_pii_action),
        ];
        for (key, shared_action, own_action) in pii_actions {
            self.add_stricter(key, shared_action, own_action);
            // An agent's action applies only to the kinds of data that its file selects.
            if own_action > shared_action && own.entities != Entities::default() {
                let source = if self.built_in.contains(key) { BUILT_IN } else { ORGANIZATION };
                self.add(&format!("{key}_for_other_entities"), shared_action, source);
            }
        }
        self.add_stricter("tool_policy_action", shared.tool_action, own.tool_action);
        if let Some(tier) = [shared.max_tier, own.max_tier].into_iter().flatten().min() {
            self.add("max_data_tier", tier.to_string(), agent_if(shared.max_tier != Some(tier)));
        }
        if organization.uses_pseudonyms(agent) {
            self.add("pseudonyms", true, agent_if(!shared.pseudonyms));
        }
        let retries = organization.retry(agent).retries;
        if retries > 0 {
            self.add("retries", retries, agent_if(own.retry.is_some()));
        }
    }

    fn add_runs_and_actions(&mut self, agent: &Agent) {
        let runs = &agent.runs;
        let built_in = RunPolicy::default();
        let source = |is_changed: bool| if is_changed { AGENT } else { BUILT_IN };
        self.add("run_max_steps", runs.max_steps, source(runs.max_steps != built_in.max_steps));
        if let Ok(duration) = jiff::SignedDuration::try_from(runs.max_duration) {
            let is_changed = runs.max_duration != built_in.max_duration;
            self.add("run_max_duration", format!("{duration:#}"), source(is_changed));
        }
        if let Some(ActionRule { effect: Effect::Approval(quorum), .. }) = &agent.plan_review {
            self.add("plan_review", &quorum.groups, AGENT);
        }
        self.add("actions", agent.actions.keys().collect::<Vec<_>>(), AGENT);
    }

    /// Adds what only the organization can set.
    fn add_baseline(&mut self, organization: &Organization) {
        self.add("global_requests_per_min", organization.global_requests_per_min, ORGANIZATION);
        self.add("scan_tool_content", organization.tool_content, ORGANIZATION);
        self.add("uninspected_content", organization.uninspected, ORGANIZATION);
        self.add("pii_in_signed_content", organization.unredactable, ORGANIZATION);
        self.add_attachments(organization.attachments);
        for detector in &organization.detectors {
            let key = match detector.kind {
                DetectorKind::Model => "detection_model",
                DetectorKind::Presidio => "scanner",
            };
            let trial = if detector.on_trial { " (on trial)" } else { "" };
            self.add(key, format!("{}{trial}", detector.name), ORGANIZATION);
        }
        self.add("unpriced_models", organization.unpriced, ORGANIZATION);
        self.add("assumed_output_tokens", organization.assumed_output_tokens, ORGANIZATION);
        if organization.eu_only {
            self.add("sovereignty", "eu_strict", ORGANIZATION);
        }
    }

    fn add_attachments(&mut self, attachments: Attachments) {
        if attachments != Attachments::default() {
            self.add("attachment_action", attachments.action, ORGANIZATION);
            self.add("attachment_max_bytes", attachments.max_bytes, ORGANIZATION);
            self.add("pii_in_pdf", attachments.pii_in_pdf, ORGANIZATION);
        }
    }

    /// Adds the rules that apply once for each layer that sets them.
    fn add_layer(&mut self, rules: &Rules, source: &str) {
        let recognizers: Vec<_> =
            rules.recognizers.iter().map(|recognizer| &recognizer.name).collect();
        self.add("allowed_providers", &rules.providers, source);
        self.add_lists(&rules.models, &rules.tools, source);
        self.add("forbidden_service_tiers", &rules.forbidden_service_tiers, source);
        self.add("egress", &rules.egress, source);
        self.add("custom_recognizers", recognizers, source);
        self.add("additional_entities", &rules.optional_rules, source);
        let trial_recognizers = rules.trial_recognizers.iter().map(|recognizer| &recognizer.name);
        self.add(
            "on_trial",
            trial_recognizers.chain(&rules.trial_rules).collect::<Vec<_>>(),
            source,
        );
        self.add("approval_rules", rules.approvals.rules.keys().collect::<Vec<_>>(), source);
        self.add("untrusted_tools", &rules.flow.untrusted_tools, source);
        self.add("flow_rules", rules.flow.rules.keys().collect::<Vec<_>>(), source);
        self.add("enabled_entities", &rules.entities.enabled, source);
        self.add("disabled_entities", &rules.entities.disabled, source);
    }

    fn add_lists(&mut self, models: &Lists, tools: &Lists, source: &str) {
        self.add("allowed_models", &models.allowed, source);
        self.add("blocked_models", &models.blocked, source);
        self.add("allowed_tools", &tools.allowed, source);
        self.add("forbidden_tools", &tools.blocked, source);
    }
}
