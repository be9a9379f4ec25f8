//! `talon audit erase` destroys the sealed content of operations and runs, or a person's name.

use anyhow::Result;
use talon_api::rest::{Erased, Erasure};

use crate::client::{Client, Need};
use crate::commands::filters::OwnerFilter;
use crate::commands::operations;
use crate::context::Context;
use crate::output::{self, count, list, say};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(crate) struct Erase {
    #[arg(long, group = "what")]
    operation: Option<String>,
    /// Every operation of this session, and its run. A run's id names its session
    #[arg(long, group = "what")]
    session: Option<String>,
    /// Every operation and run that holds this text, in any letter case
    #[arg(long, group = "what", value_name = "VALUE", allow_hyphen_values = true)]
    containing: Option<String>,
    /// The name behind an opaque id: someone who signs in, holds a key or uses an app, or a tag. Their
    /// keys and sign-ins end. With --tenant, only that tenant's end user or tag
    #[arg(long, group = "what", value_name = "NAME_OR_ID", allow_hyphen_values = true)]
    person: Option<String>,
    #[command(flatten)]
    owner: OwnerFilter,
    /// List them, and erase nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long)]
    json: bool,
}

impl Erase {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let erasure = Erasure {
            operation_id: self.operation,
            session_id: self.session,
            containing: self.containing,
            person: self.person,
            tenant_id: self.owner.tenant_id,
            agent_id: self.owner.agent_id,
            dry_run: self.dry_run,
        };
        let need = if self.dry_run { Need::Read } else { Need::Write };
        let post = async |client: &Client| client.post_json(&["erasures"], &erasure).await;
        let erased: Erased = context.with_client(need, post).await?;
        if self.json {
            output::json(&erased)
        } else if erasure.person.is_some() {
            print_names(&erased)
        } else {
            print(&erased)
        }
    }
}

fn print(erased: &Erased) -> Result<()> {
    if erased.count == 0 && erased.runs.is_empty() && erased.pseudonym_values == 0 {
        return say("No sealed content matches.");
    }
    if !erased.operations.is_empty() {
        operations::print_list(&erased.operations)?;
    }
    let verb = if erased.dry_run { "Would erase" } else { "Erased" };
    for run in &erased.runs {
        say(format_args!("{verb} the checkpoints of {run}."))?;
    }
    if erased.pseudonym_values > 0 {
        let pseudonyms = count(erased.pseudonym_values, "pseudonym");
        say(format_args!("{verb} the values behind {pseudonyms}."))?;
    }
    let operations = count(erased.count, "operation");
    say(format_args!(
        "{verb} the arguments and reasons of {operations}. Earlier backups and exports keep their copies."
    ))
}

fn print_names(erased: &Erased) -> Result<()> {
    let (erase, revoke) =
        if erased.dry_run { ("Would erase", "Would revoke") } else { ("Erased", "Revoked") };
    for name in &erased.names {
        let tenant = list(name.tenant_id.as_ref().map(|tenant| format!(" in tenant {tenant}")));
        say(format_args!("{erase} the name behind {}{tenant}.", name.id))?;
        for key in &name.revoked_keys {
            say(format_args!("{revoke} key {} of agent {}.", key.id, key.agent_id))?;
        }
    }
    for id in &erased.permanent_credentials {
        say(format_args!("Credential {id} has this name too. The log keeps that for good."))?;
    }
    if erased.names.is_empty() {
        return say("No sealed name matches.");
    }
    say(
        "The records keep their opaque ids. --containing erases the arguments and reasons that hold the name. \
         Earlier backups and reports keep their copies.",
    )
}
