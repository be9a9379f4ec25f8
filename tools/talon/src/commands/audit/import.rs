//! `talon audit import-external` sends OpenShell's own denials to the server, a batch at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use serde_json::json;
use talon_api::rest::{ExternalEvents, LineOutcome, LineResult};
use talon_domain::ids::{Digest, RuntimeRef};
use tokio::sync::mpsc::Receiver;

use super::import_input::{Line, read_lines};
use crate::client::{Client, Need};
use crate::context::Context;
use crate::output::{count, note, say};
use crate::signals::stop_requested;

/// A batch ends at this size. With one more line, and its escapes, it is still within the server's limit.
const BATCH_BYTES: usize = 96 * 1024;
const BATCH_LINES_MAX: usize = 1000;
/// With `--follow`, a batch that the server has not taken is sent again after this long.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub(crate) struct Import {
    #[arg(long, value_parser = ["openshell"], ignore_case = true, default_value = "openshell")]
    runtime: String,
    /// The runtime's OCSF export or its standard error, or `-`
    #[arg(long)]
    file: PathBuf,
    /// Names the runtime's installation in the records
    #[arg(long, value_name = "ID")]
    runtime_id: Option<RuntimeRef>,
    /// Record nothing
    #[arg(long)]
    dry_run: bool,
    /// Keep importing new lines, also from the next day's file, until interrupted; needs a running server
    #[arg(long, short)]
    follow: bool,
    /// One object for each skipped line, and then the counts
    #[arg(long)]
    json: bool,
}

/// What has become of the lines so far.
#[derive(Default)]
struct Tally {
    counts: BTreeMap<LineResult, usize>,
    /// A dry run stores nothing by which the server could know a repeat.
    rehearsed: BTreeSet<Option<Digest>>,
}

impl Tally {
    fn lines_with(&self, result: LineResult) -> usize {
        self.counts.get(&result).copied().unwrap_or(0)
    }

    /// Says why nothing was imported, unless something was or the input simply holds no such denial.
    fn why_useless(&self) -> Option<String> {
        if self.lines_with(LineResult::Imported) + self.lines_with(LineResult::ImportedBefore) > 0 {
            return None;
        }
        let unbound = self.lines_with(LineResult::UnboundSandbox);
        let nameless = self.lines_with(LineResult::NoSandbox);
        let unreadable = self.lines_with(LineResult::Unreadable);
        if unbound > 0 {
            let denials = count(unbound, "denial");
            Some(format!(
                "no agent was ever bound to the sandbox of {denials}; see `talon agents bind`"
            ))
        } else if nameless > 0 {
            Some(format!("no sandbox is named in {}", count(nameless, "denial")))
        } else if unreadable > 0 && self.counts.len() == 1 {
            let fix = "give the uncompressed log that OpenShell writes under ocsf_json_enabled";
            Some(format!("none is an OCSF event on one line; {fix}"))
        } else {
            None
        }
    }
}

/// Waits for a line, and gives it with those that have come behind it. The batch is empty at the end of
/// the input.
async fn next_batch(lines: &mut Receiver<Result<Line>>) -> Result<Vec<Line>> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    let mut next = lines.recv().await;
    while let Some(line) = next {
        let line = line?;
        bytes += json!(line.text).to_string().len();
        batch.push(line);
        let is_full = bytes >= BATCH_BYTES || batch.len() == BATCH_LINES_MAX;
        next = if is_full { None } else { lines.try_recv().ok() };
    }
    Ok(batch)
}

fn why_skipped(result: LineResult) -> Option<&'static str> {
    match result {
        LineResult::Imported | LineResult::ImportedBefore | LineResult::NoDenial => None,
        LineResult::MiddlewareVerdict => Some("a middleware's verdict, not OpenShell's own"),
        LineResult::UnboundSandbox => {
            Some("its sandbox is unbound, and never was bound to an agent")
        }
        LineResult::NoSandbox => {
            Some("it names no sandbox in device.container.uid or container.uid")
        }
        LineResult::Unreadable => Some("unreadable: not one OCSF event of at most 64 KiB"),
    }
}

