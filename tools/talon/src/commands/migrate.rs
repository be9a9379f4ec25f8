//! `talon log migrate` moves the log between the data directory and PostgreSQL.

use anyhow::{Result, ensure};
use talon_runtime::Migration;

use super::backup::stopped;
use crate::context::Context;
use crate::files::progress;
use crate::output::{count, say};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Place {
    #[value(alias = "postgresql")]
    Postgres,
    Embedded,
}

#[derive(clap::Args)]
pub(crate) struct Migrate {
    #[arg(long, ignore_case = true)]
    to: Place,
    /// For a database that has lost records: take this node's copy, and only the sealed data from there
    #[arg(long)]
    from_this_copy: bool,
}

impl Migrate {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        ensure!(
            !self.from_this_copy || self.to == Place::Embedded,
            "--from-this-copy goes with --to embedded"
        );
        let stopped = stopped(context).await?;
        let bar = progress("{spinner} moving, {elapsed}", 0);
        let Migration { records, files, checkpoint } = match self.to {
            Place::Postgres => stopped.move_to_database()?,
            Place::Embedded => stopped.move_to_directory(self.from_this_copy)?,
        };
        drop(bar);
        let next = match self.to {
            Place::Postgres => {
                "Keep log.postgres_url set. Another node needs it, the files and the two keys."
            }
            Place::Embedded => {
                "Take log.postgres_url out. Every other node stops, and the tables may be dropped."
            }
        };
        say(format_args!(
            "Moved {records} records and {}. The checkpoint is\n\n{checkpoint}\n{next}",
            count(files, "encrypted file")
        ))
    }
}
