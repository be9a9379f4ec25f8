//! `talon approvals` shows what waits for a person, and records their decision.

use anyhow::Result;
use serde_json::json;
use talon_api::rest::{Review, ReviewList, WithOperation};
use talon_projections::operation::{ApprovalView, OperationView};

use super::filters::{ListFilter, OwnerFilter};
use super::operations;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, list, say, table, time};

/// A value that is cut short could mislead, so a list leaves longer values to `show`.
const LISTED_VALUES_BYTES_MAX: usize = 100;
const HEADER: [&str; 7] = ["approval", "status", "agent", "action", "groups", "expires", "values"];
const NO_MATCH: &str = "No approval matches.";

#[derive(clap::Args)]
#[command(
    after_help = "An approver's credential goes in TALON_APPROVER_KEY. Without one, list and show use the admin key."
)]
pub(crate) struct Approvals {
    #[command(subcommand)]
    action: Action,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the pending approvals, the oldest first
    List(ListFilter),
    /// Show an approval with the exact values that it is about
    Show { id: String },
    /// Approve. The agent then makes the attempt, or gets the tool call that a flow rule has held
    Approve {
        id: String,
        #[arg(long, default_value = "")]
        reason: String,
    },
    /// Reject, with a reason that the agent may be told
    Reject {
        id: String,
        #[arg(long)]
        reason: String,
    },
}

impl Approvals {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let json = self.json;
        match self.action {
            Action::List(mut filter) => {
                filter.status.get_or_insert("pending".into());
                filter.order = Some("oldest");
                if context.is_approver().await? {
                    list_as_approver(context, &filter, json).await
                } else {
                    list_as_admin(context, &filter, json).await
                }
            }
            Action::Show { id } => show(context, &id, json).await,
            Action::Approve { id, reason } => decide(context, &id, "approve", &reason, json).await,
            Action::Reject { id, reason } => decide(context, &id, "reject", &reason, json).await,
        }
    }
}

async fn show(context: &Context, id: &str, json: bool) -> Result<()> {
    if !context.is_approver().await? {
        return operations::show(context, id, &OwnerFilter::default(), json).await;
    }
    let get = async |client: &Client| client.get(&["reviews", id], &()).await;
    let review: Review = context.as_approver(Need::Read, get).await?;
    if json { output::json(&review) } else { operations::print(&review.operation) }
}

async fn decide(
    context: &Context,
    id: &str,
    decision: &str,
    reason: &str,
    json: bool,
) -> Result<()> {
    let body = json!({ "decision": decision, "reason": reason });
    let post =
        async |client: &Client| client.post_json(&["approvals", id, "decisions"], &body).await;
    let decided: WithOperation = context.as_approver(Need::Write, post).await?;
    if json { output::json(&decided) } else { operations::print(&decided.operation) }
}

/// Lists approvals without the values that they are about.
async fn list_as_admin(context: &Context, filter: &ListFilter, json: bool) -> Result<()> {
    let approvals: Vec<ApprovalView> = filter.list(context, "approvals").await?;
    if json {
        return output::json(&approvals);
    }
    table(HEADER, approvals.iter().map(|approval| row(approval, "")), NO_MATCH)
}

/// Lists the approver's reviews, each with the values that it is about.
async fn list_as_approver(context: &Context, filter: &ListFilter, json: bool) -> Result<()> {
    let mut all = ReviewList { tenant: None, reviews: Vec::new() };
    let gather = |page: ReviewList| {
        all.tenant = page.tenant;
        let count = page.reviews.len();
        all.reviews.extend(page.reviews);
        count
    };
    let read =
        async |client: &Client| client.pages(&["reviews"], filter, filter.limit, gather).await;
    context.as_approver(Need::Read, read).await?;
    if let Some(shown) = &all.tenant
        && let Some(me) = context.person().await?
    {
        let others = output::list(me.rights.approves.keys().filter(|tenant| *tenant != shown));
        if !others.is_empty() {
            output::note(format_args!(
                "This is tenant {shown}. --tenant shows your others: {others}"
            ));
        }
    }
    if json {
        return output::json(&all);
    }
    let rows = all.reviews.iter().filter_map(|review| {
        let approval = review.operation.approval.as_ref()?;
        Some(row(approval, listed_values(&review.operation)))
    });
    table(HEADER, rows, NO_MATCH)?;
    for Review { operation, .. } in &all.reviews {
        let approval = list(operation.approval.as_ref().map(|approval| approval.id));
        for warning in operation.warnings() {
            say(format_args!("Warning for {approval}: {warning}"))?;
        }
        if !operation.left_out_of_review.is_empty() {
            say(format_args!("Note for {approval}: {}", operation.left_out_in_words()))?;
        }
    }
    if !all.reviews.is_empty() {
        say("`talon approvals approve <approval>` approves one.")?;
    }
    Ok(())
}

fn listed_values(operation: &OperationView) -> &str {
    let Some(values) = &operation.review else { return "" };
    let values = values.0.get();
    if values.len() > LISTED_VALUES_BYTES_MAX { "(too long: use show)" } else { values }
}

fn row(approval: &ApprovalView, values: &str) -> [String; 7] {
    [
        approval.id.to_string(),
        approval.status.to_string(),
        approval.agent_id.to_string(),
        approval.action.to_string(),
        list(&approval.approver_groups),
        time(approval.expires_at),
        output::visible(values),
    ]
}
