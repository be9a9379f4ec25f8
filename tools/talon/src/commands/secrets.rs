//! `talon secrets`.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context as _, Result};
use reqwest::Method;
use talon_api::rest::{NewSecret, SecretView};
use talon_domain::{AgentName, SecretName, TenantId};
use talon_runtime::SECRET_BYTES_MAX;

use super::audit::{self, Selection};
use crate::client::{Need, send};
use crate::context::Context;
use crate::output::{self, list, note, say, table, time};

#[derive(clap::Subcommand)]
pub(crate) enum Secrets {
    /// Store a secret, or replace it
    Set {
        name: SecretName,
        /// Read from standard input if left out, which keeps it out of the shell's history
        #[arg(allow_hyphen_values = true)]
        value: Option<String>,
        /// Only for this tenant's agents (repeatable)
        #[arg(long = "tenant", value_name = "TENANT")]
        tenants: Vec<TenantId>,
        /// Only for this agent (repeatable)
        #[arg(long = "agent", value_name = "AGENT")]
        agents: Vec<AgentName>,
    },
    /// List the names. No command prints a value
    List {
        #[arg(long)]
        json: bool,
    },
    /// Erase a secret
    Delete { name: SecretName },
    /// Encrypt the same value again
    Rotate { name: SecretName },
    /// List the changes to the vault
    Audit {
        #[arg(long, default_value_t = 50)]
        limit: usize,
        #[arg(long)]
        json: bool,
    },
}

impl Secrets {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let (method, name, body, done) = match self {
            Self::List { json } => return list_names(context, json).await,
            Self::Audit { limit, json } => {
                return audit::list(context, &Selection::of_type("secret_change"), limit, json)
                    .await;
            }
            Self::Set { name, value, tenants, agents } => {
                let value = value.map_or_else(read_value, Ok)?;
                (Method::PUT, name, Some(NewSecret { value, tenants, agents }), "Stored")
            }
            Self::Delete { name } => (Method::DELETE, name, None, "Erased"),
            Self::Rotate { name } => (Method::POST, name, None, "Encrypted again:"),
        };
        let path = ["secrets", name.as_str(), "rotate"];
        let path = if method == Method::POST { &path[..] } else { &path[..2] };
        context
            .with_client(Need::Write, async |client| {
                send(client.request(method, path).json(&body)).await
            })
            .await?;
        say(format_args!("{done} {name}"))
    }
}

/// Without the line ending or byte-order mark that a shell or an editor adds.
fn read_value() -> Result<String> {
    let mut value = String::new();
    let read = if io::stdin().is_terminal() {
        note("Type the value, then Enter:");
        io::stdin().read_line(&mut value)
    } else {
        io::stdin().take(2 * SECRET_BYTES_MAX as u64).read_to_string(&mut value)
    };
    read.context("cannot read the value")?;
    Ok(value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']).into())
}

async fn list_names(context: &Context, json: bool) -> Result<()> {
    let secrets: Vec<SecretView> =
        context.with_client(Need::Read, async |it| it.get(&["secrets"], &()).await).await?;
    if json {
        return output::json(&secrets);
    }
    let row =
        |it: SecretView| [it.name.to_string(), time(it.set_at), list(it.tenants), list(it.agents)];
    let header = ["name", "set", "only tenants", "only agents"];
    table(
        header,
        secrets.into_iter().map(row),
        "The vault is empty. `talon secrets set` stores a secret.",
    )
}
