//! `talon operations` shows operations, and reconciles those whose outcome is unknown.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;
use talon_api::rest::WithOperation;
use talon_domain::action::OperationStatus;
use talon_projections::operation::{ApprovalView, DecisionView, Exact, OperationView};

use super::filters::{ListFilter, OwnerFilter};
use crate::client::{Client, Need, fetch_json};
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
    List {
        #[command(flatten)]
        filter: ListFilter,
        /// Only the authorized and failed ones that a restore holds
        #[arg(long, conflicts_with = "status")]
        held: bool,
    },
    /// Show an operation, by its caller's id, its reference or its approval's id
    Show {
        id: String,
        #[command(flatten)]
        owner: OwnerFilter,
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
        owner: OwnerFilter,
    },
}

impl Operations {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self.action {
            Action::List { mut filter, held } => {
                filter.recovery_hold = held.then_some(true);
                let all: Vec<OperationView> = filter.list(context, "operations").await?;
                if self.json { output::json(&all) } else { print_list(&all) }
            }
            Action::Show { id, owner } => show(context, &id, &owner, self.json).await,
            Action::Reconcile { id, outcome, attempt, reason, owner } => {
                let reconcile = async |client: &Client| {
                    let attempt_id = match attempt {
                        Some(attempt_id) => attempt_id,
                        None => show_latest_attempt(client, &id, &owner).await?,
                    };
                    let body =
                        json!({ "outcome": outcome, "attempt_id": attempt_id, "reason": reason });
                    let request = client
                        .request(Method::POST, &["action-operations", &id, "reconciliation"])
                        .query(&owner)
                        .json(&body);
                    fetch_json(request).await
                };
                let settled: WithOperation = context.as_approver(Need::Write, reconcile).await?;
                if self.json { output::json(&settled) } else { print(&settled.operation) }
            }
        }
    }
}

/// Says which attempt is about to be reconciled, and returns its id.
async fn show_latest_attempt(client: &Client, id: &str, owner: &OwnerFilter) -> Result<String> {
    let operation: OperationView = client.get(&["operations", id], owner).await?;
    if let Some(attempt) = &operation.latest_attempt {
        let id = &attempt.id;
        let started = time(attempt.started_at);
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

pub(super) async fn show(
    context: &Context,
    id: &str,
    owner: &OwnerFilter,
    json: bool,
) -> Result<()> {
    let get = async |client: &Client| client.get(&["operations", id], owner).await;
    let operation = context.read_as_approver_or_admin(get).await?;
    if json { output::json(&operation) } else { print(&operation) }
}

pub(super) fn print_list(operations: &[OperationView]) -> Result<()> {
    let row = |operation: &OperationView| {
        let held = if operation.recovery_hold { ", held" } else { "" };
        [
            operation.operation_id.to_string(),
            operation.agent_id.to_string(),
            operation.action.to_string(),
            format!("{}{held}", operation.operation_status),
            list(operation.approval.as_ref().map(|approval| approval.status)),
            list(operation.latest_attempt.as_ref().map(|attempt| attempt.status)),
            time(operation.updated_at),
        ]
    };
    table(
        ["operation", "agent", "action", "status", "approval", "attempt", "updated"],
        operations.iter().map(row),
        "No operation matches.",
    )
}

/// Prints each value as JSON, so that `"40"` and `40` differ, and with no character hidden.
pub(super) fn print_values(values: &Exact) -> Result<()> {
    say("Values:")?;
    let members: BTreeMap<String, Exact> = serde_json::from_str(values.0.get())?;
    for (name, value) in &members {
        say(format_args!("  {} = {}", visible(name), visible(value.0.get())))?;
    }
    Ok(())
}

/// Prints an operation with its approval, its latest attempt and the values under review.
pub(super) fn print(operation: &OperationView) -> Result<()> {
    let mut shown = heading(operation);
    if operation.stale {
        shown.push(("Stale", "its action or rules have changed since".into()));
    }
    if operation.recovery_hold {
        shown.push(("Held", "it was open when the log was restored; reconcile it".into()));
    }
    shown.extend(operation.warnings().into_iter().map(|warning| ("Warning", warning)));
    if let Some(approval) = &operation.approval {
        shown.extend(approval_fields(approval));
    }
    shown.extend(outcome_fields(operation));
    shown.push(("Digest", operation.digest.to_string()));
    if operation.payload.erase_at.is_none() {
        shown.push(("Values", "erased".into()));
    }
    fields(shown)?;
    if let Some(values) = &operation.review {
        print_values(values)?;
    }
    if !operation.left_out_of_review.is_empty() {
        say(operation.left_out_in_words())?;
    }
    Ok(())
}

/// Returns the fields that say what the operation is. A run's plan has fewer of them.
fn heading(operation: &OperationView) -> Vec<(&'static str, String)> {
    let agent = format!("{} (tenant {})", operation.agent_id, operation.tenant_id);
    if let Some(approval) = &operation.approval
        && let Some(version) = approval.plan_version
        && let Some(run) = approval.run_id
    {
        let plan = format!("version {version} of {run}. Approving it authorizes no action");
        return vec![("Plan", plan), ("Agent", agent)];
    }
    vec![
        ("Operation", format!("{} ({})", operation.operation_id, operation.operation_ref)),
        ("Agent", agent),
        ("Session", list(&operation.session_id)),
        ("Asked by", operation.asked_by()),
        ("Action", operation.action.to_string()),
        ("Destination", operation.destination_id.clone()),
        ("Verdict", format!("{} {}", operation.verdict, operation.matched_rule_id)),
        ("Status", operation.operation_status.to_string()),
    ]
}

fn approval_fields(approval: &ApprovalView) -> Vec<(&'static str, String)> {
    let deadline = time(approval.expires_at);
    let mut shown =
        vec![("Approval", format!("{} {}, deadline {deadline}", approval.id, approval.status))];
    for requirement in &approval.requirements {
        let quorum = &requirement.quorum;
        let needs =
            format!("{} of {} ({})", quorum.approvers, list(&quorum.groups), requirement.rule);
        shown.push(("Needs", needs));
    }
    shown.extend(approval.still_needed().map(|rule| ("Still needs", rule.to_string())));
    for decision in &approval.decisions {
        shown.push(("Decision", describe_decision(decision)));
    }
    shown
}

fn outcome_fields(operation: &OperationView) -> Vec<(&'static str, String)> {
    let mut shown = Vec::new();
    if let Some(attempt) = &operation.latest_attempt {
        let text = format!("{} {} {}", attempt.ordinal, attempt.status, attempt.outcome_code);
        shown.push(("Attempt", text));
    }
    if operation.operation_status == OperationStatus::Unknown || operation.recovery_hold {
        let command = format!(
            "talon operations reconcile {} --attempt {} --outcome succeeded|failed --reason <how you know>",
            operation.operation_ref,
            operation.attempt_to_reconcile()
        );
        shown.push(("To reconcile", command));
    }
    if let Some(reconciliation) = &operation.reconciliation {
        shown.push(("Reconciled", describe_decision(reconciliation)));
    }
    shown.push(("Provenance", list(operation.outcome_provenance)));
    shown
}

fn describe_decision(view: &DecisionView) -> String {
    let revoked = if view.revoked { " (revoked, so it does not count)" } else { "" };
    format!("{} by {}{revoked} at {}  {}", view.decision, view.who(), time(view.at), view.reason)
}
