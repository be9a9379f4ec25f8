//! `talon agents`.

mod add;
mod show;

pub(super) use add::NewAgent;
use anyhow::Result;
use reqwest::Method;
pub(super) use show::print_list;
use talon_api::rest::{Changed, NewBinding};
use talon_domain::{AgentName, TenantId};

use crate::client::{Client, Need, send};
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
        let action = self.action.unwrap_or(Action::List);
        let (method, path, body, state) = match &action {
            Action::List => return show::list(context, self.tenant, self.json).await,
            Action::Show { name, effective } => {
                return show::one(context, name, *effective, self.json).await;
            }
            Action::Add(add) => return add.run(context, self.tenant, self.json).await,
            Action::Enable { name } => {
                (Method::POST, vec![name.as_str(), "enable"], None, "enabled".into())
            }
            Action::Disable { name } => {
                (Method::POST, vec![name.as_str(), "disable"], None, "disabled".into())
            }
            Action::Bind { name, sandbox_id } => {
                let body = Some(NewBinding { sandbox_id: sandbox_id.clone() });
                (
                    Method::POST,
                    vec![name.as_str(), "bindings"],
                    body,
                    format!("bound to {sandbox_id}"),
                )
            }
            Action::Unbind { name, sandbox_id } => {
                let path = vec![name.as_str(), "bindings", sandbox_id];
                (Method::DELETE, path, None, format!("not bound to {sandbox_id}"))
            }
        };
        let change = async |client: &Client| {
            let request = client.request(method, &[&["agents"], &path[..]].concat()).json(&body);
            Ok(send(request).await?.json::<Changed>().await?)
        };
        let result = context.with_client(Need::Write, change).await?;
        if self.json {
            return output::json(&result);
        }
        say(format_args!(
            "Agent {} {} {state}.",
            path[0],
            if result.changed { "is now" } else { "was already" }
        ))
    }
}
