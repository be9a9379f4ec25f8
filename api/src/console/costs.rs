//! What has been spent, as `talon costs` reports it.

use std::cmp::Reverse;

use axum::http::header::CONTENT_DISPOSITION;
use axum::response::IntoResponse;
use maud::{Markup, html};
use talon_domain::money::Money;
use talon_projections::cost::{CostGroup, CostReport, Grouping};
use talon_projections::export::Format;

use super::document::PageResult;
use super::fields::Fields;
use super::filters::{Controls, OwnerChoices, Slips};
use super::layout::{self, Section};
use super::markup::{agent_link, amounts, empty, exact, fact, heading, money, table};
use super::paging::{ROWS_PER_PAGE, Slice};
use super::text::{grouped, join, words};
use super::viewer::Viewer;
use crate::error::ApiError;
use crate::http::download::download;
use crate::queries::costs;

const PATH: &str = "/console/costs";
const FIELDS: [&str; 6] = ["group_by", "tenant_id", "team", "agent_id", "from", "to"];
const GROUPINGS: [Grouping; 9] = [
    Grouping::Team,
    Grouping::Holder,
    Grouping::Agent,
    Grouping::Model,
    Grouping::Provider,
    Grouping::Tenant,
    Grouping::EndUser,
    Grouping::Tag,
    Grouping::Day,
];

/// Gives `None` if the filter has a slip, since a sum that ignored it would look like the answer.
async fn report(
    viewer: &Viewer,
    filter: &Fields,
    slips: &mut Slips,
) -> Result<Option<CostReport>, ApiError> {
    let params = filter.read(slips);
    if !slips.is_empty() {
        return Ok(None);
    }
    slips.take(costs::report(&viewer.app, &viewer.permit, params).await)
}

pub(super) async fn page(viewer: Viewer, query: Fields) -> PageResult {
    let filter = query.only(&FIELDS);
    let mut slips = Slips::default();
    let report = report(&viewer, &filter, &mut slips).await?;
    let above = html! {
        @if let Some(report) = &report { (report.from.date()) " to " (report.last_day().date()) ", in UTC" }
    };
    let chosen = report.as_ref().map_or(&[][..], |report| &report.by);
    let content = html! {
        (heading(above, "Costs", tabs(&filter, chosen)))
        (filter_form(&filter, &OwnerChoices::of(&viewer)?))
        (slips)
        @if let Some(report) = &report {
            section.card #totals aria-label="Totals" { (totals(report)) }
            section.card #found aria-label="Lines" { (lines(report, &filter, &query)) }
        }
    };
    layout::page(&viewer, Section::Costs, "Costs", content).await
}

/// Sends the report of the form's filter as CSV. If that is refused, the report's page says why.
pub(super) async fn export(viewer: Viewer, query: Fields) -> PageResult {
    let Some(report) = report(&viewer, &query.only(&FIELDS), &mut Slips::default()).await? else {
        return page(viewer, query).await;
    };
    let file = download(&viewer.app, Format::Csv.media_type(), move |output| {
        Ok(report.write_csv(output)?)
    })?;
    Ok(([(CONTENT_DISPOSITION, "attachment; filename=talon-costs.csv")], file).into_response())
}

fn tabs(filter: &Fields, chosen: &[Grouping]) -> Markup {
    html! {
        nav.tabs aria-label="Grouped by" {
            @for grouping in GROUPINGS {
                a href=(filter.url_with(PATH, "group_by", grouping))
                    aria-current=[(chosen == [grouping]).then_some("true")] { (words(grouping)) }
            }
        }
    }
}

fn filter_form(filter: &Fields, choices: &OwnerChoices) -> Markup {
    let controls = Controls(filter);
    html! {
        form.filters #filters action=(PATH) role="search" aria-label="Costs" {
            (controls.day("From", "from"))
            (controls.day("To", "to"))
            (controls.tenant(choices))
            (controls.text("Team", "team"))
            (controls.agent(choices))
            (controls.hidden("group_by"))
            button.primary { "Filter" }
            button formaction={ (PATH) "/export" } { "Export CSV" }
        }
    }
}

