//! `talon people` lists and offboards those who sign in or hold keys.

use anyhow::Result;
use talon_api::rest::{NewOffboarding, Offboarded};
use talon_projections::keys::PersonView;

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, list, say, table, time};

#[derive(clap::Args)]
pub(crate) struct People {
    #[command(subcommand)]
    action: Option<Action>,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List those who have signed in or been issued a key (the default)
    List,
    /// End a person's sign-ins, and revoke their keys and credentials, at once
    Offboard {
        /// Their name or id
        person: String,
    },
}

impl People {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self.action.unwrap_or(Action::List) {
            Action::List => {
                let get = async |client: &Client| client.get(&["people"], &()).await;
                let people: Vec<PersonView> = context.with_client(Need::Read, get).await?;
                if self.json { output::json(&people) } else { print_people(people) }
            }
            Action::Offboard { person } => {
                let new = NewOffboarding { person };
                let post = async |client: &Client| client.post_json(&["offboardings"], &new).await;
                let ended: Offboarded = context.with_client(Need::Write, post).await?;
                if self.json {
                    output::json(&ended)
                } else {
                    print_offboarding(&new.person, &ended)
                }
            }
        }
    }
}

fn print_people(people: Vec<PersonView>) -> Result<()> {
    let row = |person: PersonView| {
        let rights = match person.confirmed_until {
            None if !person.rights.is_empty() => format!("(not confirmed) {}", person.rights),
            _ => person.rights.to_string(),
        };
        [
            person.id.to_string(),
            if person.name.is_empty() { "(erased)".into() } else { person.name },
            person.keys.to_string(),
            list(person.last_signed_in_at.map(time)),
            rights,
        ]
    };
    let header = ["id", "name", "keys", "last signed in", "rights"];
    table(header, people.into_iter().map(row), "No one has signed in or been issued a key.")
}

fn print_offboarding(person: &str, ended: &Offboarded) -> Result<()> {
    for key in &ended.revoked_keys {
        say(format_args!("Revoked key {} of agent {}.", key.id, key.agent_id))?;
    }
    for id in &ended.revoked_credentials {
        say(format_args!("Revoked credential {id}."))?;
    }
    say(format_args!(
        "{person} has no sign-in, key or credential left under that name. They can sign in again unless the identity provider stops them."
    ))
}
