//! `talon log`.

use std::time::Duration;

use anyhow::{Result, bail};
use talon_api::rest::Verification;
use talon_domain::Seq;
use talon_projections::tail::Line;
use talon_runtime::{DataDir, Fault};

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, say, time};

const PAGE_RECORDS: u64 = 1000;

#[derive(clap::Subcommand)]
pub(crate) enum Log {
    /// Check every record, the tree and the checkpoint. It needs only the signing key
    Verify {
        #[arg(long)]
        json: bool,
    },
    /// Print the last records
    Tail(Tail),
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
            Self::Verify { json } => verify(context, json).await,
            Self::Tail(tail) => tail.run(context).await,
        }
    }
}

pub(super) async fn verification(context: &Context) -> Result<Verification> {
    context
        .with_client(Need::Verify, async |client| client.get(&["log", "verification"], &()).await)
        .await
}

pub(super) async fn verify(context: &Context, json: bool) -> Result<()> {
    let verification = verification(context).await?;
    if json {
        output::json(&verification)?;
    }
    match verification {
        Verification::Damaged(damage) => bail!("{damage}"),
        Verification::Intact { .. } if json => Ok(()),
        Verification::Intact { records, checkpoint, .. } => say(format_args!(
            "The log is intact: {records} records, their chain and their tree.\n\
             The checkpoint signs the first {}, with root {}",
            checkpoint.size, checkpoint.root
        )),
    }
}

impl Tail {
    async fn run(&self, context: &Context) -> Result<()> {
        let dir = DataDir::new(&context.sources.installation()?.data_dir);
        if context.options.url.is_none() && !dir.has_log() {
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
                if printed.is_err() || dir.checkpoint_time() != written {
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
