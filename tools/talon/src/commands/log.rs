//! `talon log`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use talon_api::rest::Verification;
use talon_domain::Seq;
use talon_log::VerifierKey;
use talon_projections::tail::Line;
use talon_runtime::{DataDir, Fault, History};

use super::backup::{Archive, Recover};
use super::migrate::Migrate;
use crate::client::{Client, Need, send};
use crate::context::Context;
use crate::files;
use crate::output::{self, say, time};

const PAGE_RECORDS: u64 = 1000;

#[derive(clap::Subcommand)]
pub(crate) enum Log {
    /// Check every record, the tree and the checkpoint. It needs only the signing key
    Verify(Box<Verify>),
    /// Print the last records
    Tail(Tail),
    /// Print the public key that verifies checkpoints and signed exports
    VerifierKey,
    /// Print a signed checkpoint of the head, to keep elsewhere
    Checkpoint,
    /// Write the log as one verifiable archive, without its sealed data
    Export(Archive),
    /// Go on from the last good record of a damaged log that has no backup
    Recover(Recover),
    /// Move the log into the PostgreSQL of log.postgres_url, or back into the data directory
    Migrate(Migrate),
}

#[derive(Default, clap::Args)]
pub(crate) struct Verify {
    /// Also check that the log continues this earlier checkpoint
    #[arg(long, value_name = "FILE")]
    since: Option<PathBuf>,
    /// Check an archive or a backup instead
    #[arg(long)]
    file: Option<PathBuf>,
    /// Hold the archive to this key, or to the key in this file, and need no secret
    #[arg(long, requires = "file", value_name = "KEY", value_parser = files::verifier_key)]
    verifier_key: Option<VerifierKey>,
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Tail {
    /// How many
    #[arg(short = 'n', long, alias = "limit", default_value_t = 20)]
    lines: Seq,
    /// Go on printing new records, across restarts of the server
    #[arg(short, long)]
    follow: bool,
    /// One JSON object on each line
    #[arg(long)]
    json: bool,
}

impl Log {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Verify(verify) => verify.run(context).await,
            Self::Tail(tail) => tail.run(context).await,
            Self::VerifierKey => print(context, "verifier-key").await,
            Self::Checkpoint => print(context, "checkpoint").await,
            Self::Export(archive) => archive.write(context, &["log", "archive"]).await,
            Self::Recover(recover) => recover.run(context).await,
            Self::Migrate(migrate) => migrate.run(context).await,
        }
    }
}

pub(super) async fn text(client: &Client, route: &str) -> Result<String> {
    Ok(send(client.request(reqwest::Method::GET, &["log", route])).await?.text().await?)
}

async fn print(context: &Context, route: &str) -> Result<()> {
    say(context.with_client(Need::Read, async |it| text(it, route).await).await?.trim_end())
}

pub(super) async fn verification(context: &Context, since: Option<&str>) -> Result<Verification> {
    let _bar = files::progress("{spinner} verifying, {elapsed}", 0);
    context
        .with_client(Need::Verify, async |it| {
            it.get(&["log", "verification"], &[("since", since)]).await
        })
        .await
}

pub(super) const UNVOUCHED: &str =
    "No key vouches for this archive, so anyone could have made it; give --verifier-key.";

impl Verify {
    pub(super) fn whole(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let kept = self.since.as_deref().map(files::read_checkpoint).transpose()?;
        let mut what = "log";
        let verification = match &self.file {
            None => verification(context, kept.as_deref()).await?,
            Some(path) => {
                let _bar = files::progress("{spinner} verifying, {elapsed}", 0);
                let archive = History::of_archive(
                    path,
                    context.sources.installation().ok().as_ref(),
                    self.verifier_key,
                    kept.clone(),
                );
                Verification::of(archive.and_then(|mut it| {
                    if !it.is_held_to_a_key() {
                        output::note(UNVOUCHED);
                    }
                    let verified = it.verify_rest()?;
                    what = if it.is_backup() {
                        "backup"
                    } else {
                        "archive, which has no sealed data and cannot be restored,"
                    };
                    Ok(verified)
                }))?
            }
        };
        let printed = if self.json { output::json(&verification) } else { Ok(()) };
        match verification {
            Verification::Damaged(damage) => bail!("{damage}"),
            Verification::Intact { .. } if self.json => printed,
            Verification::Intact { records, checkpoint, .. } => say(format_args!(
                "The {what} is intact: {records} records{}.\nThe checkpoint signs the first {}, with root {}{}",
                self.file.map_or(", their chain and their tree", |_| " and their tree"),
                checkpoint.size,
                checkpoint.root,
                kept.map_or("", |_| "\nIt continues the checkpoint that was kept."),
            )),
        }
    }
}

impl Tail {
    async fn run(&self, context: &Context) -> Result<()> {
        let installation = context.sources.installation()?;
        let (dir, is_shared) =
            (DataDir::new(&installation.data_dir), installation.postgres_url.is_some());
        if context.options.url.is_none() && !dir.has_log() && !is_shared {
            bail!(Fault::NoLog(dir.path().into()));
        }
        let mut after = None;
        loop {
            let written = dir.checkpoint_time();
            let printed =
                context.with_client(Need::Read, async |it| self.print(it, &mut after).await).await;
            let server_left =
                |error: &anyhow::Error| error.downcast_ref::<reqwest::Error>().is_some();
            if !self.follow
                || after.is_none()
                || printed.as_ref().is_err_and(|error| !server_left(error))
            {
                return printed;
            }
            // A stopped log grows only when a process opens it, which writes a checkpoint.
            loop {
                tokio::time::sleep(Duration::from_millis(250)).await;
                if is_shared || printed.is_err() || dir.checkpoint_time() != written {
                    break;
                }
            }
        }
    }

    async fn print(&self, client: &Client, after: &mut Option<Seq>) -> Result<()> {
        let path = ["log", "records"];
        let last =
            client.get::<Vec<Line>>(&path, &[("limit", 1)]).await?.pop().map_or(0, |line| line.seq);
        let after = after.get_or_insert(last.saturating_sub(self.lines));
        let wait = self.follow && client.served;
        while wait || *after < last {
            let limit = if wait { PAGE_RECORDS } else { PAGE_RECORDS.min(last - *after) };
            let query = [
                ("after", after.to_string()),
                ("limit", limit.to_string()),
                ("wait", wait.to_string()),
            ];
            for line in client.get::<Vec<Line>>(&path, &query).await? {
                say(match self.json {
                    true => serde_json::to_string(&line)?,
                    false => format!(
                        "{:>6}  {}  {:<20}  {}",
                        line.seq,
                        time(line.time),
                        line.kind,
                        line.summary
                    ),
                })?;
                *after = line.seq;
            }
        }
        Ok(())
    }
}
