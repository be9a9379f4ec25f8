//! `talon replay`, which is also the program `talon-replay`, reads a log's past. It keeps three
//! questions apart: whether the bytes are intact, what they fold to, and whether the decisions
//! were right.

mod check;
mod reading;
mod views;
mod what_if;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use talon_domain::ids::RunId;
use talon_log::VerifierKey;
use talon_projections::{Since, Until};
use talon_runtime::History;

use self::reading::Reading;
use self::views::Subject;
use crate::context::Context;
use crate::files;
use crate::output::note;

#[derive(clap::Args)]
pub(crate) struct Replay {
    #[command(subcommand)]
    command: ReplayCommand,
    /// The default is the configured one
    #[arg(long, global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Read an archive or a backup instead
    #[arg(long, global = true, conflicts_with = "data_dir")]
    file: Option<PathBuf>,
    /// Hold the archive to this key, or to the key in this file, and need no secret
    #[arg(long, global = true, value_name = "KEY", value_parser = files::verifier_key)]
    verifier_key: Option<VerifierKey>,
    /// Stop after this record's number, this time or this UTC day
    #[arg(long, global = true, value_name = "WHEN")]
    until: Option<Until>,
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum ReplayCommand {
    /// A session as it stood, and how it came about
    Session(Subject),
    /// An operation as it stood, and how it came about
    Operation(Subject),
    /// A native run as it stood, and how it came about
    Run { id: RunId },
    /// The agents as they stood
    Fleet,
    /// Derive every recorded verdict again, and fail on a difference
    Check,
    /// Replay history under the draft policy that --config names
    WhatIf {
        /// Fail unless every verdict is shown to be unchanged
        #[arg(long)]
        fail_on_change: bool,
        /// Try the draft from this record's number, this time or this UTC day on
        #[arg(long, value_name = "WHEN")]
        from: Option<Since>,
    },
}

impl Replay {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        ensure!(
            context.options.url.is_none(),
            "a replay reads files; get one with `talon log export`, and give --file"
        );
        let history = self.open_history(context)?;
        if !history.is_held_to_a_key() {
            note(super::log::UNVOUCHED);
        }
        let mut reading = Reading { history, until: self.until, json: self.json };
        match self.command {
            ReplayCommand::Session(subject) => reading.session(&subject),
            ReplayCommand::Operation(subject) => reading.operation(&subject),
            ReplayCommand::Run { id } => reading.run(id),
            ReplayCommand::Fleet => reading.fleet(),
            ReplayCommand::Check => reading.check(),
            ReplayCommand::WhatIf { fail_on_change, from } => {
                reading.what_if(context, from, fail_on_change)
            }
        }
    }

    /// Opens the archive that `--file` names, or else the log of a data directory.
    fn open_history(&self, context: &Context) -> Result<History> {
        let installation = match self.command {
            ReplayCommand::WhatIf { .. } if self.data_dir.is_none() => {
                what_if::installation(context)
            }
            _ => context.sources.installation().map_err(Into::into),
        };
        if let Some(path) = &self.file {
            // An archive can be read with no installation, given a verifier key.
            let installation = installation.ok();
            let key = self.verifier_key.clone();
            return Ok(History::of_archive(path, installation.as_ref(), key, None)?);
        }
        if self.verifier_key.is_some() {
            bail!("--verifier-key is for an archive; give --file");
        }
        let mut installation = installation?;
        if let Some(data_dir) = &self.data_dir {
            installation.data_dir = data_dir.clone();
        }
        Ok(context.history(&installation)?)
    }
}
