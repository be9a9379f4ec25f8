//! `talon costs` reports what agents, or one session, have spent.

use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::Result;
use reqwest::{Method, RequestBuilder};
use serde_json::json;
use talon_api::rest::Day;
use talon_projections::cost::{CostGroup, CostReport, Grouping, Groupings};
use talon_runtime::now;

use super::audit::Export;
use super::filters::OwnerFilter;
use super::session;
use crate::client::{Client, Need, fetch_json};
use crate::context::Context;
use crate::files::download;
use crate::output::{self, count, money, say};

const TAGS_OVERLAP: &str = "A call with several tags is in the line of each, so the lines can add up to more than the total.";

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true)]
pub(crate) struct Costs {
    #[command(subcommand)]
    export: Option<Action>,
    #[command(flatten)]
    owner: OwnerFilter,
    /// Only the calls of this team's agents
    #[arg(long)]
    team: Option<String>,
    /// The cost of one session
    #[arg(long, conflicts_with_all = ["from", "to", "month", "team", "grouping", "format", "output"])]
    session: Option<String>,
    /// The first UTC day, as YYYY-MM-DD [default: the first of the month]
    #[arg(long, value_name = "DAY")]
    from: Option<Day>,
    /// The last UTC day [default: today]
    #[arg(long, value_name = "DAY")]
    to: Option<Day>,
    /// One UTC month, as YYYY-MM, or `last`
    #[arg(long, conflicts_with_all = ["from", "to"])]
    month: Option<Month>,
    /// Any of agent, team, tenant, holder, key, end-user, tag, provider, model, day and month, with commas
    /// between them [default: agent]
    #[arg(long, group = "grouping", value_name = "LIST")]
    by: Option<Groupings>,
    #[arg(long, group = "grouping")]
    by_model: bool,
    #[arg(long, group = "grouping")]
    by_provider: bool,
    #[arg(long, group = "grouping")]
    by_team: bool,
    #[arg(long, group = "grouping")]
    by_tenant: bool,
    /// [default: a table, or with --output by the file's extension]
    #[arg(long, value_enum, ignore_case = true, conflicts_with = "json")]
    format: Option<Format>,
    /// Write the report to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Csv,
    Json,
}

/// The first and the last day of a UTC month.
#[derive(Clone, Copy)]
struct Month {
    first: Day,
    last: Day,
}

impl FromStr for Month {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let first = if text.eq_ignore_ascii_case("last") {
            Day::of(now().month_start().plus_micros(-1).month_start())
        } else {
            format!("{}-01", text.trim()).parse().or(Err("expected a month as YYYY-MM, or last"))?
        };
        Ok(Self { first, last: Day::of(first.start().next_month().plus_micros(-1)) })
    }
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
        let format = self.format();
        if format == Some(Format::Csv) || self.output.is_some() {
            let wire_format = if format == Some(Format::Json) { "json" } else { "csv" };
            let save = async |client: &Client| {
                if self.is_narrowed() {
                    self.warn_of_a_slip(&fetch_json(self.request(client)).await?);
                }
                let request = self.request(client).query(&[("format", wire_format)]);
                download(context, request, self.output.as_deref()).await
            };
            context.with_client(Need::Read, save).await?;
            if wire_format == "csv" && self.groupings().as_slice().contains(&Grouping::Tag) {
                output::note(TAGS_OVERLAP);
            }
            return Ok(());
        }
        let get = async |client: &Client| fetch_json(self.request(client)).await;
        let report: CostReport = context.with_client(Need::Read, get).await?;
        self.warn_of_a_slip(&report);
        if format == Some(Format::Json) { output::json(&report) } else { print(&report) }
    }

    /// A name that is misspelt would look like one that has spent nothing. It cannot be refused, since an
    /// agent or a team that has gone still has its past.
    fn warn_of_a_slip(&self, report: &CostReport) {
        if self.is_narrowed() && report.groups.is_empty() {
            output::note(
                "warning: nothing matches; check the spelling with `talon costs --by tenant,team,agent`",
            );
        }
    }

    fn is_narrowed(&self) -> bool {
        self.team.is_some() || self.owner.tenant_id.is_some() || self.owner.agent_id.is_some()
    }

    /// The format that was asked for, by a flag or by the name of the file.
    fn format(&self) -> Option<Format> {
        let extension = self.output.as_deref().and_then(Path::extension);
        let names_json = extension.is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        self.format.or((self.json || names_json).then_some(Format::Json))
    }

    fn request(&self, client: &Client) -> RequestBuilder {
        let from = self.month.map(|month| month.first).or(self.from);
        let to = self.month.map(|month| month.last).or(self.to);
        client
            .request(Method::GET, &["costs"])
            .query(&self.owner)
            .query(&[("team", &self.team)])
            .query(&[("group_by", self.groupings().to_string())])
            .query(&[("from", from), ("to", to)])
    }

    fn groupings(&self) -> Groupings {
        if self.by_model {
            Grouping::Model.into()
        } else if self.by_provider {
            Grouping::Provider.into()
        } else if self.by_team {
            Grouping::Team.into()
        } else if self.by_tenant {
            Grouping::Tenant.into()
        } else {
            self.by.clone().unwrap_or_default()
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
        let or_none = |value: String| if value.is_empty() { "(none)".into() } else { value };
        let mut cells: Vec<_> = group.values(&report.by).into_iter().map(or_none).collect();
        cells.extend([
            group.requests.to_string(),
            group.unpriced_requests.to_string(),
            money(group.cost_today, &group.currency),
            money(group.cost, &group.currency),
            money(group.estimated_cost, &group.currency),
        ]);
        cells
    };
    if report.groups.is_empty() {
        say("No request was allowed on these days.")?;
    } else {
        let mut header: Vec<_> = report.by.iter().map(|by| by.to_string().to_uppercase()).collect();
        header.extend(["REQUESTS", "UNPRICED", "TODAY", "COST", "ESTIMATED"].map(String::from));
        output::columns([header].into_iter().chain(report.groups.iter().map(row)))?;
    }
    say(format_args!(
        "Total from {} to {} (UTC): {}{}.",
        report.from.date(),
        report.last_day().date(),
        output::spend(report.total_cost, report.estimated_cost, &report.currency),
        output::and_others(&report.other_currencies)
    ))?;
    if report.groups_overlap {
        say(TAGS_OVERLAP)?;
    }
    Ok(())
}
