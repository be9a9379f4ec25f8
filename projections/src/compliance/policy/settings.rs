//! Puts an agent's policy in words. It adds to the effective policy what an auditor asks about: what each
//! rule demands, and where requests may go.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use talon_domain::action::{ActionRule, Effect, Quorum};
use talon_domain::encoding::is_default;
use talon_domain::flow::{Consequence, FlowRule};
use talon_domain::ids::ProviderName;
use talon_domain::policy::{Agent, Egress, Policy, Rules};

use super::PolicySetting;
use crate::effective;
use crate::text::{counted, join, list};

const ORGANIZATION: &str = "organization";
const AGENT: &str = "agent";

/// These keys of the effective policy are left out, since each is put in words of its own here.
const SPELT_OUT: [&str; 5] = ["actions", "approval_rules", "egress", "flow_rules", "plan_review"];

/// A rule on actions, on tool calls or on plans.
struct DescribedRule {
    setting: PolicySetting,
    asks_a_person: bool,
}

pub(super) fn of(policy: &Policy, agent: &Agent) -> Vec<PolicySetting> {
    let mut settings = Vec::new();
    if agent.disabled {
        settings.push(setting("enabled", "false", AGENT));
    }
    // Which defaults are built in is known only from the sealed settings, which can be erased.
    for effective in effective::with_sources(policy, agent, &BTreeSet::new()) {
        if !SPELT_OUT.contains(&effective.key.as_str()) {
            settings.push(setting(effective.key, in_words(&effective.value), &effective.source));
        }
    }
    settings.push(setting("currency", policy.currency.as_str(), ORGANIZATION));
    for (rules, source) in layers(policy, agent) {
        if let Some(egress) = &rules.egress {
            settings.push(setting("egress", egress_rules(egress), source));
        }
    }
    let retention_days = policy.organization.retention.as_secs() / 86_400;
    settings.push(setting("content_retention_days", retention_days.to_string(), ORGANIZATION));
    if policy.organization.exemptions.is_some() {
        settings.push(setting("pii_allow", "some values are exempt from detection", ORGANIZATION));
    }
    for (name, provider) in &policy.providers {
        if layers(policy, agent).iter().all(|(rules, _)| admits(rules, name)) {
            let region = provider.region.as_ref().map_or("not set", |region| region.as_str());
            let place = format!("{}, region {region}", provider.host);
            settings.push(setting(format!("provider {name}"), place, ORGANIZATION));
        }
    }
    settings.extend(described_rules(policy, agent).into_iter().map(|rule| rule.setting));
    for (name, action) in &agent.actions {
        settings.push(setting(format!("action {name}"), action.definition.target.id(), AGENT));
    }
    settings
}

/// The rules that make something wait for a person.
pub(super) fn review_rules(policy: &Policy, agent: &Agent) -> Vec<String> {
    let asking = described_rules(policy, agent).into_iter().filter(|rule| rule.asks_a_person);
    asking.map(|rule| format!("{}: {}", rule.setting.key, rule.setting.value)).collect()
}

fn setting(key: impl Into<String>, value: impl Into<String>, source: &str) -> PolicySetting {
    PolicySetting { key: key.into(), value: value.into(), source: source.into() }
}

fn layers<'a>(policy: &'a Policy, agent: &'a Agent) -> [(&'a Rules, &'static str); 2] {
    [(&policy.organization.rules, ORGANIZATION), (&agent.rules, AGENT)]
}

fn admits(rules: &Rules, provider: &ProviderName) -> bool {
    rules.providers.is_empty() || rules.providers.contains(provider)
}

fn described_rules(policy: &Policy, agent: &Agent) -> Vec<DescribedRule> {
    let mut described = Vec::new();
    for (rules, source) in layers(policy, agent) {
        for (id, rule) in &rules.approvals.rules {
            described.push(DescribedRule {
                setting: setting(format!("approval rule {id}"), action_rule(rule), source),
                asks_a_person: matches!(rule.effect, Effect::Approval(_)),
            });
        }
        for (id, rule) in &rules.flow.rules {
            described.push(DescribedRule {
                setting: setting(format!("flow rule {id}"), flow_rule(rule), source),
                asks_a_person: matches!(rule.consequence, Consequence::Approval(_)),
            });
        }
    }
    if let Some(ActionRule { effect: Effect::Approval(quorum), .. }) = &agent.plan_review {
        let demand = format!("the plan of each run {}", needs(quorum));
        described.push(DescribedRule {
            setting: setting("plan review", demand, AGENT),
            asks_a_person: true,
        });
    }
    described
}

fn egress_rules(egress: &Egress) -> String {
    let mut clauses = Vec::new();
    for rule in &egress.rules {
        let mut places: Vec<_> = rule.providers.iter().map(ToString::to_string).collect();
        places.extend(rule.regions.iter().map(|region| format!("region {region}")));
        if rule.any_provider {
            places.push("any provider".into());
        } else if places.is_empty() {
            places.push("no provider".into());
        }
        clauses.push(format!("{} data may go to {}", rule.tier, join(places, " or ")));
    }
    clauses.push(format!("for a tier with no rule: {}", egress.default));
    join(clauses, "; ")
}

fn action_rule(rule: &ActionRule) -> String {
    let effect = match &rule.effect {
        Effect::Approval(quorum) => needs(quorum),
        Effect::Deny => "is denied".into(),
    };
    let mut words = format!("{} {effect}", join(&rule.actions, " or "));
    if let Some(condition) = &rule.condition {
        words += &format!(", if {} {} {}", condition.argument, condition.operator, condition.value);
    }
    if !is_default(&rule.after_reading) {
        words += &format!(", after reading {}", in_words(&json!(rule.after_reading)));
    }
    words
}

fn flow_rule(rule: &FlowRule) -> String {
    let consequence = match &rule.consequence {
        Consequence::Warn => "raises a warning".into(),
        Consequence::Approval(quorum) => needs(quorum),
        Consequence::Deny => "is denied".into(),
    };
    let mut words = format!("after untrusted text, {} {consequence}", join(&rule.tools, " or "));
    let links = rule.links.then_some("links");
    let traced: Vec<&str> = rule.arguments.iter().map(|name| name.as_str()).chain(links).collect();
    if !traced.is_empty() {
        words += &format!(", unless the origin of {} is: {}", list(traced), rule.origin);
    }
    words
}

fn needs(quorum: &Quorum) -> String {
    let approvers = counted(quorum.approvers.into(), "approver");
    let requester = if quorum.allow_self_approval { " (the requester may be one)" } else { "" };
    format!("needs {approvers} from {}{requester}", join(&quorum.groups, " or "))
}

/// A setting's value without JSON's punctuation.
fn in_words(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => list(items.iter().map(in_words)),
        Value::Object(members) => {
            let members =
                members.iter().map(|(key, member)| format!("{key}: {}", in_words(member)));
            format!("({})", join(members, "; "))
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => value.to_string(),
    }
}
