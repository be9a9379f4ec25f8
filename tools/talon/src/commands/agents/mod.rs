//! `talon agents` shows and adds agents, switches them on and off, and binds sandboxes to them.

mod add;
mod keys;
mod show;

pub(super) use add::NewAgent;
use anyhow::Result;
pub(super) use keys::print_keys;
use reqwest::Method;
pub(super) use show::print_list;
use talon_api::rest::{Changed, NewBinding};
use talon_domain::ids::{AgentName, TenantId};

use crate::client::{Client, Need, fetch_json};
use crate::context::Context;
use crate::output::{self, say};

#[derive(clap::Args)]
pub(crate) struct Agents {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only this tenant's agents, or the tenant of a new one
    #[arg(long, global = true)]
    tenant: Option<TenantId>,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the agents (the default)
    List,
    /// Show one agent
    Show {
        name: AgentName,
        /// Add its merged policy, with the source of each value
        #[arg(long)]
        effective: bool,
    },
    /// Write a new agent's file, store its key and print that key once
    Add(add::Add),
    /// Issue, list and revoke an agent's keys, with no file to edit
    #[command(subcommand)]
    Keys(keys::Keys),
    /// Let a disabled agent work again
    Enable { name: AgentName },
    /// Refuse an agent's new work at once, whatever its file says
    Disable { name: AgentName },
    /// Bind a sandbox to an agent at once, with no file to edit
    Bind { name: AgentName, sandbox_id: String },
    /// End a binding that `bind` made
    Unbind { name: AgentName, sandbox_id: String },
}

impl Agents {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self.action.as_ref().unwrap_or(&Action::List) {
            Action::List => show::list(context, self.tenant, self.json).await,
            Action::Show { name, effective } => {
                show::one(context, name, *effective, self.json).await
            }
            Action::Add(add) => add.run(context, self.tenant, self.json).await,
            Action::Keys(keys) => keys.run(context, self.json).await,
            Action::Enable { name } => {
                let result = change(context, Method::POST, name, &["enable"], None).await?;
                self.report(name, "enabled", &result)
            }
            Action::Disable { name } => {
                let result = change(context, Method::POST, name, &["disable"], None).await?;
                self.report(name, "disabled", &result)
            }
            Action::Bind { name, sandbox_id } => {
                let binding = Some(NewBinding { sandbox_id: sandbox_id.clone() });
                let result = change(context, Method::POST, name, &["bindings"], binding).await?;
                self.report(name, &format!("bound to {sandbox_id}"), &result)
            }
            Action::Unbind { name, sandbox_id } => {
                let route = ["bindings", sandbox_id];
                let result = change(context, Method::DELETE, name, &route, None).await?;
                self.report(name, &format!("not bound to {sandbox_id}"), &result)
            }
        }
    }

    fn report(&self, name: &AgentName, state: &str, result: &Changed) -> Result<()> {
        if self.json {
            return output::json(result);
        }
        let verb = if result.changed { "is now" } else { "was already" };
        say(format_args!("Agent {name} {verb} {state}."))
    }
}

/// Sends a change to `route`, which is below `/v1/agents/<name>`.
async fn change(
    context: &Context,
    method: Method,
    name: &AgentName,
    route: &[&str],
    body: Option<NewBinding>,
) -> Result<Changed> {
    let path = [&["agents", name.as_str()], route].concat();
    let send = async |client: &Client| fetch_json(client.request(method, &path).json(&body)).await;
    context.with_client(Need::Write, send).await
}
