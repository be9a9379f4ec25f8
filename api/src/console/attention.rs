//! Shows notices, each with its time and a link to what it is about.

use maud::{Markup, html};
use talon_domain::ids::AgentName;
use talon_projections::fleet::{Notice, Severity};

use super::fields::Fields;
use super::markup::{agent_link, exact, relative_time, time};

/// One line of a list of notices.
pub(super) fn item(severity: Severity, subject: Markup, text: Markup, link: Markup) -> Markup {
    let tone = match severity {
        Severity::Critical => "bad",
        Severity::Warning => "warn",
        Severity::Note => "",
    };
    html! {
        li class=(tone) data-severity=(severity) {
            strong { (subject) span.unseen { ", " (severity) ":" } }
            span { (text) }
            (link)
        }
    }
}

/// A notice about an agent or, with none, about requests that belong to no agent.
pub(super) fn notice(agent: Option<&AgentName>, notice: &Notice) -> Markup {
    let subject = agent.map_or_else(|| html! { "No agent" }, agent_link);
    let text = html! {
        (exact(&notice.message))
        small {
            @if let Some(at) = notice.since { "Since " (time(at)) ". " }
            @if let Some(at) = notice.last_at { "The latest was " (relative_time(at)) ". " }
            @if let Some(at) = notice.until { "It resets at " (time(at)) "." }
        }
    };
    item(notice.severity, subject, text, link(agent, notice))
}

fn link(agent: Option<&AgentName>, notice: &Notice) -> Markup {
    let mut query = Fields::default();
    if let Some(agent) = agent {
        query = query.with("agent_id", agent);
    }
    if !notice.cause.is_empty() {
        query = query.with("reason", &notice.cause);
        if let Some(since) = notice.since {
            query = query.with("from", since.date());
        }
        return html! { a href=(query.url("/console/evidence")) { "Records" } };
    }
    let (label, href) = match &*notice.reason {
        "pending_approvals" => ("Review", query.url("/console/reviews")),
        "unknown_outcomes" | "held_operations" => ("Reconcile", query.url("/console/reviews")),
        "missed_creation_notice" => (
            "Records",
            query.url_with("/console/evidence", "invocation_type", "gateway_interception"),
        ),
        of_a_budget if of_a_budget.contains("_budget_") => {
            ("Costs", query.url_with("/console/costs", "group_by", "day"))
        }
        // The agent's own page says all that there is, and its name leads there.
        _ => return html! {},
    };
    html! { a href=(href) { (label) } }
}
