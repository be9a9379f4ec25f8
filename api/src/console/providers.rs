//! The table of how each provider has answered lately.

use std::collections::BTreeMap;

use maud::{Markup, html};
use talon_domain::ids::{ProviderName, SecretName};
use talon_domain::policy::{Policy, Provider};
use talon_projections::fleet::{ProviderHealth, Severity};

use super::attention;
use super::markup::{badge, record_link, relative_time, table};
use super::text::{capitalized, grouped};

const COLUMNS: [&str; 6] =
    ["Provider", "Status", "#Tries in 24 hours", "#Failed", "Latest answer", "Latest failure"];

/// Whether the vault lacks the provider's key.
pub(super) fn lacks_key(provider: &Provider, missing_secrets: &[SecretName]) -> bool {
    provider.secret.as_ref().is_some_and(|secret| missing_secrets.contains(secret))
}

/// A notice about a provider whose latest try failed. Its agents' notices are critical if that goes on.
pub(super) fn notice(name: &ProviderName, health: &ProviderHealth) -> Option<Markup> {
    let failure = health.last_failure.as_ref().filter(|_| health.is_failing())?;
    let text = html! {
        "Its latest try failed: " (failure.explanation())
        small {
            (grouped(health.failures)) " of " (grouped(health.tries)) " tries in 24 hours failed. "
            "The latest was " (relative_time(failure.at)) "."
        }
    };
    let link = record_link(&failure.evidence_id, "Record");
    Some(attention::item(Severity::Warning, html! { "Provider " (name) }, text, link))
}

/// A row for each provider of the policy.
pub(super) fn health(
    policy: &Policy,
    tried: &BTreeMap<ProviderName, ProviderHealth>,
    missing_secrets: &[SecretName],
) -> Markup {
    let untried = ProviderHealth::default();
    let rows = policy.providers.iter().map(|(name, provider)| {
        row(name, tried.get(name).unwrap_or(&untried), lacks_key(provider, missing_secrets))
    });
    table(COLUMNS, rows)
}

fn row(name: &ProviderName, health: &ProviderHealth, lacks_key: bool) -> [Markup; 6] {
    let status = match health.tries {
        0 => "no_recent_calls",
        _ if health.is_failing() => "failing",
        _ => "answering",
    };
    [
        html! { strong { (name) } },
        // Only the proxy needs the key, so a sandbox's calls may be answered without it.
        html! { @if lacks_key { (badge("key_missing")) " " } (badge(status)) },
        html! { (grouped(health.tries)) },
        html! { (grouped(health.failures)) },
        html! { @if let Some(at) = health.last_success_at { (relative_time(at)) } },
        html! {
            @if let Some(failure) = &health.last_failure {
                (record_link(&failure.evidence_id, relative_time(failure.at)))
                small { (capitalized(&failure.explanation())) "." }
            }
        },
    ]
}
