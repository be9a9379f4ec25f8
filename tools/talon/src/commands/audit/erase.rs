//! `talon audit erase` destroys the sealed content of operations and runs, or a person's name.
//! `talon audit receipt` fetches the proof of that.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail};
use reqwest::Method;
use talon_api::rest::{Erased, Erasure};
use talon_domain::ids::OperationId;
use talon_runtime::PermanentId;

use crate::client::{Client, Need};
use crate::commands::filters::OwnerFilter;
use crate::commands::operations;
use crate::context::Context;
use crate::files::download;
use crate::output::{self, count, list, say};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("what").required(true))]
pub(crate) struct Erase {
    #[arg(long, group = "what")]
    operation: Option<String>,
    /// Every operation of this session, and its run. A run's id names its session
    #[arg(long, group = "what")]
    session: Option<String>,
    /// Every operation and run that holds this value, however it is spelled or grouped, and every such end user or tag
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
    /// Your own id for the request, such as a ticket's. The log keeps it for good
    #[arg(long, value_name = "ID", value_parser = reference)]
    reference: Option<OperationId>,
    /// Also write the receipt to this file
    #[arg(long, value_name = "FILE", conflicts_with = "dry_run")]
    receipt: Option<PathBuf>,
    #[arg(long)]
    json: bool,
}

fn reference(text: &str) -> Result<OperationId, &'static str> {
    text.parse().map_err(|_| "a reference is 1 to 128 characters: letters, digits and `_-.:`")
}

#[derive(clap::Args)]
pub(crate) struct Receipt {
    /// As `talon audit erase` prints it, or `talon audit list --type erasure`
    id: String,
    /// The default is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Receipt {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        write_receipt(context, &self.id, self.output.as_deref()).await
    }
}

async fn write_receipt(context: &Context, id: &str, to: Option<&Path>) -> Result<()> {
    let write = async |client: &Client| {
        download(context, client.request(Method::GET, &["erasures", id, "receipt"]), to).await
    };
    context.with_client(Need::Read, write).await
}

impl Erase {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        if let Some(path) = self.receipt.as_ref().filter(|path| path.is_file()) {
            bail!("{} exists, and may be another receipt; nothing was erased", path.display());
        }
        let erasure = Erasure {
            operation_id: self.operation,
            session_id: self.session,
            containing: self.containing,
            person: self.person,
            tenant_id: self.owner.tenant_id,
            agent_id: self.owner.agent_id,
            dry_run: self.dry_run,
            reference: self.reference,
        };
        let need = if self.dry_run { Need::Read } else { Need::Write };
        let post = async |client: &Client| client.post_json(&["erasures"], &erasure).await;
        let erased: Erased = context.with_client(need, post).await?;
        if self.json {
            output::json(&erased)?;
        } else {
            print(&erased, erasure.person.is_some())?;
        }
        let Some((id, path)) = erased.erasure_id.zip(self.receipt) else { return Ok(()) };
        let written = write_receipt(context, &id.to_string(), Some(&path)).await;
        written.with_context(|| {
            format!("the erasure is done; get its receipt with `talon audit receipt {id}`")
        })
    }
}

fn print(erased: &Erased, is_of_a_person: bool) -> Result<()> {
    for id in &erased.resumed_erasures {
        say(format_args!("The erasure {id} had been interrupted, and is now finished."))?;
    }
    print_names(erased)?;
    if !is_of_a_person {
        print_content(erased)?;
    } else if erased.names.is_empty() {
        say("No sealed name matches.")?;
    } else {
        say(
            "The records keep their opaque ids. --containing erases the arguments and reasons that hold the name. \
             Earlier backups and reports keep their copies.",
        )?;
    }
    print_remaining(erased)?;
    match erased.erasure_id {
        Some(id) => say(format_args!(
            "This is erasure {id}. `talon audit receipt {id}` writes its receipt."
        )),
        None => Ok(()),
    }
}

fn print_content(erased: &Erased) -> Result<()> {
    if erased.count == 0 && erased.runs.is_empty() && erased.pseudonym_values == 0 {
        return say(if erased.names.is_empty() {
            "No sealed content matches."
        } else {
            "No other sealed content matches."
        });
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
    Ok(())
}

/// Says where the value or the name is still to be found.
fn print_remaining(erased: &Erased) -> Result<()> {
    for id in &erased.permanent_credentials {
        say(format_args!("The name of credential {id} matches too. The log keeps that for good."))?;
    }
    for PermanentId { of, id, agent_id, .. } in &erased.permanent_ids {
        say(format_args!("The id of {of} {id}, of agent {agent_id}, holds the value."))?;
    }
    if erased.permanent_id_count > 0 {
        say(format_args!(
            "Ids are permanent: the log keeps them for good, and no erasure removes them ({} in all). \
             --operation and --session erase what is sealed under them.",
            erased.permanent_id_count
        ))?;
    }
    for id in &erased.remaining_people {
        say(format_args!(
            "The name of {id}, who signs in or holds a key, holds the value. --person {id} erases it, and ends their keys."
        ))?;
    }
    for id in &erased.remaining_names {
        say(format_args!(
            "The name behind {id} holds the value, and belongs to a whole tenant. Leave out --agent to erase it."
        ))?;
    }
    if erased.in_configuration {
        say(
            "The configuration files hold the value. Take it out of them, and the next reload erases Talon's sealed copy.",
        )?;
    }
    Ok(())
}
