//! `talon actions changes` and `accept`: the MCP tools that have appeared or been reworded.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use talon_api::rest::{Acceptance, ChangeKind, ChangeToAccept, SourceReport, ToolChangeView};
use talon_domain::ids::{AgentName, Digest};
use talon_projections::operation::Exact;

use crate::client::Client;
use crate::output::{self, fields, say, visible};

#[derive(clap::Args)]
pub(super) struct Accept {
    /// The action, or its tool's name on the server
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    action: Option<String>,
    /// Accept every change that is waiting
    #[arg(long)]
    all: bool,
    /// Refuse unless the change is still the one with this digest
    #[arg(long, conflicts_with = "all")]
    digest: Option<Digest>,
}

async fn waiting(client: &Client, agent: Option<&AgentName>) -> Result<Vec<ToolChangeView>> {
    let SourceReport { mut changes, .. } = client.get(&["sources"], &()).await?;
    changes.retain(|change| agent.is_none_or(|agent| change.agent_id == *agent));
    Ok(changes)
}

pub(super) async fn list(client: &Client, agent: Option<&AgentName>, json: bool) -> Result<()> {
    let changes = waiting(client, agent).await?;
    if json {
        return output::json(&changes);
    }
    if changes.is_empty() {
        return say("No change is waiting.");
    }
    for change in &changes {
        let ToolChangeView { action, agent_id, digest, .. } = change;
        let mut shown = describe(change);
        shown.push((
            "To accept",
            format!("talon actions accept {action} --agent {agent_id} --digest {digest}"),
        ));
        fields(shown)?;
        say("")?;
    }
    Ok(())
}

impl Accept {
    pub(super) async fn run(
        &self,
        client: &Client,
        agent: Option<&AgentName>,
        json: bool,
    ) -> Result<()> {
        let mut changes = waiting(client, agent).await?;
        if let Some(name) = &self.action {
            changes.retain(|change| change.action.as_str() == name || change.tool.as_str() == name);
            match changes.len() {
                0 => bail!("no change to {name} is waiting; `talon actions changes` lists them"),
                1 => {}
                _ => bail!("several agents have a change to {name}; give --agent"),
            }
        }
        let mut by_agent = BTreeMap::<AgentName, Vec<ChangeToAccept>>::new();
        for ToolChangeView { agent_id, action, .. } in changes {
            by_agent
                .entry(agent_id)
                .or_default()
                .push(ChangeToAccept { action, digest: self.digest });
        }
        let mut accepted: Vec<ToolChangeView> = Vec::new();
        for (agent, changes) in by_agent {
            let path = ["agents", agent.as_str(), "tool-acceptances"];
            let of_agent: Vec<_> = client.post_json(&path, &Acceptance { changes }).await?;
            accepted.extend(of_agent);
        }
        if json {
            return output::json(&accepted);
        }
        for change in &accepted {
            fields(describe(change))?;
            say("")?;
        }
        say(format_args!("Accepted {}.", output::count(accepted.len(), "change")))
    }
}

/// The texts are the server's, so no character of theirs is hidden or acted on.
fn describe(change: &ToolChangeView) -> Vec<(&'static str, String)> {
    let kind = match change.change {
        ChangeKind::New => "New tool",
        ChangeKind::Reworded => "Reworded",
    };
    let text_of = |schema: &Option<Exact>| {
        schema.as_ref().map(|json| visible(json.0.get())).unwrap_or_default()
    };
    let mut shown = vec![(kind, format!("{} of agent {}", change.action, change.agent_id))];
    if change.accepted_description.as_ref() != Some(&change.description) {
        shown.push((
            "Description was",
            visible(change.accepted_description.as_deref().unwrap_or_default()),
        ));
        shown.push(("Description", visible(&change.description)));
    }
    if change.accepted_input_schema != change.input_schema {
        shown.push(("Schema was", text_of(&change.accepted_input_schema)));
        shown.push(("Schema", text_of(&change.input_schema)));
    }
    shown
}
