//! Checks what only the server or its log knows: the policy in force, the vault, and what they name.

use std::collections::BTreeSet;

use anyhow::Result;
use talon_api::rest::{
    AgentList, ConfigStatus, CredentialView, SecretView, SourceProblemView, SourceReport, SsoStatus,
};
use talon_domain::access::Rights;
use talon_domain::action::ActionVerdict;
use talon_projections::catalog::{ActionView, RuleView};
use talon_runtime::{LogStatus, WebhookStatus, now};

use super::FileProblems;
use crate::checks::Checks;
use crate::client::Client;
use crate::commands::secrets::guessable_key;
use crate::output::{count, list, time};

/// Checks the policy in force, and that what it names exists.
pub(super) async fn check_state(
    client: &Client,
    reported: &FileProblems,
    checks: &mut Checks,
) -> Result<()> {
    let status: ConfigStatus = client.get(&["config"], &()).await?;
    for error in status.errors.iter().filter(|error| !reported.contains(error)) {
        checks.fail("policy", error);
    }
    for warning in status.warnings.iter().filter(|warning| !reported.contains(warning)) {
        checks.warn("policy", warning);
    }
    let Some(generation) = status.generation else { return Ok(()) };
    if status.errors.is_empty() && reported.errors.is_empty() {
        checks.pass("policy", format_args!("generation {generation}"));
    } else {
        checks
            .warn("policy", format_args!("the last good generation, {generation}, stays in force"));
    }

    let secrets: Vec<SecretView> = client.get(&["secrets"], &()).await?;
    checks.pass("vault", count(secrets.len(), "secret"));
    for secret in secrets.iter().filter(|secret| secret.guessable) {
        checks.warn("vault", guessable_key(&secret.name));
    }
    let secrets: BTreeSet<_> = secrets.iter().map(|secret| secret.name.as_str()).collect();
    for name in &status.provider_secret_names {
        if !secrets.contains(name.as_str()) {
            checks.warn("vault", format_args!("to use the proxy, run `talon secrets set {name}`"));
        }
    }
    check_agents(client, &secrets, checks).await?;
    check_witnesses_and_clock(client, checks).await?;
    check_webhooks(client, checks).await?;
    check_sources(client, checks).await?;
    let sso: SsoStatus = client.get(&["sso"], &()).await?;
    check_single_sign_on(&sso, checks);
    check_actions(client, &secrets, &sso, checks).await
}

fn check_single_sign_on(sso: &SsoStatus, checks: &mut Checks) {
    if let Some(warning) = &sso.warning {
        checks.warn("sso", warning);
    }
    match (&sso.problem, &sso.redirect_url) {
        (Some(problem), _) => checks.fail("sso", problem),
        (None, Some(url)) => {
            checks.pass("sso", format_args!("the identity provider answers, and must allow {url}"))
        }
        (None, None) => {}
    }
}

async fn check_agents(
    client: &Client,
    secrets: &BTreeSet<&str>,
    checks: &mut Checks,
) -> Result<()> {
    let fleet: AgentList = client.get(&["agents"], &()).await?;
    for agent in fleet.agents {
        let name = &agent.name;
        let key = &agent.key_secret_name;
        if !key.is_empty() && !secrets.contains(key.as_str()) {
            checks.warn(
                "vault",
                format_args!(
                    "agent {name} has no key yet in the vault; run `talon secrets set {key}`, \
                     or take `key` out of its file if it has only issued keys"
                ),
            );
        }
        if !agent.attention.is_empty() {
            checks.warn("agents", format_args!("{name}: {}", list(&agent.attention)));
        }
        if !agent.missed_creations.is_empty() {
            checks.warn("sandboxes", agent.missed_creations_in_words());
        }
    }
    Ok(())
}

async fn check_witnesses_and_clock(client: &Client, checks: &mut Checks) -> Result<()> {
    let status: LogStatus = client.get(&["log", "status"], &()).await?;
    for alarm in &status.alarms {
        checks.fail("evidence", alarm);
    }
    for warning in &status.warnings {
        checks.warn("evidence", warning);
    }
    for witness in &status.witnesses {
        if let Some(at) = witness.cosigned_at.filter(|_| witness.problem.is_none()) {
            let records = count(witness.records as usize, "record");
            checks.pass(
                "evidence",
                format_args!("witness {} cosigned {records} at {}", witness.name, time(at)),
            );
        }
    }
    Ok(())
}

