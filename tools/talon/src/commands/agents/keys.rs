//! `talon agents keys` issues, lists and revokes an agent's keys.

use anyhow::{Result, bail};
use reqwest::Method;
use talon_api::rest::{Changed, IssuedKey, KeyLookup, NewAgentKey, NewOwnKey};
use talon_domain::access::KeyStatus;
use talon_domain::ids::{AgentKeyId, AgentName};
use talon_domain::time::Timestamp;
use talon_projections::keys::KeyView;

use crate::client::{Client, Need, fetch_json};
use crate::commands::{expiry, secrets};
use crate::context::Context;
use crate::output::{self, list, note, say, table, time};

#[derive(clap::Subcommand)]
pub(super) enum Keys {
    /// Issue one more key, and print it once. The agent's other keys go on working
    Add(Add),
    /// List an agent's keys, with when each was last used
    List {
        agent: AgentName,
        /// Add the keys that are revoked or have expired, which --json always has
        #[arg(long)]
        all: bool,
    },
    /// Show whose a key is, and its id. The key is read from standard input
    Find,
    /// End a key at once, on every node
    Revoke {
        agent: AgentName,
        /// As `list` and `find` show it
        id: String,
        /// A key of your own, after `talon login`. This needs no admin
        #[arg(long)]
        mine: bool,
    },
}

#[derive(clap::Args)]
pub(super) struct Add {
    agent: AgentName,
    /// Whose it is, by the name that they sign in with, usually an e-mail address
    #[arg(long, value_name = "PERSON")]
    holder: Option<String>,
    /// A key of your own, after `talon login`. This needs no admin
    #[arg(long, conflicts_with = "holder")]
    mine: bool,
    /// A time from now, such as 90d or 12h, or the UTC day at whose start it ends
    #[arg(long, value_name = "WHEN", value_parser = expiry::parse)]
    expires: Option<Timestamp>,
}

impl Keys {
    pub(super) async fn run(&self, context: &Context, json: bool) -> Result<()> {
        match self {
            Self::Add(add) => add.run(context, json).await,
            Self::List { agent, all } => list_keys(context, agent, *all, json).await,
            Self::Find => {
                let lookup = KeyLookup { key: secrets::read_value()? };
                let post =
                    async |client: &Client| client.post_json(&["key-lookups"], &lookup).await;
                let key: KeyView = context.with_client(Need::Read, post).await?;
                if json { output::json(&key) } else { print_keys(&[key]) }
            }
            Self::Revoke { agent, id, mine } => {
                // The text may be the key itself, which must not be repeated.
                let Ok(id) = id.trim().parse() else {
                    bail!(
                        "give the key's id, which starts with key_; `talon agents keys find` tells a key's id"
                    );
                };
                let result = revoke(context, agent, id, *mine).await?;
                if json {
                    return output::json(&result);
                }
                let verb = if result.changed { "is now" } else { "was already" };
                say(format_args!("Key {id} of agent {agent} {verb} revoked."))
            }
        }
    }
}

impl Add {
    async fn run(&self, context: &Context, json: bool) -> Result<()> {
        let Self { agent, holder, mine, expires } = self;
        let issued: IssuedKey = if *mine {
            let new = NewOwnKey { agent_id: agent.clone(), expires_at: *expires };
            context.client_with(&context.login()?)?.post_json(&["me", "keys"], &new).await?
        } else {
            let new = NewAgentKey { holder: holder.clone(), expires_at: *expires };
            let post = async |client: &Client| {
                client.post_json(&["agents", agent.as_str(), "keys"], &new).await
            };
            context.with_client(Need::Write, post).await?
        };
        if json {
            return output::json(&issued);
        }
        let until = issued
            .expires_at
            .map_or("does not expire".into(), |at| format!("expires {}", time(at)));
        note(format_args!(
            "Key {} of agent {agent}, which {until}. It is shown only this once:",
            issued.id
        ));
        say(issued.key)
    }
}

async fn revoke(
    context: &Context,
    agent: &AgentName,
    id: AgentKeyId,
    mine: bool,
) -> Result<Changed> {
    let (agent, id) = (agent.as_str(), &*id.to_string());
    if mine {
        let client = context.client_with(&context.login()?)?;
        return fetch_json(client.request(Method::DELETE, &["me", "keys", agent, id])).await;
    }
    let delete = async |client: &Client| {
        fetch_json(client.request(Method::DELETE, &["agents", agent, "keys", id])).await
    };
    context.with_client(Need::Write, delete).await
}

async fn list_keys(context: &Context, agent: &AgentName, all: bool, json: bool) -> Result<()> {
    let get = async |client: &Client| client.get(&["agents", agent.as_str(), "keys"], &()).await;
    let mut keys: Vec<KeyView> = context.with_client(Need::Read, get).await?;
    let count = keys.len();
    if json {
        return output::json(&keys);
    }
    keys.retain(|key| all || !matches!(key.status, KeyStatus::Revoked | KeyStatus::Expired));
    print_keys(&keys)?;
    if keys.len() < count {
        note(format_args!("--all adds the revoked and expired ones: {}.", count - keys.len()));
    }
    Ok(())
}

pub(crate) fn print_keys(keys: &[KeyView]) -> Result<()> {
    let row = |key: &KeyView| {
        let holder = match &key.secret_name {
            Some(name) => format!("(the secret {name})"),
            None if key.holder_name.is_empty() => list(key.holder),
            None => key.holder_name.clone(),
        };
        [
            key.id.to_string(),
            key.agent_id.to_string(),
            holder,
            key.status.to_string(),
            time(key.issued_at),
            key.expires_at.map_or("never".into(), time),
            key.last_used_at.map_or("never".into(), time),
        ]
    };
    let header = ["id", "agent", "holder", "status", "issued", "expires", "last used"];
    table(header, keys.iter().map(row), "It has no key. `talon agents keys add` issues one.")
}
