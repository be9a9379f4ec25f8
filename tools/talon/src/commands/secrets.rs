//! `talon secrets` stores, lists and erases the secrets in the vault.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context as _, Result};
use reqwest::Method;
use talon_api::rest::{NewSecret, SecretView};
use talon_domain::ids::{AgentName, SecretName, TenantId};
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
        match self {
            Self::List { json } => list_names(context, json).await,
            Self::Audit { limit, json } => {
                audit::list(context, &Selection::of_type("secret_change"), limit, json).await
            }
            Self::Set { name, value, tenants, agents } => {
                let value = match value {
                    Some(value) => value,
                    None => read_value()?,
                };
                let secret = NewSecret { value, tenants, agents };
                change(context, Method::PUT, &["secrets", name.as_str()], Some(secret)).await?;
                say(format_args!("Stored {name}"))
            }
            Self::Delete { name } => {
                change(context, Method::DELETE, &["secrets", name.as_str()], None).await?;
                say(format_args!("Erased {name}"))
            }
            Self::Rotate { name } => {
                change(context, Method::POST, &["secrets", name.as_str(), "rotate"], None).await?;
                say(format_args!("Encrypted again: {name}"))
            }
        }
    }
}

async fn change(
    context: &Context,
    method: Method,
    path: &[&str],
    body: Option<NewSecret>,
) -> Result<()> {
    context
        .with_client(Need::Write, async |client| {
            send(client.request(method, path).json(&body)).await
        })
        .await?;
    Ok(())
}

/// Reads a value from standard input, without the line ending or byte-order mark that a shell or
/// an editor adds.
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
        context.with_client(Need::Read, async |client| client.get(&["secrets"], &()).await).await?;
    if json {
        return output::json(&secrets);
    }
    let row = |secret: SecretView| {
        [secret.name.to_string(), time(secret.set_at), list(secret.tenants), list(secret.agents)]
    };
    let header = ["name", "set", "only tenants", "only agents"];
    table(
        header,
        secrets.into_iter().map(row),
        "The vault is empty. `talon secrets set` stores a secret.",
    )
}
