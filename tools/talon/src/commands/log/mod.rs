//! `talon log` verifies, follows and mends the log, and prints its key and checkpoint.

mod damage;
mod status;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use reqwest::Method;
use talon_api::rest::Verification;
use talon_domain::ids::Seq;
use talon_log::VerifierKey;
use talon_projections::tail::Line;
use talon_runtime::{DataDir, Fault, History};

use super::backup::Archive;
use super::migrate::Migrate;
use crate::client::{Client, Need, send};
use crate::context::Context;
use crate::files;
use crate::output::{self, say, time};

const PAGE_RECORDS: u64 = 1000;
/// How often `tail --follow` looks at a log that no server has open.
const FOLLOW_POLL: Duration = Duration::from_millis(250);

#[derive(clap::Subcommand)]
pub(crate) enum Log {
    /// Check every record, the tree and the checkpoint. It needs only the signing key
    Verify(Box<Verify>),
    /// Print the last records
    Tail(Tail),
    /// Print the public key that verifies checkpoints and signed exports
    VerifierKey,
    /// Print a signed checkpoint of the head, to keep elsewhere
    Checkpoint {
        /// Print the latest that witnesses have cosigned, with their cosignatures
        #[arg(long)]
        witnessed: bool,
    },
    /// Show the background verification, the witnesses and the clock. It fails on an alarm
    Status(status::Status),
    /// Write the log as one verifiable archive, without its sealed data
    Export(Archive),
    /// Take a damaged log's lost records from a backup, an archive or another node, and lose nothing
    Repair(damage::Repair),
    /// Go on from the last good record of a damaged log that cannot be repaired
    Recover(damage::Recover),
    /// Write the intact records that a recovery gave up, as evidence
    Salvage(damage::Salvage),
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
            Self::VerifierKey => print_verifier_key(context).await,
            Self::Checkpoint { witnessed } => print_checkpoint(context, witnessed).await,
            Self::Status(status) => status.run(context).await,
            Self::Repair(repair) => repair.run(context).await,
            Self::Salvage(salvage) => salvage.run(context),
            Self::Export(archive) => archive.write(context, &["log", "archive"]).await,
            Self::Recover(recover) => recover.run(context).await,
            Self::Migrate(migrate) => migrate.run(context).await,
        }
    }
}

/// Fetches this installation's verifier key.
pub(super) async fn verifier_key(client: &Client) -> Result<VerifierKey> {
    let text = send(client.request(Method::GET, &["log", "verifier-key"])).await?.text().await?;
    text.parse().map_err(anyhow::Error::msg)
}

async fn print_verifier_key(context: &Context) -> Result<()> {
    say(context.with_client(Need::Read, verifier_key).await?)
}

async fn print_checkpoint(context: &Context, witnessed: bool) -> Result<()> {
    let get = async |client: &Client| {
        let request = client.request(Method::GET, &["log", "checkpoint"]);
        Ok(send(request.query(&[("witnessed", witnessed)])).await?.text().await?)
    };
    say(context.with_client(Need::Read, get).await?.trim_end())
}

/// Verifies this installation's log, and that it continues the checkpoint `since`.
/// Damage is a result, not an error.
pub(super) async fn verification(context: &Context, since: Option<&str>) -> Result<Verification> {
    let _bar = files::progress("{spinner} verifying, {elapsed}", 0);
    context
        .with_client(Need::Verify, async |client| {
            client.get(&["log", "verification"], &[("since", since)]).await
        })
        .await
}

/// The warning for an archive that is verified only against the key inside it.
pub(super) const UNVOUCHED: &str =
    "No key vouches for this archive, so anyone could have made it; give --verifier-key.";

/// The result of a verification, with the words for what was verified.
struct VerifyReport {
    what: &'static str,
    verification: Verification,
}

impl Verify {
    /// Returns the command that `talon log verify` is with no other flag.
    pub(super) fn whole(json: bool) -> Self {
        Self { json, ..Self::default() }
    }

    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let kept = match &self.since {
            Some(path) => Some(files::read_checkpoint(path)?),
            None => None,
        };
        let VerifyReport { what, verification } = match &self.file {
            Some(path) => self.verify_archive(context, path, kept.clone())?,
            None => VerifyReport {
                what: "log",
                verification: verification(context, kept.as_deref()).await?,
            },
        };
        // Damage must fail the command even if the output is closed, so this result waits.
        let printed = if self.json { output::json(&verification) } else { Ok(()) };
        match verification {
            Verification::Damaged(damage) => bail!("{damage}"),
            Verification::Intact { .. } if self.json => printed,
            Verification::Intact { records, checkpoint, .. } => say(format_args!(
                "The {what} is intact: {records} records{}.\nThe checkpoint signs the first {}, with root {}{}",
                if self.file.is_some() {
                    " and their tree"
                } else {
                    ", their chain and their tree"
                },
                checkpoint.size,
                checkpoint.root,
                if kept.is_some() { "\nIt continues the checkpoint that was kept." } else { "" },
            )),
        }
    }

    fn verify_archive(
        &self,
        context: &Context,
        path: &Path,
        kept: Option<String>,
    ) -> Result<VerifyReport> {
        let _bar = files::progress("{spinner} verifying, {elapsed}", 0);
        // An auditor has no installation, and holds the archive to `--verifier-key` instead.
        let installation = context.sources.installation().ok();
        let opened =
            History::of_archive(path, installation.as_ref(), self.verifier_key.clone(), kept);
        let mut what = "archive, which has no sealed data and cannot be restored,";
        let result = opened.and_then(|mut archive| {
            if !archive.is_held_to_a_key() {
                output::note(UNVOUCHED);
            }
            let verified = archive.verify_rest()?;
            if archive.is_backup() {
                what = "backup";
            }
            Ok(verified)
        });
        Ok(VerifyReport { what, verification: Verification::of(result)? })
    }
}

impl Tail {
    async fn run(&self, context: &Context) -> Result<()> {
        let installation = context.sources.installation()?;
        let dir = DataDir::new(&installation.data_dir);
        let is_shared = installation.postgres_url.is_some();
        if context.options.url.is_none() && !dir.has_log() && !is_shared {
            bail!(Fault::NoLog(dir.path().into()));
        }
        let mut after = None;
        loop {
            let written = dir.checkpoint_time();
            let printed = context
                .with_client(Need::Read, async |client| self.print(client, &mut after).await)
                .await;
            // A server that went away may come back. Any other error ends the command.
            let has_failed = printed.as_ref().is_err_and(|error| !error.is::<reqwest::Error>());
            if !self.follow || after.is_none() || has_failed {
                return printed;
            }
            // A stopped log grows only when a process opens it, which writes a checkpoint.
            loop {
                tokio::time::sleep(FOLLOW_POLL).await;
                if is_shared || printed.is_err() || dir.checkpoint_time() != written {
                    break;
                }
            }
        }
    }

    /// Prints the records that follow `after`, and moves it along. If it is `None`, the last
    /// `--lines` records are printed.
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
                self.print_line(&line)?;
                *after = line.seq;
            }
        }
        Ok(())
    }

    fn print_line(&self, line: &Line) -> Result<()> {
        if self.json {
            return say(serde_json::to_string(line)?);
        }
        say(format_args!(
            "{:>6}  {}  {:<20}  {}",
            line.seq,
            time(line.time),
            line.kind,
            line.summary
        ))
    }
}
