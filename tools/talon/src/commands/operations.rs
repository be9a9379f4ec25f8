//! `talon operations`.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use talon_api::rest::WithOperation;
use talon_domain::{AgentName, OperationStatus, TenantId};
use talon_projections::operation::{DecisionView, Exact, OperationView};

use super::session::Whose;
use crate::client::{Client, Need, approver_key, send};
use crate::context::Context;
use crate::output::{self, fields, list, say, table, time, visible};

#[derive(clap::Args)]
pub(crate) struct Operations {
    #[command(subcommand)]
    action: Action,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List operations, the newest first
    List(Filter),
    /// Show an operation, by its caller's id, its reference or its approval's id
    Show {
        id: String,
        #[command(flatten)]
        whose: Whose,
    },
    /// Settle an unknown outcome, with the credential in TALON_APPROVER_KEY
    Reconcile {
        id: String,
        /// `failed` lets the agent try again
        #[arg(long, value_parser = ["succeeded", "failed"])]
        outcome: String,
        /// The attempt that you checked, as `operations show` names it. The default is the latest
        #[arg(long, value_name = "ATTEMPT_ID")]
        attempt: Option<String>,
        /// How you know
        #[arg(long)]
        reason: String,
        #[command(flatten)]
        whose: Whose,
    },
}

#[derive(clap::Args, Serialize)]
pub(crate) struct Filter {
    #[arg(long = "tenant", value_name = "TENANT")]
    tenant_id: Option<TenantId>,
    #[arg(long = "agent", value_name = "AGENT")]
    agent_id: Option<AgentName>,
    #[arg(long = "session", value_name = "SESSION")]
    session_id: Option<String>,
    #[arg(long)]
    pub(super) status: Option<String>,
    #[arg(skip)]
    pub(super) order: Option<&'static str>,
    /// 0 lists all
    #[arg(long, default_value_t = 100)]
    #[serde(skip)]
    pub(super) limit: usize,
}

/// With the approver's credential if there is one, since its holder may have no other.
pub(super) async fn read<T>(
    context: &Context,
    work: impl AsyncFnOnce(&Client) -> Result<T>,
) -> Result<T> {
    if approver_key().is_ok() {
        context.as_approver(Need::Read, work).await
    } else {
        context.with_client(Need::Read, work).await
    }
}

impl Filter {
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        context: &Context,
        what: &str,
    ) -> Result<Vec<T>> {
        read(context, async |client| client.list((&[what], self), Some(self.limit)).await).await
    }
}

impl Operations {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self.action {
            Action::List(filter) => {
                let all: Vec<OperationView> = filter.list(context, "operations").await?;
                if self.json { output::json(&all) } else { print_list(&all) }
            }
            Action::Show { id, whose } => show(context, &id, &whose, self.json).await,
            Action::Reconcile { id, outcome, attempt, reason, whose } => {
                let reconcile = async |client: &Client| {
                    let attempt_id = match attempt {
                        Some(attempt_id) => attempt_id,
                        None => show_latest_attempt(client, &id, &whose).await?,
                    };
                    let body =
                        json!({ "outcome": outcome, "attempt_id": attempt_id, "reason": reason });
                    let request = client
                        .request(Method::POST, &["action-operations", &id, "reconciliation"])
                        .query(&whose);
                    Ok(send(request.json(&body)).await?.json().await?)
                };
                let settled: WithOperation = context.as_approver(Need::Write, reconcile).await?;
                if self.json { output::json(&settled) } else { print(&settled.operation) }
            }
        }
    }
}

/// Says which attempt is about to be reconciled, and gives its id.
async fn show_latest_attempt(client: &Client, id: &str, whose: &Whose) -> Result<String> {
    let operation: OperationView = client.get(&["operations", id], whose).await?;
    if let Some(attempt) = &operation.latest_attempt {
        let (id, started) = (&attempt.id, time(attempt.started_at));
        output::note(format_args!("The latest attempt is {id}, started {started}."));
        // A person who repeats an earlier command would settle an attempt that they have not checked.
        if attempt.ordinal > 1 && io::stdin().is_terminal() {
            confirm_checked(attempt.ordinal)?;
        }
    }
    Ok(operation.attempt_to_reconcile().into())
}

