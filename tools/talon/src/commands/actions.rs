//! `talon actions`.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use reqwest::Method;
use talon_api::rest::{Rehearsed, Trial};
use talon_domain::AgentName;
use talon_projections::catalog::{ActionView, RuleView};

use super::operations::print_values;
use crate::client::{Client, Need, send};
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

fn rule(it: &RuleView) -> String {
    let condition =
        if it.condition.is_empty() { String::new() } else { format!(" if {}", it.condition) };
    let who = if it.approver_groups.is_empty() {
        String::new()
    } else {
        format!(" by {} of {}", it.required_approvals, list(&it.approver_groups))
    };
    format!("{}: {}{who}{condition}", it.id, it.effect)
}

fn named<'a>(actions: &'a [ActionView], name: &str) -> Result<&'a ActionView> {
    match actions.iter().filter(|it| it.name.as_str() == name).collect::<Vec<_>>()[..] {
        [one] => Ok(one),
        [] => bail!("there is no action named {name}; `talon actions list` shows them"),
        _ => bail!("several agents have an action named {name}; give --agent"),
    }
}

fn read_arguments(path: &Path) -> Result<talon_projections::operation::Exact> {
    let text = crate::files::read_text(path)?;
    serde_json::from_str(&text).with_context(|| format!("{} is not one JSON value", path.display()))
}

impl Actions {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        if matches!(self.action, Action::Validate { .. }) && context.options.url.is_none() {
            context.config()?;
        }
        context.with_client(Need::Read, async |client| self.with(client).await).await
    }

    async fn with(&self, client: &Client) -> Result<()> {
        let actions: Vec<ActionView> =
            client.get(&["actions"], &[("agent_id", &self.agent)]).await?;
        match &self.action {
            Action::List if self.json => output::json(&actions),
            Action::List => {
                let row = |it: &ActionView| {
                    [
                        it.agent_id.to_string(),
                        it.name.to_string(),
                        it.verdict.to_string(),
                        list(it.rules.iter().map(|it| &it.id)),
                        it.destination_id.clone(),
                    ]
                };
                table(
                    ["agent", "action", "verdict", "rules", "destination"],
                    actions.iter().map(row),
                    "No agent's file has actions.definitions.",
                )
            }
            Action::Show { action } if self.json => output::json(named(&actions, action)?),
            Action::Show { action } => show(named(&actions, action)?),
            Action::Validate { action: Some(action), input: Some(input), operation_id } => {
                let trial = Trial {
                    operation_id: operation_id.clone(),
                    action: action.clone(),
                    arguments: Some(read_arguments(input)?),
                };
                let request = client.request(
                    Method::POST,
                    &["agents", named(&actions, action)?.agent_id.as_str(), "rehearsals"],
                );
                let it: Rehearsed = send(request.json(&trial)).await?.json().await?;
                if self.json {
                    return output::json(&it);
                }
                fields([
                    ("Verdict", it.verdict.to_string()),
                    ("Rule", list(&it.matched_rule_id)),
                    ("Digest", it.digest.to_string()),
                ])?;
                print_values(&it.review)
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

fn show(it: &ActionView) -> Result<()> {
    let shown = [
        ("Action", it.name.to_string()),
        ("Agent", it.agent_id.to_string()),
        ("Description", it.description.clone()),
        ("Destination", it.destination_id.clone()),
        ("Problem", it.source_problem.clone()),
        ("Success", list(&it.success_status_codes)),
        ("Credential", it.auth_secret_name.clone()),
        ("Verdict", it.verdict.to_string()),
        ("Not reviewed", list(&it.non_material)),
        ("Schema", list(it.input_schema.iter().map(|schema| schema.0.get()))),
    ];
    fields(shown.into_iter().chain(it.rules.iter().map(|it| ("Rule", rule(it)))))
}
