//! `talon search` finds whatever a piece of text names.

use anyhow::Result;
use talon_projections::search::SearchResults;

use crate::client::Client;
use crate::context::Context;
use crate::output::{self, note, table};

#[derive(clap::Args)]
pub(crate) struct Search {
    /// An evidence id, or a part of a session's or an operation's id, or of an agent's or a person's name
    #[arg(required = true)]
    text: Vec<String>,
    #[arg(long)]
    json: bool,
}

impl Search {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let text = self.text.join(" ");
        let get = async |client: &Client| client.get(&["search"], &[("q", &text)]).await;
        let results: SearchResults = context.read_as_approver_or_admin(get).await?;
        if self.json { output::json(&results) } else { print(results) }
    }
}

fn print(
    SearchResults { record, sessions, operations, agents, people }: SearchResults,
) -> Result<()> {
    let mut rows = Vec::new();
    if let Some(record) = record {
        rows.push(["record".into(), record.summary(), record.agent_id, record.id]);
    }
    for session in sessions.items {
        let name = session.external_session_id.to_string();
        rows.push(["session".into(), name, session.agent_id.to_string(), session.id.to_string()]);
    }
    for operation in operations.items {
        let name = operation.operation_id.to_string();
        let reference = operation.operation_ref.to_string();
        rows.push(["operation".into(), name, operation.agent_id.to_string(), reference]);
    }
    for agent in agents.items {
        let kind = if agent.removed { "removed agent" } else { "agent" };
        rows.push([kind.into(), agent.name.to_string(), String::new(), String::new()]);
    }
    for person in people.items {
        rows.push(["person".into(), person.name, String::new(), person.id]);
    }
    table(["kind", "name", "agent", "id"], rows, "Nothing matches.")?;
    if sessions.has_more || operations.has_more || agents.has_more || people.has_more {
        note("These may not be all of the matches. A longer text narrows them.");
    }
    Ok(())
}
