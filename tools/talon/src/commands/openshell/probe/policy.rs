//! Checks what needs no running server: who may claim an agent, the MCP servers, and a sandbox's policy.

use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use talon_api::openshell::PolicyCheck;
use talon_config::{Config, OpenShell};
use talon_domain::denial::Explanation;

use crate::checks::Checks;
use crate::files::read_text;
use crate::output::{count, list};

pub(super) fn check(config: Option<&Config>, policy_file: Option<&Path>, checks: &mut Checks) {
    let settings = config.and_then(|config| config.settings.openshell.as_ref());
    let Some((config, settings)) = config.zip(settings) else {
        if policy_file.is_some() {
            checks.fail(
                "bypass",
                "--policy needs Talon's own configuration, with gateway.openshell enabled",
            );
        }
        return;
    };
    check_claims(config, settings, checks);
    check_mcp_servers(config, settings, checks);
    if let Some(file) = policy_file
        && let Err(error) = check_policy(file, config, settings, checks)
    {
        checks.fail("bypass", format_args!("{error:#}"));
    }
}

fn check_claims(config: &Config, settings: &OpenShell, checks: &mut Checks) {
    let agents = config.settings.claimable_by.len();
    match (settings.interceptor.is_some(), agents) {
        (true, 0) => checks.warn(
            "labels",
            "no agent's file has claimable_by, so every label talon-agent is refused",
        ),
        (true, _) => {
            checks.pass("labels", format_args!("{} can be claimed", count(agents, "agent")))
        }
        (false, 0) => {}
        (false, _) => {
            checks.warn("labels", "claimable_by has no effect while the interceptor is off")
        }
    }
}

fn check_mcp_servers(config: &Config, settings: &OpenShell, checks: &mut Checks) {
    let servers = &config.policy.organization.mcp_servers;
    if servers.is_empty() {
        return;
    }
    checks
        .pass("mcp", format_args!("the configuration names the servers {}", list(servers.keys())));
    if !settings.hooks.responses {
        checks.warn(
            "mcp",
            "response_governance is off, so no result is scanned and every outcome is unknown",
        );
    }
}

fn check_policy(
    file: &Path,
    config: &Config,
    settings: &OpenShell,
    checks: &mut Checks,
) -> Result<()> {
    ensure!(
        !file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("cedar")),
        "a .cedar file has no middleware entries, so it leaves Talon out unless the interceptor amends it"
    );
    let policy = read_yaml(file)?;
    ensure!(policy.is_object(), "{} holds no policy", file.display());
    let findings = PolicyCheck::new(&config.policy, settings).of_policy(&policy);
    if findings.gaps.kinds.is_empty() {
        checks.pass(
            "bypass",
            format_args!("{} sends every governed host through Talon", file.display()),
        );
    }
    let explain = |words: Explanation| format!("{}; {}", words.reason, words.fix);
    let mut failures: Vec<_> = findings.gaps.explain().into_iter().map(explain).collect();
    if let Some(last) = failures.last_mut().filter(|_| !findings.culprits.is_empty()) {
        last.push_str(&format!("; look at {}", list(&findings.culprits)));
    }
    for failure in failures {
        checks.fail("bypass", failure);
    }
    Ok(())
}

fn read_yaml(file: &Path) -> Result<serde_json::Value> {
    let options = serde_saphyr::options! { with_snippet: false };
    serde_saphyr::from_str_with_options(&read_text(file)?, options).map_err(|error| {
        let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
        anyhow!("{} is not YAML: {cause}", file.display())
    })
}
