//! The pieces that show an agent on both the fleet's page and its own.

use maud::{Markup, html};
use talon_projections::fleet::AgentView;

use super::fields::url;
use super::markup::badge;
use super::text::{counted, words};

pub(super) fn status_badge(agent: &AgentView) -> Markup {
    badge(if agent.enabled { "enabled" } else { "disabled" })
}

/// Someone who answers for an agent.
pub(super) struct NamedOwner<'a> {
    pub(super) role: &'static str,
    pub(super) name: &'a str,
}

/// The owners that the agent's file names.
pub(super) fn owners(agent: &AgentView) -> Vec<NamedOwner<'_>> {
    let Some(profile) = &agent.profile else { return Vec::new() };
    let of_use_case = &profile.use_case.owners;
    let mut owners = vec![
        NamedOwner { role: "Owner", name: &profile.metadata.owner },
        NamedOwner { role: "Business", name: &of_use_case.business },
        NamedOwner { role: "Technical", name: &of_use_case.technical },
        NamedOwner { role: "Budget", name: &of_use_case.budget },
        NamedOwner { role: "Risk", name: &of_use_case.risk },
    ];
    owners.retain(|owner| !owner.name.is_empty());
    owners
}

/// A reason for attention, with the page on which to see to it.
struct Notice {
    tone: &'static str,
    text: String,
    href: String,
    link_label: &'static str,
}

/// Gives a list item for each reason that the projection has for attention.
pub(super) fn notices(agent: &AgentView) -> impl Iterator<Item = Markup> {
    agent.attention.iter().map(|reason| {
        let Notice { tone, text, href, link_label } = notice(agent, reason);
        html! {
            li class=(tone) {
                strong { (agent.name) }
                span { (text) }
                a href=(href) { (link_label) }
            }
        }
    })
}

fn notice(agent: &AgentView, reason: &str) -> Notice {
    let name = agent.name.as_str();
    let activity = &agent.activity;
    let reviews = url("/console/reviews", &[("agent_id", name)]);
    let own_page = format!("/console/agents/{name}");
    match reason {
        "pending_approvals" => Notice {
            tone: "warn",
            text: format!("{} waiting", counted(activity.pending_approvals, "approval")),
            href: reviews,
            link_label: "Review",
        },
        "unknown_outcomes" => Notice {
            tone: "bad",
            text: counted(activity.unknown_operations, "operation") + " with an unknown outcome",
            href: reviews,
            link_label: "Reconcile",
        },
        "recent_failures" => Notice {
            tone: "bad",
            text: "A model call failed for good in the last 24 hours".into(),
            href: url("/console/sessions", &[("agent_id", name), ("attention", "true")]),
            link_label: "Sessions",
        },
        "unpriced_model" => Notice {
            tone: "warn",
            text: "A model with no price is charged at its provider's highest".into(),
            href: own_page,
            link_label: "Agent",
        },
        "ignored_header" => Notice {
            tone: "warn",
            text: "A malformed session header was left out".into(),
            href: own_page,
            link_label: "Agent",
        },
        "unattributed_calls" => Notice {
            tone: "warn",
            text: "A call's end user or tag was left out, in the last 24 hours".into(),
            href: url("/console/evidence", &[("agent_id", name)]),
            link_label: "Evidence",
        },
        "missed_creation_notice" => Notice {
            tone: "bad",
            text: agent.missed_creations_in_words(),
            href: url("/console/evidence", &[("agent_id", name)]),
            link_label: "Evidence",
        },
        "tool_changes" => Notice {
            tone: "warn",
            text: "An MCP server has new or reworded tools; see `talon actions changes`".into(),
            href: own_page,
            link_label: "Agent",
        },
        "unmatched_rule" => Notice {
            tone: "bad",
            text: "A rule names a tool that no source has listed; see `talon doctor`".into(),
            href: own_page,
            link_label: "Agent",
        },
        "unmatched_flow_rule" => Notice {
            tone: "bad",
            text: agent.unmatched_flow_rule_in_words(),
            href: own_page,
            link_label: "Agent",
        },
        "flow_warnings" => Notice {
            tone: "warn",
            text: "A tool call broke a flow rule that only warns, in the last 24 hours".into(),
            href: url("/console/evidence", &[("agent_id", name)]),
            link_label: "Evidence",
        },
        about_a_budget => Notice {
            tone: "warn",
            text: words(about_a_budget),
            href: own_page,
            link_label: "Budget",
        },
    }
}
