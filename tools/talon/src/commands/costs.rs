//! `talon costs` reports what agents, or one session, have spent.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use talon_api::rest::Day;
use talon_projections::cost::{CostGroup, CostReport};

use super::audit::Export;
use super::filters::OwnerFilter;
use super::session;
use crate::client::{Client, Need, fetch_json};
use crate::context::Context;
use crate::output::{self, count, money, say, table, word};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Costs {
    #[command(subcommand)]
    export: Option<Action>,
    #[command(flatten)]
    owner: OwnerFilter,
    /// The cost of one session
    #[arg(long, conflicts_with_all = ["from", "to", "by"])]
    session: Option<String>,
    /// The first UTC day, as YYYY-MM-DD [default: the first of the month]
    #[arg(long, value_name = "DAY")]
    from: Option<Day>,
    /// The last UTC day [default: today]
    #[arg(long, value_name = "DAY")]
    to: Option<Day>,
    #[arg(long, group = "by")]
    by_model: bool,
    #[arg(long, group = "by")]
    by_provider: bool,
    #[arg(long, group = "by")]
    by_team: bool,
    #[arg(long, group = "by")]
    by_tenant: bool,
    #[arg(long)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Export the evidence of model calls, each with its cost
    Export(Box<Export>),
}

impl Costs {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        if let Some(Action::Export(export)) = self.export {
            return export.of_model_calls().run(context).await;
        }
        if let Some(id) = &self.session {
            return self.print_session_cost(context, id).await;
        }
        let group_by = self.group_by();
        let get = async |client: &Client| {
            let request = client
                .request(Method::GET, &["costs"])
                .query(&self.owner)
                .query(&[("group_by", group_by)])
                .query(&[("from", self.from), ("to", self.to)]);
            fetch_json(request).await
        };
        let report: CostReport = context.with_client(Need::Read, get).await?;
        if self.json { output::json(&report) } else { print(&report) }
    }

    fn group_by(&self) -> &'static str {
        if self.by_model {
            "model"
        } else if self.by_provider {
            "provider"
        } else if self.by_team {
            "team"
        } else if self.by_tenant {
            "tenant"
        } else {
            "agent"
        }
    }

    async fn print_session_cost(&self, context: &Context, id: &str) -> Result<()> {
        let session = session::get(context, id, &self.owner).await?;
        let allowed = session.requests - session.denials;
        if self.json {
            let mut cost = json!({
                "session_id": session.id,
                "currency": session.currency,
                "total_cost": session.total_cost,
                "estimated_cost": session.estimated_cost,
                "requests": allowed,
            });
            if !session.other_currencies.is_empty() {
                cost["other_currencies"] = json!(session.other_currencies);
            }
            return output::json(&cost);
        }
        let cost = output::spend(session.total_cost, session.estimated_cost, &session.currency);
        let others = output::and_others(&session.other_currencies);
        say(format_args!("{cost}{others} for {}.", count(allowed as usize, "allowed request")))
    }
}

fn print(report: &CostReport) -> Result<()> {
    let row = |group: &CostGroup| {
        [
            if group.name.is_empty() { "(none)".into() } else { group.name.clone() },
            group.requests.to_string(),
            group.unpriced_requests.to_string(),
            money(group.cost_today, &group.currency),
            money(group.cost, &group.currency),
            money(group.estimated_cost, &group.currency),
        ]
    };
    let header = [&word(&report.group_by), "requests", "unpriced", "today", "cost", "estimated"];
    table(header, report.groups.iter().map(row), "No request was allowed on these days.")?;
    let from = report.from.date();
    let to = report.until.plus_micros(-1).date();
    say(format_args!(
        "Total from {from} to {to} (UTC): {}{}.",
        output::spend(report.total_cost, report.estimated_cost, &report.currency),
        output::and_others(&report.other_currencies)
    ))
}
