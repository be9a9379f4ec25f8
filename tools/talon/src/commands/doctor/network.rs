//! Checks that the providers and the OpenShell gateway's keys can be reached.

use talon_config::{Config, KeySource, Network};
use talon_runtime::Talon;

use crate::checks::Checks;
use crate::output::count;

/// Asks all providers at once for their list of models, with no key.
pub(super) async fn check_providers(config: &Config, checks: &mut Checks) {
    let Some(proxy) = &config.settings.proxy else {
        return checks.warn("providers", "none is tried, since gateway.enabled is false");
    };
    if config.policy.providers.is_empty() {
        return checks.warn("providers", "none is enabled under gateway.providers");
    }
    let egress = Talon::egress(&config.settings.network);
    let mut tries = Vec::new();
    for (name, provider) in &config.policy.providers {
        let tried = egress.clone().try_provider(provider.clone(), proxy.connect);
        tries.push((name, tokio::spawn(tried)));
    }
    for (name, tried) in tries {
        let reached = match tried.await.unwrap_or_else(|error| Err(error.to_string())) {
            Ok(reached) => reached,
            Err(why) => {
                checks.fail("providers", format_args!("{name}: {why}"));
                continue;
            }
        };
        match reached.status {
            200..300 => checks.pass("providers", format_args!("{name}: {reached}")),
            400 | 401 | 403 if !reached.may_be_the_proxys => {
                checks.pass("providers", format_args!("{name}: {reached}, as no key was sent"))
            }
            _ if reached.may_be_the_proxys => {
                let fix = "the proxy may have answered in its place, so check the proxy's log";
                checks.fail("providers", format_args!("{name}: {reached}; {fix}"))
            }
            300..400 | 404 => {
                let fix = "check its base_url, unless it has no list of models";
                checks.warn("providers", format_args!("{name}: {reached}; {fix}"))
            }
            _ => checks.warn("providers", format_args!("{name}: {reached}")),
        }
    }
}

/// Checks that the gateway's keys can be had, with the proxy that the environment names.
pub(crate) async fn check_gateway_keys(source: &KeySource, checks: &mut Checks) {
    check_gateway_keys_by(&Network::default(), source, checks).await;
}

/// A failure is only a warning, since a gateway cannot serve its keys before Talon runs.
pub(super) async fn check_gateway_keys_by(
    network: &Network,
    source: &KeySource,
    checks: &mut Checks,
) {
    const UNTIL_THEN: &str = "every request is denied until it can";
    match Talon::egress(network).fetch_keys(source).await {
        Ok(keys) if keys.is_empty() => {
            checks.warn("jwks", format_args!("no Ed25519 key to use; {UNTIL_THEN}"))
        }
        Ok(keys) => checks.pass("jwks", count(keys.len(), "key")),
        Err(error) => checks.warn("jwks", format_args!("{error}; {UNTIL_THEN}")),
    }
}
