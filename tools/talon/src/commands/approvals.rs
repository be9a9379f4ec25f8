//! `talon approvals`.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use talon_api::rest::{Review, ReviewList, WithOperation};
use talon_projections::operation::{ApprovalView, OperationView};

use super::operations::{self, Filter};
use crate::client::{Client, Need, approver_key, send};
use crate::context::Context;
use crate::output::{self, list, say, table, time};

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
    List(Filter),
    /// Show an approval with the exact values that it is about
    Show { id: String },
    /// Approve. This dispatches nothing: the agent makes the attempt
    Approve {
        id: String,
        #[arg(long, default_value = "")]
        reason: String,
    },
    Reject {
        id: String,
        #[arg(long)]
        reason: String,
    },
}

impl Approvals {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let (id, decision, reason) = match self.action {
            Action::List(filter) => return print_list(context, filter, self.json).await,
            Action::Show { id } if approver_key().is_err() => {
                return operations::show(context, &id, &Default::default(), self.json).await;
            }
            Action::Show { id } => {
                let review: Review = context
                    .as_approver(Need::Read, async |it| it.get(&["reviews", &id], &()).await)
                    .await?;
                return if self.json {
                    output::json(&review)
                } else {
                    operations::print(&review.operation)
                };
            }
            Action::Approve { id, reason } => (id, "approve", reason),
            Action::Reject { id, reason } => (id, "reject", reason),
        };
        let decide = async |client: &Client| {
            let request = client.request(Method::POST, &["approvals", &id, "decisions"]);
            Ok(send(request.json(&json!({ "decision": decision, "reason": reason })))
                .await?
                .json()
                .await?)
        };
        let decided: WithOperation = context.as_approver(Need::Write, decide).await?;
        if self.json { output::json(&decided) } else { operations::print(&decided.operation) }
    }
}

async fn print_list(context: &Context, mut filter: Filter, json: bool) -> Result<()> {
    filter.status.get_or_insert("pending".into());
    filter.order = Some("oldest");
    let row = |it: &ApprovalView, values: Option<&OperationView>| {
        let values = values.and_then(|it| it.review.as_ref()).map_or("", |it| it.0.get());
        // A cut value could mislead, so a long one is left to `show`.
        let values = if values.len() > 100 { "(too long: use show)" } else { values };
        let (id, status, agent, action) = (
            it.id.to_string(),
            it.status.to_string(),
            it.agent_id.to_string(),
            it.action.to_string(),
        );
        [
            id,
            status,
            agent,
            action,
            list(&it.approver_groups),
            time(it.expires_at),
            output::visible(values),
        ]
    };
    let (header, none) = (
        ["approval", "status", "agent", "action", "groups", "expires", "values"],
        "No approval matches.",
    );
    if approver_key().is_err() {
        let all: Vec<ApprovalView> = filter.list(context, "approvals").await?;
        return if json {
            output::json(&all)
        } else {
            table(header, all.iter().map(|it| row(it, None)), none)
        };
    }
    let mut all = ReviewList { tenant: None, reviews: Vec::new() };
    let gather = |page: ReviewList| {
        all.tenant = page.tenant;
        let count = page.reviews.len();
        all.reviews.extend(page.reviews);
        Ok(count)
    };
    context
        .as_approver(Need::Read, async |it| {
            it.pages((&["reviews"], &filter), Some(filter.limit), gather).await
        })
        .await?;
    if json {
        return output::json(&all);
    }
    let rows = all
        .reviews
        .iter()
        .filter_map(|it| Some(row(it.operation.approval.as_ref()?, Some(&it.operation))));
    table(header, rows, none).and_then(|()| {
        if all.reviews.is_empty() {
            Ok(())
        } else {
            say("`talon approvals approve <approval>` approves one.")
        }
    })
}
