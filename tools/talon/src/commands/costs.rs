//! `talon costs`.

use anyhow::Result;
use reqwest::Method;
use serde_json::json;
use talon_api::rest::Day;
use talon_projections::cost::{CostGroup, CostReport};

use super::audit::Export;
use super::session::{self, Whose};
use crate::client::{Client, Need, send};
use crate::context::Context;
use crate::output::{self, count, money, say, table, word};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Costs {
    #[command(subcommand)]
    export: Option<Action>,
    #[command(flatten)]
    whose: Whose,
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
            let it = session::get(context, id, &self.whose).await?;
            let (requests, cost) = (
                it.requests - it.denials,
                output::spend(it.total_cost, it.estimated_cost, &it.currency),
            );
            let total = json!({ "session_id": it.id, "currency": it.currency, "total_cost": it.total_cost, "estimated_cost": it.estimated_cost, "requests": requests });
            let line = format!("{cost} for {}.", count(requests as usize, "allowed request"));
            return if self.json { output::json(&total) } else { say(line) };
        }
        let groupings = [
            (self.by_model, "model"),
            (self.by_provider, "provider"),
            (self.by_team, "team"),
            (self.by_tenant, "tenant"),
        ];
        let group_by =
            groupings.into_iter().find(|(chosen, _)| *chosen).map_or("agent", |(_, name)| name);
        let get = async |client: &Client| {
            let request = client
                .request(Method::GET, &["costs"])
                .query(&self.whose)
                .query(&[("group_by", group_by)]);
            Ok(send(request.query(&[("from", self.from), ("to", self.to)])).await?.json().await?)
        };
        let report: CostReport = context.with_client(Need::Read, get).await?;
        if self.json { output::json(&report) } else { print(&report) }
    }
}

fn print(report: &CostReport) -> Result<()> {
    let row = |it: &CostGroup| {
        let name = if it.name.is_empty() { "(none)".into() } else { it.name.clone() };
        let [today, cost, estimated] =
            [it.cost_today, it.cost, it.estimated_cost].map(|amount| money(amount, &it.currency));
        [name, it.requests.to_string(), it.unpriced_requests.to_string(), today, cost, estimated]
    };
    let header = [&word(&report.group_by), "requests", "unpriced", "today", "cost", "estimated"];
    table(header, report.groups.iter().map(row), "No request was allowed on these days.")?;
    let (from, to) = (report.from.date(), report.until.plus_micros(-1).date());
    say(format_args!(
        "Total from {from} to {to} (UTC): {}.",
        output::spend(report.total_cost, report.estimated_cost, &report.currency)
    ))
}
