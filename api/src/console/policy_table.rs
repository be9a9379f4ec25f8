//! An agent's effective policy as a table, with each value in words.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;
use talon_domain::money::Money;
use talon_domain::policy::{Egress, EgressRule};
use talon_projections::effective::Setting;

use super::markup::{money, table};
use super::text::{list, words};

pub(super) fn settings(all: &[Setting], currency: &str) -> Markup {
    let row = |setting: &Setting| {
        [
            html! { code { (setting.key) } },
            value(setting, currency),
            html! { (source_in_words(&setting.source)) },
        ]
    };
    table(["Setting", "Value", "Source"], all.iter().map(row))
}

/// A provider's, a team's or a tenant's name stays as it is written.
fn source_in_words(source: &str) -> String {
    match source.split_once(' ') {
        Some((kind, name)) => format!("{} {name}", words(kind)),
        None => words(source),
    }
}

fn value(Setting { key, value, .. }: &Setting, currency: &str) -> Markup {
    if key.ends_with("_cost")
        && let Ok(amount) = Money::deserialize(value)
    {
        return money(amount, currency);
    }
    if key == "egress"
        && let Ok(egress) = Egress::deserialize(value)
    {
        return html! {
            @for rule in &egress.rules { div { "Tier " (rule.tier) " may go to " (destinations(rule)) "." } }
            div { "Any other tier: " (egress.default) "." }
        };
    }
    html! { (plain_text(value)) }
}

fn destinations(rule: &EgressRule) -> String {
    if rule.any_provider {
        return "any provider".into();
    }
    let named = rule.providers.iter().map(ToString::to_string);
    let by_region = rule.regions.iter().map(|region| format!("providers in {region}"));
    let all: Vec<_> = named.chain(by_region).collect();
    if all.is_empty() { "no provider".into() } else { all.join(" or ") }
}

fn plain_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => list(items.iter().map(plain_text)),
        other => other.to_string(),
    }
}