async fn check_webhooks(client: &Client, checks: &mut Checks) -> Result<()> {
    let webhooks: Vec<WebhookStatus> = client.get(&["webhooks"], &()).await?;
    for webhook in webhooks {
        let name = &webhook.name;
        let events = count(webhook.backlog, "event");
        match (webhook.attention(), &webhook.last_error) {
            (Some(attention), _) => checks.warn("webhooks", attention),
            (None, Some(error)) => {
                checks.warn("webhooks", format_args!("{name} is {events} behind: {error}"))
            }
            (None, None) => checks.pass("webhooks", format_args!("{name} has {events} to come")),
        }
        for warning in &webhook.warnings {
            checks.warn("webhooks", format_args!("{name}: {warning}"));
        }
    }
    Ok(())
}

async fn check_sources(client: &Client, checks: &mut Checks) -> Result<()> {
    let SourceReport { changes, problems } = client.get(&["sources"], &()).await?;
    for SourceProblemView { agent_id, source, problem } in problems {
        checks.warn("sources", format_args!("{source} of agent {agent_id}: {problem}"));
    }
    if !changes.is_empty() {
        let tools = count(changes.len(), "new or reworded tool");
        checks.warn(
            "sources",
            format_args!("not accepted yet: {tools}; see `talon actions changes`"),
        );
    }
    Ok(())
}

async fn check_actions(
    client: &Client,
    secrets: &BTreeSet<&str>,
    sso: &SsoStatus,
    checks: &mut Checks,
) -> Result<()> {
    let credentials: Vec<CredentialView> = client.get(&["credentials"], &()).await?;
    for action in client.get::<Vec<ActionView>>(&["actions"], &()).await? {
        let name = format!("{} of agent {}", action.name, action.agent_id);
        let secret = &action.auth_secret_name;
        if action.verdict == ActionVerdict::Allow {
            let unless =
                if action.rules.is_empty() { "" } else { ", unless one of its rules applies" };
            checks.warn("actions", format_args!("{name} needs no approval{unless}"));
        }
        // A source that cannot be used is named once, and not for each of its wildcard tools.
        let is_of_its_source = action.wildcard && action.input_schema.is_some();
        if !action.source_problem.is_empty() && !is_of_its_source {
            checks.warn("sources", format_args!("{name}: {}", action.source_problem));
        }
        if !secret.is_empty() && !secrets.contains(secret.as_str()) {
            checks.warn(
                "vault",
                format_args!("{name} cannot be sent until you run `talon secrets set {secret}`"),
            );
        }
        for rule in &action.rules {
            let able = credentials
                .iter()
                .filter(|credential| may_approve(credential, &action, rule))
                .count();
            // Only the identity provider knows how many people one of its groups has.
            let has_a_group =
                sso.groups.values().any(|rights| group_may_approve(rights, &action, rule));
            if able < rule.required_approvals.into() && !has_a_group {
                let needed = count(rule.required_approvals.into(), "approver");
                let groups = list(&rule.approver_groups);
                let message = format!(
                    "rule {} on {name} needs {needed} in {groups}, and has {able}; run `talon approver add`",
                    rule.id
                );
                checks.warn("approvers", message);
            }
        }
    }
    Ok(())
}

fn group_may_approve(rights: &Rights, action: &ActionView, rule: &RuleView) -> bool {
    let groups = rights.approves.get(&action.tenant_id);
    groups.is_some_and(|groups| rule.approver_groups.iter().any(|group| groups.contains(group)))
}

fn may_approve(credential: &CredentialView, action: &ActionView, rule: &RuleView) -> bool {
    credential.works_at(now())
        && credential.tenant_id.as_ref() == Some(&action.tenant_id)
        && credential.groups.iter().any(|group| rule.approver_groups.contains(group))
}
