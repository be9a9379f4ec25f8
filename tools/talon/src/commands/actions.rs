//! `talon actions` shows the actions in the agents' catalogs, and tries arguments against them.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use talon_api::rest::{Rehearsed, Trial};
use talon_domain::ids::AgentName;
use talon_projections::catalog::{ActionView, RuleView};
use talon_projections::operation::Exact;

use super::operations::print_values;
use super::tool_changes;
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, count, fields, list, say, table};

#[derive(clap::Args)]
pub(crate) struct Actions {
    #[command(subcommand)]
    action: Action,
    #[arg(long, global = true)]
    agent: Option<AgentName>,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the catalogued actions
    List,
    /// Show an action's schema, destination and rules
    Show { action: String },
    /// List the MCP tools that have appeared or been reworded, and wait to be accepted
    Changes,
    /// Let models have a new tool, or a tool's new wording
    Accept(tool_changes::Accept),
    /// Check the catalogs, or show the verdict on some arguments. Nothing is stored
    Validate {
        #[arg(long, requires = "input")]
        action: Option<String>,
        /// A JSON file with the arguments, or - for standard input
        #[arg(long, requires = "action", value_name = "FILE")]
        input: Option<PathBuf>,
        /// The digest is salted by the operation's id
        #[arg(long, default_value = "trial")]
        operation_id: String,
    },
}

fn describe_rule(rule: &RuleView) -> String {
    let mut text = format!("{}: {}", rule.id, rule.effect);
    if !rule.approver_groups.is_empty() {
        text += &format!(" by {} of {}", rule.required_approvals, list(&rule.approver_groups));
    }
    if !rule.condition.is_empty() {
        text += &format!(" if {}", rule.condition);
    }
    text
}

/// Finds the one action of this name, and fails if there is none or there are several.
fn named<'a>(actions: &'a [ActionView], name: &str) -> Result<&'a ActionView> {
    let matching: Vec<_> = actions.iter().filter(|action| action.name.as_str() == name).collect();
    match matching[..] {
        [one] => Ok(one),
        [] => bail!("there is no action named {name}; `talon actions list` shows them"),
        _ => bail!("several agents have an action named {name}; give --agent"),
    }
}

fn read_arguments(path: &Path) -> Result<Exact> {
    let text = crate::files::read_text(path)?;
    serde_json::from_str(&text).with_context(|| format!("{} is not one JSON value", path.display()))
}

impl Actions {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        if matches!(self.action, Action::Changes | Action::Accept(_)) {
            return self.run_with(&context.client_of_a_server()?).await;
        }
        if matches!(self.action, Action::Validate { .. }) && context.options.url.is_none() {
            context.config()?;
        }
        context.with_client(Need::Read, async |client| self.run_with(client).await).await
    }

    async fn run_with(&self, client: &Client) -> Result<()> {
        let actions: Vec<ActionView> =
            client.get(&["actions"], &[("agent_id", &self.agent)]).await?;
        match &self.action {
            Action::Changes => tool_changes::list(client, self.agent.as_ref(), self.json).await,
            Action::Accept(accept) => accept.run(client, self.agent.as_ref(), self.json).await,
            Action::List if self.json => output::json(&actions),
            Action::List => print_list(&actions),
            Action::Show { action } if self.json => output::json(named(&actions, action)?),
            Action::Show { action } => show(named(&actions, action)?),
            Action::Validate { action: Some(action), input: Some(input), operation_id } => {
                let trial = Trial {
                    operation_id: operation_id.clone(),
                    action: action.clone(),
                    arguments: Some(read_arguments(input)?),
                };
                let agent = &named(&actions, action)?.agent_id;
                let path = ["agents", agent.as_str(), "rehearsals"];
                let rehearsed: Rehearsed = client.post_json(&path, &trial).await?;
                if self.json { output::json(&rehearsed) } else { print_rehearsal(&rehearsed) }
            }
            Action::Validate { .. } if self.json => {
                output::json(&serde_json::json!({ "valid": true, "actions": actions.len() }))
            }
            Action::Validate { .. } => {
                say(format_args!("Valid: {}.", count(actions.len(), "action")))
            }
        }
    }
}

fn print_list(actions: &[ActionView]) -> Result<()> {
    let row = |action: &ActionView| {
        [
            action.agent_id.to_string(),
            action.name.to_string(),
            action.verdict.to_string(),
            list(action.rules.iter().map(|rule| &rule.id)),
            action.destination_id.clone(),
        ]
    };
    let header = ["agent", "action", "verdict", "rules", "destination"];
    table(
        header,
        actions.iter().map(row),
        "There are no actions. A source's `tools` are listed once `talon serve` has asked it.",
    )
}

fn print_rehearsal(rehearsed: &Rehearsed) -> Result<()> {
    fields([
        ("Verdict", rehearsed.verdict.to_string()),
        ("Rule", list(&rehearsed.matched_rule_id)),
        ("Digest", rehearsed.digest.to_string()),
    ])?;
    print_values(&rehearsed.review)
}

fn show(action: &ActionView) -> Result<()> {
    let mut shown = vec![
        ("Action", action.name.to_string()),
        ("Agent", action.agent_id.to_string()),
        ("Description", action.description.clone()),
        ("Destination", action.destination_id.clone()),
        ("Problem", action.source_problem.clone()),
        ("Success", list(&action.success_status_codes)),
        ("Credential", action.auth_secret_name.clone()),
        ("Verdict", action.verdict.to_string()),
        ("Repeats", action.repeats.to_string()),
        ("Not reviewed", list(&action.non_material)),
        ("Schema", list(action.input_schema.iter().map(|schema| schema.0.get()))),
    ];
    for rule in &action.rules {
        shown.push(("Rule", describe_rule(rule)));
    }
    fields(shown)
}
