//! `talon backup` and `talon log export` copy the log out. `talon restore` continues it
//! in a successor log.

use std::io::BufReader;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use reqwest::Method;
use talon_domain::event::Loss;
use talon_runtime::{Continued, DataDir, Succeeding};

use crate::client::{Client, Need, lock_unless_served};
use crate::context::Context;
use crate::files;
use crate::output::{note, say};

#[derive(clap::Args)]
pub(crate) struct Archive {
    /// `-` is standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

impl Archive {
    /// Downloads the archive at `route` to the output file.
    pub(super) async fn write(&self, context: &Context, route: &[&str]) -> Result<()> {
        let write = async |client: &Client| {
            files::download(context, client.request(Method::GET, route), Some(&self.output)).await
        };
        context.with_client(Need::Read, write).await?;
        note(format_args!("Wrote {}. `talon log verify --file` checks it.", self.output.display()));
        Ok(())
    }

    pub(super) async fn back_up(&self, context: &Context) -> Result<()> {
        self.write(context, &["backup"]).await?;
        note(
            "It has the log and the sealed data, and no key. Keep these two apart from it, or it cannot be restored:\n  \
              the signing key: TALON_SIGNING_KEY, or keys/signing.key in the data directory\n  \
              the secrets key: TALON_SECRETS_KEY, or keys/secrets.key",
        );
        Ok(())
    }
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("from").required(true))]
pub(crate) struct Restore {
    /// From `talon backup`
    #[arg(group = "from")]
    backup: Option<PathBuf>,
    /// The same
    #[arg(long, alias = "input", group = "from")]
    file: Option<PathBuf>,
    /// Set the data directory's present log aside
    #[arg(long)]
    replace: bool,
}

/// Takes the data directory for work that no server may run beside. Fails if one is running.
pub(super) async fn stopped(context: &Context) -> Result<Succeeding> {
    ensure!(context.options.url.is_none(), "this works on the data directory; leave out --url");
    let installation = context.sources.installation()?;
    let lock = lock_unless_served(&DataDir::new(&installation.data_dir), true).await?;
    let lock = lock.context("a server has this data directory; stop it first")?;
    Ok(Succeeding::new(&installation, lock)?)
}

/// Says what a successor log carries on, and what its operator must now do.
pub(super) fn report(Continued { records, succession, kept_in }: Continued) -> Result<()> {
    say(format_args!(
        "A successor log carries on {records} records. Its verifier key is\n  {}",
        succession.verifier_key
    ))?;
    match succession.loss {
        Some(Loss { first, last, .. }) if last >= first => {
            say(format_args!("Records {first} to {last} are lost, and any that followed."))?
        }
        Some(Loss { first, .. }) => say(format_args!("Any record from {first} on is lost."))?,
        None => {}
    }
    if let Some(dir) = kept_in {
        say(format_args!("The files that it replaces are in {}.", dir.display()))?;
    }
    say("warning: the log knows nothing of what came after those records.\n  \
         Make later erasures and revocations again, and later changes to secrets, bindings and switches.\n  \
         Serve with the two keys that this command used, and repeat any later rotation.\n  \
         Operations that were open may have acted since. Each is held until `talon operations reconcile`.")
}

impl Restore {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let path = self.backup.or(self.file).unwrap_or_default();
        let backup = BufReader::new(files::open(&path)?);
        let stopped = stopped(context).await?;
        report(stopped.restore(backup, self.replace)?)
    }
}