fn confirm_checked(ordinal: u32) -> Result<()> {
    output::note(format_args!("It is attempt number {ordinal}. Have you checked this one? [y/N]"));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    let is_confirmed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(is_confirmed, "nothing was reconciled; check that attempt, and name it with --attempt");
    Ok(())
}

pub(super) async fn show(context: &Context, id: &str, whose: &Whose, json: bool) -> Result<()> {
    let operation =
        read(context, async |client| client.get(&["operations", id], whose).await).await?;
    if json { output::json(&operation) } else { print(&operation) }
}

pub(super) fn print_list(operations: &[OperationView]) -> Result<()> {
    let row = |it: &OperationView| {
        let (approval, attempt) = (
            list(it.approval.iter().map(|it| it.status)),
            list(it.latest_attempt.iter().map(|it| it.status)),
        );
        let (id, agent, action) =
            (it.operation_id.to_string(), it.agent_id.to_string(), it.action.to_string());
        let status =
            format!("{}{}", it.operation_status, if it.recovery_hold { ", held" } else { "" });
        [id, agent, action, status, approval, attempt, time(it.updated_at)]
    };
    table(
        ["operation", "agent", "action", "status", "approval", "attempt", "updated"],
        operations.iter().map(row),
        "No operation matches.",
    )
}

/// Each as JSON, so that `"40"` and `40` differ, and with nothing in it hidden.
pub(super) fn print_values(values: &Exact) -> Result<()> {
    say("Values:")?;
    let members: BTreeMap<String, Exact> = serde_json::from_str(values.0.get())?;
    members.iter().try_for_each(|(name, value)| {
        say(format_args!("  {} = {}", visible(name), visible(value.0.get())))
    })
}

pub(super) fn print(it: &OperationView) -> Result<()> {
    let decided = |it: &DecisionView| {
        let revoked = if it.revoked { " (revoked, so it does not count)" } else { "" };
        format!("{} by {}{revoked} at {}  {}", it.decision, it.by, time(it.at), it.reason)
    };
    let mut shown = vec![
        ("Operation", format!("{} ({})", it.operation_id, it.operation_ref)),
        ("Agent", format!("{} (tenant {})", it.agent_id, it.tenant_id)),
        ("Session", list(&it.session_id)),
        ("Action", it.action.to_string()),
        ("Destination", it.destination_id.clone()),
        ("Verdict", format!("{} {}", it.verdict, it.matched_rule_id)),
        ("Status", it.operation_status.to_string()),
    ];
    if let Some((version, run)) = it.approval.as_ref().and_then(|it| it.plan_version.zip(it.run_id))
    {
        shown = vec![
            ("Plan", format!("version {version} of {run}. Approving it authorizes no action")),
            shown.swap_remove(1),
        ];
    }
    shown.extend(it.stale.then(|| ("Stale", "its action or rules have changed since".into())));
    shown.extend(
        it.recovery_hold
            .then(|| ("Held", "it was open when the log was restored; reconcile it".into())),
    );
    if let Some(approval) = &it.approval {
        shown.push((
            "Approval",
            format!("{} {}, deadline {}", approval.id, approval.status, time(approval.expires_at)),
        ));
        let needs = approval.requirements.iter().map(|it| {
            format!("{} of {} ({})", it.quorum.approvers, list(&it.quorum.groups), it.rule)
        });
        shown.extend(needs.map(|text| ("Needs", text)));
        shown.extend(approval.decisions.iter().map(|it| ("Decision", decided(it))));
    }
    shown.extend(
        it.latest_attempt
            .iter()
            .map(|it| ("Attempt", format!("{} {} {}", it.ordinal, it.status, it.outcome_code))),
    );
    if it.operation_status == OperationStatus::Unknown || it.recovery_hold {
        let command = format!(
            "talon operations reconcile {} --attempt {} --outcome succeeded|failed --reason <how you know>",
            it.operation_ref,
            it.attempt_to_reconcile()
        );
        shown.push(("To reconcile", command));
    }
    shown.extend(it.reconciliation.iter().map(|it| ("Reconciled", decided(it))));
    shown.extend([("Provenance", list(it.outcome_provenance)), ("Digest", it.digest.to_string())]);
    shown.extend(it.payload.erase_at.is_none().then(|| ("Values", "erased".into())));
    fields(shown)?;
    it.review.iter().try_for_each(print_values)
}
