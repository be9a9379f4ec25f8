//! `talon-replay`. It keeps three questions apart: whether the bytes are intact, what they fold to,
//! and whether the decisions were right.

mod check;
mod views;
mod what_if;

use std::ops::ControlFlow;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use talon_config::Installation;
use talon_domain::{Entry, RunId, Seq, Timestamp};
use talon_log::VerifierKey;
use talon_projections::Until;
use talon_runtime::{Fault, History};

use super::session::Whose;
use crate::context::Context;
use crate::files;
use crate::output::{note, say, time};

#[derive(clap::Args)]
pub(crate) struct Replay {
    #[command(subcommand)]
    question: Question,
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
enum Question {
    /// A session as it stood, and how it came about
    Session(Named),
    /// An operation as it stood, and how it came about
    Operation(Named),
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
    },
}

#[derive(clap::Args)]
struct Named {
    /// The caller's id, or Talon's
    id: String,
    #[command(flatten)]
    whose: Whose,
}

struct Reading {
    history: History,
    until: Option<Until>,
    json: bool,
}

impl Replay {
    pub(crate) fn run(self, context: &Context) -> Result<()> {
        ensure!(
            context.options.url.is_none(),
            "a replay reads files; get one with `talon log export`, and give --file"
        );
        let installation = match self.question {
            Question::WhatIf { .. } if self.data_dir.is_none() => what_if::installation(context),
            _ => context.sources.installation().map_err(Into::into),
        };
        let history = match (&self.file, self.data_dir) {
            (Some(path), _) => {
                History::of_archive(path, installation.ok().as_ref(), self.verifier_key, None)?
            }
            (None, _) if self.verifier_key.is_some() => {
                anyhow::bail!("--verifier-key is for an archive; give --file")
            }
            (None, Some(data_dir)) => {
                context.history(&Installation { data_dir, ..installation? })?
            }
            (None, None) => context.history(&installation?)?,
        };
        if !history.is_held_to_a_key() {
            note(super::log::UNVOUCHED);
        }
        let mut reading = Reading { history, until: self.until, json: self.json };
        match self.question {
            Question::Session(named) => reading.session(&named),
            Question::Operation(named) => reading.operation(&named),
            Question::Run { id } => reading.run(id),
            Question::Fleet => reading.fleet(),
            Question::Check => reading.check(),
            Question::WhatIf { fail_on_change } => reading.what_if(context, fail_on_change),
        }
    }
}

impl Reading {
    /// Gives the time of the last entry that it took.
    fn read(&mut self, mut take: impl FnMut(&Entry) -> Result<(), Fault>) -> Result<Timestamp> {
        let (records, mut last): (_, (Seq, _)) = (self.history.records(), Default::default());
        if let Some(Until::Record(seq)) = self.until {
            ensure!(seq <= records, "the log has {records} records, so there is no record {seq}");
        }
        let bar = files::progress("{bar:40} {human_pos} of {human_len} records", records);
        self.history.read(|entry| {
            if self.until.is_some_and(|it| !it.includes(entry)) {
                return Ok(ControlFlow::Break(()));
            }
            last = (entry.seq, entry.time);
            if entry.seq.is_multiple_of(1024) {
                bar.set_position(entry.seq);
            }
            take(entry).map(ControlFlow::Continue)
        })?;
        drop(bar);
        ensure!(last.0 > 0, "the log had not begun by then");
        if !self.json {
            say(format_args!(
                "Bytes: intact. Read {} of {records} records, up to {}.\n",
                last.0,
                time(last.1)
            ))?;
        }
        Ok(last.1)
    }
}