impl Import {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let mut lines = read_lines(&self.file, self.follow);
        let mut tally = Tally::default();
        if self.follow {
            self.follow(context, &mut lines, &mut tally).await?;
        } else {
            let import = async |client: &Client| self.import(client, &mut lines, &mut tally).await;
            context.with_client(self.need(), import).await?;
        }
        self.print_counts(&tally)?;
        if tally.counts.is_empty() {
            note(format_args!("warning: {} has no lines", self.file.display()));
        }
        if let Some(why) = tally.why_useless() {
            bail!("no line could be used: {why}");
        }
        Ok(())
    }

    fn need(&self) -> Need {
        if self.dry_run { Need::Read } else { Need::Write }
    }

    async fn import(
        &self,
        client: &Client,
        lines: &mut Receiver<Result<Line>>,
        tally: &mut Tally,
    ) -> Result<()> {
        loop {
            let batch = next_batch(lines).await?;
            if batch.is_empty() {
                return Ok(());
            }
            let outcomes = self.send(client, &batch).await?;
            self.add_to_tally(&batch, outcomes, tally);
        }
    }

    /// Connects anew for each batch, so that it outlasts a restart of the server.
    async fn follow(
        &self,
        context: &Context,
        lines: &mut Receiver<Result<Line>>,
        tally: &mut Tally,
    ) -> Result<()> {
        let mut stop = std::pin::pin!(stop_requested()?);
        let send = async |batch: &[Line]| self.send(&context.client_of_a_server()?, batch).await;
        // A wrong address or key is an error now, and is not tried again for ever.
        send(&[]).await.context("--follow needs a running `talon serve`")?;
        let mut batch = Vec::new();
        loop {
            if batch.is_empty() {
                batch = tokio::select! {
                    next = next_batch(lines) => next?,
                    () = &mut stop => Vec::new(),
                };
            }
            if batch.is_empty() {
                return Ok(());
            }
            match send(&batch).await {
                Ok(outcomes) => self.add_to_tally(&std::mem::take(&mut batch), outcomes, tally),
                Err(error) => {
                    note(format_args!("warning: {error:#}; trying again"));
                    if tokio::time::timeout(RETRY_PAUSE, &mut stop).await.is_ok() {
                        bail!("stopped before line {} was imported", batch[0].number);
                    }
                }
            }
        }
    }

    async fn send(&self, client: &Client, batch: &[Line]) -> Result<Vec<LineOutcome>> {
        let events = ExternalEvents {
            runtime: self.runtime.to_lowercase(),
            runtime_id: self.runtime_id.clone(),
            dry_run: self.dry_run,
            lines: batch.iter().map(|line| line.text.clone()).collect(),
        };
        client.post_json(&["external-events"], &events).await
    }

    fn add_to_tally(&self, batch: &[Line], outcomes: Vec<LineOutcome>, tally: &mut Tally) {
        for (line, LineOutcome { mut result, id }) in batch.iter().zip(outcomes) {
            if self.dry_run && result == LineResult::Imported && !tally.rehearsed.insert(id) {
                result = LineResult::ImportedBefore;
            }
            *tally.counts.entry(result).or_default() += 1;
            // The import goes on even if no one reads its output.
            self.print_if_skipped(line, result).ok();
        }
    }

    fn print_if_skipped(&self, line: &Line, result: LineResult) -> Result<()> {
        let Some(why) = why_skipped(result) else { return Ok(()) };
        let Line { file, number, .. } = line;
        match (self.json, self.follow) {
            (true, false) => say(json!({ "line": number, "skipped": result })),
            (true, true) => {
                say(json!({ "file": file.to_string_lossy(), "line": number, "skipped": result }))
            }
            (false, false) => say(format_args!("line {number}: skipped, {why}")),
            (false, true) => say(format_args!("{}, line {number}: skipped, {why}", file.display())),
        }
    }

    fn print_counts(&self, tally: &Tally) -> Result<()> {
        if self.json {
            return say(json!({ "dry_run": self.dry_run, "counts": tally.counts }));
        }
        let skipped: usize = tally
            .counts
            .iter()
            .filter(|(result, _)| why_skipped(**result).is_some())
            .map(|(_, lines)| lines)
            .sum();
        say(format_args!(
            "{} {}. Repeats: {}. Not denials: {}. Skipped: {skipped}.",
            if self.dry_run { "Would import" } else { "Imported" },
            count(tally.lines_with(LineResult::Imported), "denial"),
            tally.lines_with(LineResult::ImportedBefore),
            tally.lines_with(LineResult::NoDenial),
        ))
    }
}
