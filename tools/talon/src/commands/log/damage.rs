//! The commands for a damaged log: `repair` mends it, `recover` gives up its end, and `salvage` reads that end.

use std::io::BufWriter;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde_json::json;
use talon_domain::custody::Repair as RepairFacts;
use talon_projections::export::{Choice, ChosenRecords, Format, Written};
use talon_runtime::{Fault, LossForecast, Remains, Repaired};

use crate::client::{Client, Need};
use crate::commands::audit::FORMATS;
use crate::commands::backup::{report, stopped};
use crate::context::Context;
use crate::files::{self, Output};
use crate::output::{self, count, note, say};

#[derive(clap::Args)]
pub(crate) struct Repair {
    /// A backup, an archive or another node's data directory that has the damaged records. It may be repeated
    #[arg(long, value_name = "PATH")]
    from: Vec<PathBuf>,
    /// Build the store and its views anew even if the log is intact
    #[arg(long)]
    rebuild: bool,
}

impl Repair {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let stopped = stopped(context).await?;
        let bar = files::progress("{spinner} repairing, {elapsed}", 0);
        let Repaired { repair, kept_in } = stopped.repair(&self.from, self.rebuild)?;
        drop(bar);
        drop(stopped);

        let RepairFacts { records, copied, span, has_torn_end, .. } = repair;
        say(format_args!(
            "The log is repaired: its {records} records verify against its signed checkpoint."
        ))?;
        match span {
            Some((first, last)) => say(format_args!(
                "{} came from the copy, from record {first} to record {last}. No sealed content was copied.",
                count(copied as usize, "record")
            ))?,
            None => say("The damage had spared every record, so none was copied.")?,
        }
        if has_torn_end {
            say(format_args!(
                "Record {} is left out: it is unreadable, and no checkpoint signs it. A crash can leave such a write unfinished.",
                records + 1
            ))?;
        }
        if let Some(dir) = kept_in {
            say(format_args!("The damaged files are in {}.", dir.display()))?;
        }
        // Opening the log records the repair, and builds the views that the new store lacks.
        let opened = context.with_client(Need::Write, async |_: &Client| Ok(())).await;
        opened.context("the log could not be opened, so the repair is recorded at the next start")
    }
}

#[derive(clap::Args)]
pub(crate) struct Recover {
    /// Every record from the first damaged one on is given up
    #[arg(long, required_unless_present = "dry_run")]
    accept_loss: bool,
    /// Kept with the damaged files. The log holds its digest
    #[arg(long, required_unless_present = "dry_run")]
    reason: Option<String>,
    /// Say what would be kept and given up, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[arg(long, requires = "dry_run")]
    json: bool,
}

impl Recover {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        if self.dry_run {
            return self.forecast(context).await;
        }
        let reason =
            self.reason.filter(|reason| !reason.trim().is_empty()).context("give a reason")?;
        let stopped = stopped(context).await?;
        let bar = files::progress("{spinner} recovering, {elapsed}", 0);
        let continued = stopped.recover(&reason)?;
        drop(bar);
        let kept_in = continued.kept_in.clone();
        report(continued)?;

        // A store that was deleted leaves nothing to read.
        let Some(kept_in) = kept_in.filter(|dir| dir.join("store").exists()) else { return Ok(()) };
        let forecast =
            Remains::set_aside(&context.sources.installation()?, &kept_in)?.forecast()?;
        print_later_records(&forecast, &kept_in.display().to_string())
    }

    async fn forecast(&self, context: &Context) -> Result<()> {
        let stopped = stopped(context).await?;
        let bar = files::progress("{spinner} reading the damaged log, {elapsed}", 0);
        let forecast = stopped.forecast_loss()?;
        drop(bar);
        if self.json {
            return output::json(&forecast);
        }
        let LossForecast { damage, kept, last, intact_later, .. } = &forecast;
        if let Some(damage) = damage {
            say(format_args!("The damage: {}.", damage.description()))?;
        }
        let given_up = last.saturating_sub(*kept);
        let percent = 100.0 * given_up as f64 / (*last).max(1) as f64;
        say(format_args!(
            "A successor log would carry on {kept} of {last} records, and give up {given_up} ({percent:.1}%)."
        ))?;
        print_later_records(&forecast, "<the folder of damaged files>")?;
        if given_up > 0 && *intact_later == given_up {
            say("Every record is intact, so `talon log repair` needs no copy, and loses nothing.")?;
        } else if given_up > 0 {
            say(
                "`talon log repair --from <a backup>` loses nothing, if that backup has the damaged records.",
            )?;
        }
        say("Nothing was changed.")
    }
}

fn print_later_records(forecast: &LossForecast, kept_in: &str) -> Result<()> {
    let LossForecast { kept, last, intact_later, proven_later, .. } = *forecast;
    if kept >= last {
        return say("Every record that was found is kept.");
    }
    if intact_later == 0 {
        return say("No later record is intact.");
    }
    say(format_args!(
        "Of the records given up, {intact_later} are intact. They count in no budget or view, and stay readable as evidence:\n  \
           talon log salvage {kept_in} --output later.ndjson\n\
         Still proven of them:\n  \
           {intact_later} match their MACs, so a holder of the signing key wrote them, each after the one before.\n  \
           {proven_later} are also in the tree that the last checkpoint signs, which a stranger can verify.\n\
         Nothing shows what the damaged records said."
    ))
}

#[derive(clap::Args)]
pub(crate) struct Salvage {
    /// The folder in which `talon log recover` has kept the damaged files
    dir: PathBuf,
    /// A signed form has only the records that the old checkpoint still proves
    #[arg(long, value_parser = FORMATS, ignore_case = true, default_value = "ndjson")]
    format: String,
    /// The default is standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

impl Salvage {
    pub(super) fn run(self, context: &Context) -> Result<()> {
        ensure!(context.options.url.is_none(), "this works on the data directory; leave out --url");
        let format: Format = serde_json::from_value(json!(self.format.to_ascii_lowercase()))?;
        let installation = context.sources.installation()?;
        let remains = Remains::set_aside(&installation, &self.dir)?;
        let signer = remains.signer(&installation)?;
        let salvage = remains.salvage()?;
        let first = remains.first_given_up(&salvage)?;
        let tree = salvage.view().cloned();
        let export = ChosenRecords {
            format,
            choice: Choice::SalvagedFrom(first),
            note: remains.note().unwrap_or_default(),
            tree: tree.as_ref(),
            signer: &signer,
        };
        let output = Output::to(self.output.as_deref())?;
        let records = remains.intact_records(salvage, first);
        let Written { records, unproven } =
            export.write::<Fault>(records, BufWriter::new(output.file()))?;
        output.finish()?;

        note(format_args!(
            "Wrote {}, of those given up from record {first} on.",
            count(records as usize, "intact record")
        ));
        if format.is_signed() {
            note(format_args!(
                "Left out {unproven} that the checkpoint no longer proves. The damaged log's verifier key is\n  {}",
                signer.original_verifier_key()
            ));
        }
        Ok(())
    }
}
