//! `talon secrets` stores, lists and erases the secrets in the vault.

use std::io::{self, IsTerminal, Read};

use anyhow::{Context as _, Result};
use reqwest::Method;
use talon_api::rest::{NewSecret, SecretView};
use talon_domain::ids::{AgentName, SecretName, TenantId};
use talon_runtime::SECRET_BYTES_MAX;

use super::audit::{self, Selection};
use crate::client::{Client, Need, send};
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
    /// Encrypt the same value again. A key that has leaked goes on working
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
                let stored = change(context, Method::PUT, &name, &[], Some(secret)).await?;
                if stored.is_some_and(|stored| stored.guessable) {
                    note(format_args!("warning: {}", guessable_key(&name)));
                }
                say(format_args!("Stored {name}"))
            }
            Self::Delete { name } => {
                change(context, Method::DELETE, &name, &[], None).await?;
                say(format_args!("Erased {name}"))
            }
            Self::Rotate { name } => {
                let stored = change(context, Method::POST, &name, &["rotate"], None).await?;
                say(format_args!("Encrypted again: {name}"))?;
                match stored.and_then(|stored| stored.key_of) {
                    Some(agent) => say(format_args!(
                        "Its value is the same, so this key of agent {agent} still works for anyone who has it. \
                         To replace it, run `talon agents keys add {agent}` for a new key, \
                         and then `talon secrets delete {name}` to end this one."
                    )),
                    None => say(format_args!(
                        "Its value is the same, and still works for anyone who has it. \
                         `talon secrets set {name}` replaces it."
                    )),
                }
            }
        }
    }
}

/// The warning of an agent's key that could be guessed.
pub(super) fn guessable_key(name: &SecretName) -> String {
    format!(
        "the secret {name} is an agent's key, and is easy to guess; \
         `talon agents keys add` makes a strong one, and `talon secrets delete {name}` ends this one"
    )
}

/// Sends a change to `route`, which is below the secret's own, and gives the secret as it is then.
async fn change(
    context: &Context,
    method: Method,
    name: &SecretName,
    route: &[&str],
    body: Option<NewSecret>,
) -> Result<Option<SecretView>> {
    let path = [&["secrets", name.as_str()], route].concat();
    let change_and_list = async |client: &Client| {
        send(client.request(method, &path).json(&body)).await?;
        client.get(&["secrets"], &()).await
    };
    let secrets: Vec<SecretView> = context.with_client(Need::Write, change_and_list).await?;
    Ok(secrets.into_iter().find(|secret| secret.name == *name))
}

/// Reads a value from standard input, without the line ending or byte-order mark that a shell or
/// an editor adds.
pub(super) fn read_value() -> Result<String> {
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
