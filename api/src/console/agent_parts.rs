//! The pieces that show an agent on both the fleet's page and its own.

use maud::Markup;
use talon_projections::fleet::AgentView;

use super::markup::badge;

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
