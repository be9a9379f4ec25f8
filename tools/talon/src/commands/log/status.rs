//! `talon log status` shows the log's background verification, its witnesses and its clock.

use anyhow::{Result, ensure};
use talon_runtime::{BackgroundVerification, LogStatus, WitnessStatus};

use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{self, count, list, say, time};

#[derive(clap::Args)]
pub(crate) struct Status {
    #[arg(long)]
    json: bool,
}

impl Status {
    pub(super) async fn run(self, context: &Context) -> Result<()> {
        let get = async |client: &Client| client.get::<LogStatus>(&["log", "status"], &()).await;
        let status = context.with_client(Need::Read, get).await?;
        // An alarm must fail the command even if the output is closed, so this result waits.
        let printed = if self.json { output::json(&status) } else { print(&status) };
        ensure!(status.alarms.is_empty(), "{}", status.alarms.join("\n"));
        printed
    }
}

fn print(status: &LogStatus) -> Result<()> {
    let BackgroundVerification { records, intact_at, damage } = &status.verification;
    let checked = count(*records as usize, "record");
    match intact_at {
        _ if damage.is_some() => say("The background verification has found damage.")?,
        Some(at) => say(format_args!(
            "The background verification found the whole log intact at {}.",
            time(*at)
        ))?,
        None if *records > 0 => {
            say(format_args!("The background verification has checked {checked} so far."))?
        }
        None => say(
            "No server has verified the log in the background since it started; `talon log verify` does it now.",
        )?,
    }
    let row = |witness: &WitnessStatus| {
        let state = match (&witness.refused_at, &witness.problem, &witness.cosigned_at) {
            (Some(_), ..) => "REFUSING",
            (None, Some(_), _) => "not cosigning",
            (None, None, Some(_)) => "cosigning",
            (None, None, None) => "not asked yet",
        };
        [
            witness.name.clone(),
            state.into(),
            witness.records.to_string(),
            list(witness.cosigned_at.map(time)),
        ]
    };
    let none = "No witness is configured, so only a checkpoint that you keep elsewhere would show a rewrite.";
    output::table(
        ["witness", "state", "records", "cosigned at"],
        status.witnesses.iter().map(row),
        none,
    )?;
    for warning in &status.warnings {
        say(format_args!("warning: {warning}"))?;
    }
    Ok(())
}
