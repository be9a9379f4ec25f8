//! `talon agents list` and `show`.

use anyhow::Result;
use talon_api::rest::{AgentList, ConfigStatus};
use talon_domain::{AgentName, TenantId};
use talon_projections::fleet::{AgentView, Budget};

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, fields, money, say, table, time, word};

fn state(agent: &AgentView) -> String {
    let by = if agent.switched_by_command { " by command" } else { "" };
    format!("{}{by}", if agent.enabled { "enabled" } else { "disabled" })
}

fn used(budget: &Budget) -> String {
    format!(
        "{} of {}",
        output::spend(budget.spent, budget.estimated, &budget.currency),
        money(budget.limit, &budget.currency)
    )
}

fn report_broken_files(status: Option<&ConfigStatus>) -> Result<()> {
    let Some(status) = status else { return Ok(()) };
    if !status.errors.is_empty() {
        say("\nThe files were rejected, so this is the last good policy:")?;
    }
    status.errors.iter().try_for_each(|error| say(format_args!("  error: {error}")))
}

pub(super) async fn list(context: &Context, tenant: Option<TenantId>, json: bool) -> Result<()> {
    let query = [("tenant_id", tenant)];
    let fleet: AgentList =
        context.with_client(Need::Read, async |it| it.get(&["agents"], &query).await).await?;
    if json { output::json(&fleet) } else { print_list(&fleet) }
}

pub(crate) fn print_list(fleet: &AgentList) -> Result<()> {
    let row = |agent: &AgentView| {
        let budget = |at: usize| agent.budgets.get(at).map(used).unwrap_or_default();
        let (requests, denials) =
            (agent.activity.requests.to_string(), agent.activity.denials.to_string());
        let (name, tenant) = (agent.name.to_string(), agent.tenant_id.to_string());
        [
            name,
            tenant,
            state(agent),
            budget(0),
            budget(1),
            requests,
            denials,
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
    let get = async |it: &Client| Ok((it.get(&path, &()).await?, it.get(&["config"], &()).await?));
    let (agent, config): (AgentView, ConfigStatus) = context.with_client(Need::Read, get).await?;
    if json {
        return output::json(&agent);
    }
    let mut shown = vec![
        ("Agent", name.to_string()),
        ("Tenant", agent.tenant_id.to_string()),
        ("State", state(&agent)),
    ];
    if let Some(profile) = agent.profile.clone() {
        let (use_case, metadata) = (profile.use_case, profile.metadata);
        shown.extend([
            ("File", profile.file.display().to_string()),
            ("Description", profile.description.unwrap_or_default()),
            ("Purpose", use_case.purpose),
            ("Criticality", word(&use_case.criticality)),
            (
                "Department",
                if use_case.department.is_empty() {
                    metadata.department
                } else {
                    use_case.department
                },
            ),
            ("Team", metadata.team),
            ("Owner", metadata.owner),
            ("Business owner", use_case.owners.business),
            ("Technical owner", use_case.owners.technical),
            ("Budget owner", use_case.owners.budget),
            ("Risk owner", use_case.owners.risk),
        ]);
    }
    let budget = |it: &Budget| {
        ("Budget", format!("{} {}, resets {}", used(it), it.period, time(it.resets_at)))
    };
    shown.extend(agent.budgets.iter().map(budget));
    shown.extend([
        ("Requests", format!("{} ({} denied)", agent.activity.requests, agent.activity.denials)),
        ("Last activity", agent.activity.last_activity_at.map(time).unwrap_or_default()),
        ("Attention", output::list(&agent.attention)),
    ]);
    shown.extend(
        agent.bindings.iter().map(|it| ("Bound to", format!("{} ({})", it.subject, it.source))),
    );
    fields(shown)?;
    if effective {
        let text = |value: &serde_json::Value| {
            value.as_str().map_or_else(|| value.to_string(), str::to_owned)
        };
        let rows =
            agent.effective.iter().map(|it| [it.key.clone(), text(&it.value), it.source.clone()]);
        say("")?;
        table(["setting", "value", "source"], rows, "")?;
    }
    report_broken_files(Some(&config))
}