fn totals(report: &CostReport) -> Markup {
    html! {
        dl.across {
            (fact("Total", html! { strong.total { (money(report.total_cost, &report.currency)) } }))
            (fact("In other currencies", amounts(&report.other_currencies)))
            (fact("Of it estimated", money(report.estimated_cost, &report.currency)))
            (fact("Allowed requests", grouped(report.requests)))
        }
    }
}

/// Days stay in their order. Any other lines begin with the highest cost.
fn lines(report: &CostReport, filter: &Fields, query: &Fields) -> Markup {
    if report.groups.is_empty() {
        return empty(
            "Nothing was spent",
            html! { "No allowed call matches these days and this filter." },
        );
    }
    let mut lines: Vec<_> = report.groups.iter().collect();
    if !matches!(report.group_by, Grouping::Day | Grouping::Month) {
        lines.sort_by_key(|line| {
            (line.currency != report.currency, &line.currency, Reverse(line.cost))
        });
    }
    let slice = Slice::of(query, "lines", ROWS_PER_PAGE, lines.len());
    let subject = join(report.by.iter().map(words), " / ");
    let columns = [&*subject, "Share", "#Requests", "#Today", "#Cost"];
    html! {
        @if report.groups_overlap {
            p.notice.info {
                "A call with several tags is in the line of each, so the lines add up to more than the total."
            }
        }
        (table(columns, lines[slice.shown.clone()].iter().map(|line| row(line, report, filter))))
        (slice.links(PATH, filter, "found"))
    }
}

fn row(line: &CostGroup, report: &CostReport, filter: &Fields) -> [Markup; 5] {
    let has_a_share = line.currency == report.currency && report.total_cost > Money::ZERO;
    let share = line.cost.approximate() / report.total_cost.approximate();
    [
        html! {
            @for (index, grouping) in report.by.iter().enumerate() {
                @if index > 0 { " / " }
                (value(line, *grouping, report, filter))
            }
        },
        html! { @if has_a_share { meter value=(format!("{share:.3}")) aria-label="Share of the total" {} } },
        html! {
            (grouped(line.requests))
            @if line.unpriced_requests > 0 { small { (grouped(line.unpriced_requests)) " with no price" } }
        },
        money(line.cost_today, &line.currency),
        html! {
            strong { (money(line.cost, &line.currency)) }
            @if line.estimated_cost > Money::ZERO {
                small { (money(line.estimated_cost, &line.currency)) " estimated" }
            }
        },
    ]
}

/// A line's value for one grouping. It links to a closer look, where there is one.
fn value(line: &CostGroup, grouping: Grouping, report: &CostReport, filter: &Fields) -> Markup {
    let Some(value) = line.by.get(&grouping).filter(|value| !value.is_empty()) else {
        return html! { span.quiet { "No " (words(grouping).to_lowercase()) } };
    };
    let by_agent = filter.with("group_by", Grouping::Agent);
    let of_these_days = filter
        .only(&["tenant_id", "agent_id"])
        .with("from", report.from.date())
        .with("to", report.last_day().date());
    let href = match (grouping, line.ids.get(&grouping)) {
        (Grouping::Agent, _) => return agent_link(value),
        (Grouping::Team, _) => by_agent.url_with(PATH, "team", value),
        (Grouping::Tenant, _) => by_agent.url_with(PATH, "tenant_id", value),
        (Grouping::Day, _) => by_agent.with("from", value).url_with(PATH, "to", value),
        // Evidence has no filter for a team, so it would show more than this line.
        _ if !filter.get("team").is_empty() => return exact(value),
        (Grouping::Model, _) => of_these_days.url_with("/console/evidence", "model", value),
        (Grouping::Holder | Grouping::EndUser, Some(id)) => {
            of_these_days.url_with("/console/evidence", "person", id)
        }
        _ => return exact(value),
    };
    html! { a href=(href) { (exact(value)) } }
}
