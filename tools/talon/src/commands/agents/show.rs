//! `talon agents list` and `talon agents show` print the agents' state, budgets and policy.

use anyhow::Result;
use talon_api::rest::{AgentList, ConfigStatus};
use talon_config::Profile;
use talon_domain::ids::{AgentName, TenantId};
use talon_projections::fleet::{AgentView, Budget, Notice};

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, fields, money, say, table, time, word};

fn state(agent: &AgentView) -> String {
    let by = if agent.switched_by_command { " by command" } else { "" };
    let state = if agent.enabled { "enabled" } else { "disabled" };
    let against = if agent.enabled && agent.disabled_in_file { ", against its file" } else { "" };
    format!("{state}{by}{against}")
}

fn used(budget: &Budget) -> String {
    let spent = output::spend(budget.spent, budget.estimated, &budget.currency);
    let used = format!("{spent} of {}", money(budget.limit, &budget.currency));
    if budget.other_currencies.is_empty() {
        return used;
    }
    format!("{used},{} not counted", output::and_others(&budget.other_currencies))
}

fn report_broken_files(status: Option<&ConfigStatus>) -> Result<()> {
    let Some(status) = status else { return Ok(()) };
    if !status.errors.is_empty() {
        say("\nThe files were rejected, so this is the last good policy:")?;
    }
    for error in &status.errors {
        say(format_args!("  error: {error}"))?;
    }
    Ok(())
}

pub(super) async fn list(context: &Context, tenant: Option<TenantId>, json: bool) -> Result<()> {
    let query = [("tenant_id", tenant)];
    let fleet: AgentList = context
        .with_client(Need::Read, async |client| client.get(&["agents"], &query).await)
        .await?;
    if json { output::json(&fleet) } else { print_list(&fleet) }
}

/// Prints a row for each agent, and then the errors of any files that were rejected.
pub(crate) fn print_list(fleet: &AgentList) -> Result<()> {
    let row = |agent: &AgentView| {
        let budget = |index: usize| agent.budgets.get(index).map(used).unwrap_or_default();
        [
            agent.name.to_string(),
            agent.tenant_id.to_string(),
            state(agent),
            budget(0),
            budget(1),
            agent.activity.requests.to_string(),
            agent.activity.all_denials().to_string(),
            output::list(&agent.attention),
        ]
    };
    let header =
        ["agent", "tenant", "state", "today", "this month", "requests", "denied", "attention"];
    table(
        header,
        fleet.agents.iter().map(row),
        "There is no agent. `talon agents add` makes one.",
    )?;
    report_broken_files(fleet.config.as_ref())
}

pub(super) async fn one(
    context: &Context,
    name: &AgentName,
    effective: bool,
    json: bool,
) -> Result<()> {
    let path = ["agents", name.as_str()];
    let get = async |client: &Client| {
        let agent: AgentView = client.get(&path, &()).await?;
        let config: ConfigStatus = client.get(&["config"], &()).await?;
        Ok((agent, config))
    };
    let (agent, config) = context.with_client(Need::Read, get).await?;
    if json {
        return output::json(&agent);
    }
    print_one(&agent)?;
    if effective {
        print_effective_policy(&agent)?;
    }
    report_broken_files(Some(&config))
}

fn print_one(agent: &AgentView) -> Result<()> {
    let mut shown = vec![
        ("Agent", agent.name.to_string()),
        ("Tenant", agent.tenant_id.to_string()),
        ("State", state(agent)),
    ];
    if let Some(profile) = agent.profile.clone() {
        shown.extend(profile_fields(profile));
    }
    for budget in &agent.budgets {
        let text = format!("{} {}, resets {}", used(budget), budget.period, time(budget.resets_at));
        shown.push(("Budget", text));
    }
    for budget in &agent.shared_budgets {
        let text = format!(
            "{} of {} {} for {}, resets {}",
            money(budget.spent, &budget.currency),
            money(budget.limit, &budget.currency),
            budget.period,
            budget.whose(),
            time(budget.resets_at)
        );
        shown.push(("Shared budget", text));
    }
    shown.extend([
        ("Requests", format!("{} ({} denied)", agent.activity.requests, agent.activity.denials)),
        ("Refused operations", agent.activity.refused_operations.to_string()),
        ("Last activity", agent.activity.last_activity_at.map(time).unwrap_or_default()),
        ("Attention", output::list(&agent.attention)),
    ]);
    shown.extend(
        agent.notices.iter().map(|notice| ("Notice", notice_in_words(&agent.name, notice))),
    );
    for binding in &agent.bindings {
        shown.push(("Bound to", format!("{} ({})", binding.subject, binding.source)));
    }
    fields(shown)
}

fn notice_in_words(agent: &AgentName, notice: &Notice) -> String {
    let mut text = format!("{}: {}", notice.severity, notice.message);
    for (label, at) in [("since", notice.since), ("last", notice.last_at), ("until", notice.until)]
    {
        if let Some(at) = at {
            text += &format!("; {label} {}", time(at));
        }
    }
    if !notice.cause.is_empty() {
        text += &format!(". See `talon audit list --agent {agent} --reason {}`", notice.cause);
    }
    text
}

fn profile_fields(profile: Profile) -> Vec<(&'static str, String)> {
    let Profile { file, description, use_case, metadata, .. } = profile;
    let department =
        if use_case.department.is_empty() { metadata.department } else { use_case.department };
    vec![
        ("File", file.display().to_string()),
        ("Description", description.unwrap_or_default()),
        ("Purpose", use_case.purpose),
        ("Criticality", word(&use_case.criticality)),
        ("Department", department),
        ("Team", metadata.team),
        ("Owner", metadata.owner),
        ("Business owner", use_case.owners.business),
        ("Technical owner", use_case.owners.technical),
        ("Budget owner", use_case.owners.budget),
        ("Risk owner", use_case.owners.risk),
    ]
}

fn print_effective_policy(agent: &AgentView) -> Result<()> {
    let rows = agent.effective.iter().map(|setting| {
        let value = match setting.value.as_str() {
            Some(text) => text.to_owned(),
            None => setting.value.to_string(),
        };
        [setting.key.clone(), value, setting.source.clone()]
    });
    say("")?;
    table(["setting", "value", "source"], rows, "")
}
