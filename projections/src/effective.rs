//! An agent's policy with its layers merged, and where each value comes from.

use serde::Serialize;
use serde_json::{Value, json};
use talon_domain::{Agent, Effect, Layer, Lists, Period, Policy, Rules, RunPolicy};

use crate::views;

views! {
    /// A list can appear once for each layer that sets it. A call must pass them all.
    struct Setting {
        key: String,
        value: Value,
        source: String,
    }
}

#[derive(Default)]
struct Settings(Vec<Setting>);

impl Settings {
    /// What is unset or empty sets no rule, and is left out.
    fn add(&mut self, key: &str, value: impl Serialize, source: &str) {
        let value = json!(value);
        if !value.is_null() && value != json!([]) {
            self.0.push(Setting { key: key.into(), value, source: source.into() });
        }
    }

    fn lists(&mut self, models: &Lists, tools: &Lists, source: &str) {
        self.add("allowed_models", &models.allowed, source);
        self.add("blocked_models", &models.blocked, source);
        self.add("allowed_tools", &tools.allowed, source);
        self.add("forbidden_tools", &tools.blocked, source);
    }

    fn layer(&mut self, rules: &Rules, source: &str) {
        self.add("allowed_providers", &rules.providers, source);
        self.lists(&rules.models, &rules.tools, source);
        self.add("egress", &rules.egress, source);
        self.add(
            "custom_recognizers",
            rules.recognizers.iter().map(|it| &it.name).collect::<Vec<_>>(),
            source,
        );
        self.add("approval_rules", rules.approvals.rules.keys().collect::<Vec<_>>(), source);
        self.add("enabled_entities", &rules.entities.enabled, source);
        self.add("disabled_entities", &rules.entities.disabled, source);
    }
}

pub fn of(policy: &Policy, agent: &Agent) -> Vec<Setting> {
    let (organization, shared, own) =
        (&policy.organization, &policy.organization.rules, &agent.rules);
    let source = |agent_decides: bool| if agent_decides { "agent" } else { "organization" };
    let mut settings = Settings::default();
    for period in [Period::Request, Period::Session, Period::Daily, Period::Monthly, Period::Run] {
        if let Some((cap, source)) = organization.cap(agent, period) {
            settings.add(&format!("{period}_cost"), cap, &source.to_string());
        }
    }
    if let Some((rate, layer)) = organization.requests_per_min(agent) {
        settings.add("requests_per_min", rate, source(layer == Layer::Agent));
    }
    let pii_action = shared.pii_action.max(own.pii_action);
    settings.add("pii_action", pii_action, source(pii_action != shared.pii_action));
    let on_replies = shared.response_pii_action.max(own.response_pii_action);
    settings.add(
        "response_pii_action",
        on_replies,
        source(on_replies != shared.response_pii_action),
    );
    let tool_action = shared.tool_action.max(own.tool_action);
    settings.add("tool_policy_action", tool_action, source(tool_action != shared.tool_action));
    let max_tier = shared.max_tier.into_iter().chain(own.max_tier).min();
    settings.add(
        "max_data_tier",
        max_tier.map(|it| it.to_string()),
        source(max_tier != shared.max_tier),
    );

    let pseudonyms = organization.uses_pseudonyms(agent).then_some(true);
    settings.add("pseudonyms", pseudonyms, source(!shared.pseudonyms));
    let retries = Some(organization.retry(agent).retries).filter(|it| *it > 0);
    settings.add("retries", retries, source(own.retry.is_some()));

    let (runs, usual) = (&agent.runs, RunPolicy::default());
    let own_or_usual = |is_own: bool| if is_own { "agent" } else { "built in" };
    settings.add("run_max_steps", runs.max_steps, own_or_usual(runs.max_steps != usual.max_steps));
    let duration =
        jiff::SignedDuration::try_from(runs.max_duration).ok().map(|it| format!("{it:#}"));
    settings.add(
        "run_max_duration",
        duration,
        own_or_usual(runs.max_duration != usual.max_duration),
    );
    let reviewers = agent.plan_review.as_ref().and_then(|it| {
        if let Effect::Approval(quorum) = &it.effect { Some(&quorum.groups) } else { None }
    });
    settings.add("plan_review", reviewers, source(true));
    settings.add("actions", agent.actions.keys().collect::<Vec<_>>(), source(true));
    let baseline = source(false);
    settings.add("global_requests_per_min", organization.global_requests_per_min, baseline);
    settings.add("scan_tool_content", organization.tool_content, baseline);
    settings.add("uninspected_content", organization.uninspected, baseline);
    settings.add("pii_in_signed_content", organization.unredactable, baseline);
    settings.add("unpriced_models", organization.unpriced, baseline);
    settings.add("assumed_output_tokens", organization.assumed_output_tokens, baseline);
    settings.add("sovereignty", organization.eu_only.then_some("eu_strict"), baseline);
    settings.layer(shared, baseline);
    settings.layer(own, source(true));
    for (name, provider) in &policy.providers {
        let source = format!("provider {name}");
        settings.lists(&provider.models, &provider.tools, &source);
        let action = provider.tool_action.map(|action| action.max(own.tool_action));
        settings.add("tool_policy_action", action, &source);
    }
    settings.0
}
