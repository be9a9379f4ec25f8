//! `talon audit import-external` sends OpenShell's own denials to the server, a batch at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, Read};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::json;
use talon_api::rest::{ExternalEvents, LineOutcome, LineResult};
use talon_domain::ids::RuntimeRef;

use crate::client::{Client, Need};
use crate::context::Context;
use crate::files::open_text;
use crate::output::{count, say};

const LINE_BYTES_MAX: u64 = 64 * 1024;
/// A batch ends at this size. With one more line, and its escapes, it is still within the server's limit.
const BATCH_BYTES: usize = 96 * 1024;
const BATCH_LINES_MAX: usize = 1000;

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
    /// One object for each skipped line, and then the counts
    #[arg(long)]
    json: bool,
}

/// The lines of one request.
#[derive(Default)]
struct Batch {
    lines: Vec<String>,
    /// The number that each of `lines` has in the file.
    line_numbers: Vec<u64>,
}

/// How many lines had each result.
type Counts = BTreeMap<LineResult, usize>;

/// Reads the next lines that are not blank. A line that is too long is sent empty, so that the
/// server reports it as unreadable. The batch is empty at the end of the input.
fn next_batch(input: &mut impl BufRead, lines_read: &mut u64) -> std::io::Result<Batch> {
    let mut batch = Batch::default();
    let mut bytes = 0;
    while bytes < BATCH_BYTES && batch.lines.len() < BATCH_LINES_MAX {
        let mut line = Vec::new();
        let length = input.take(LINE_BYTES_MAX).read_until(b'\n', &mut line)? as u64;
        if length == 0 {
            break;
        }
        *lines_read += 1;
        if length == LINE_BYTES_MAX && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            line.clear();
        } else if line.trim_ascii().is_empty() {
            continue;
        }
        let line = String::from_utf8_lossy(&line).into_owned();
        bytes += json!(line).to_string().len();
        batch.line_numbers.push(*lines_read);
        batch.lines.push(line);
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
        LineResult::NoSandbox => Some("it names no sandbox in container.uid"),
        LineResult::Unreadable => Some("unreadable: not one OCSF event of at most 64 KiB"),
    }
}

impl Import {
    pub(crate) async fn run(self, context: &Context) -> Result<()> {
        let mut input = open_text(&self.file)?;
        let need = if self.dry_run { Need::Read } else { Need::Write };
        let counts =
            context.with_client(need, async |client| self.import(client, &mut input).await).await?;
        self.print_counts(&counts)
    }

    async fn import(&self, client: &Client, input: &mut impl BufRead) -> Result<Counts> {
        let mut counts = Counts::new();
        let mut lines_read = 0;
        // A dry run stores nothing by which the server could know a repeat.
        let mut rehearsed = BTreeSet::new();
        loop {
            let Batch { lines, line_numbers } = next_batch(input, &mut lines_read)
                .with_context(|| format!("cannot read {}", self.file.display()))?;
            if lines.is_empty() {
                return Ok(counts);
            }
            let events = ExternalEvents {
                runtime: self.runtime.to_lowercase(),
                runtime_id: self.runtime_id.clone(),
                dry_run: self.dry_run,
                lines,
            };
            let outcomes: Vec<LineOutcome> =
                client.post_json(&["external-events"], &events).await?;
            for (line, LineOutcome { mut result, id }) in line_numbers.into_iter().zip(outcomes) {
                if self.dry_run && result == LineResult::Imported && !rehearsed.insert(id) {
                    result = LineResult::ImportedBefore;
                }
                *counts.entry(result).or_default() += 1;
                // The import goes on even if no one reads its output.
                self.print_if_skipped(line, result).ok();
            }
        }
    }

    fn print_if_skipped(&self, line: u64, result: LineResult) -> Result<()> {
        let Some(why) = why_skipped(result) else { return Ok(()) };
        if self.json {
            say(json!({ "line": line, "skipped": result }))
        } else {
            say(format_args!("line {line}: skipped, {why}"))
        }
    }

    fn print_counts(&self, counts: &Counts) -> Result<()> {
        if self.json {
            return say(json!({ "dry_run": self.dry_run, "counts": counts }));
        }
        let lines_with = |result| counts.get(&result).copied().unwrap_or(0);
        let skipped: usize = counts
            .iter()
            .filter(|(result, _)| why_skipped(**result).is_some())
            .map(|(_, lines)| lines)
            .sum();
        say(format_args!(
            "{} {}. Repeats: {}. Not denials: {}. Skipped: {skipped}.",
            if self.dry_run { "Would import" } else { "Imported" },
            count(lines_with(LineResult::Imported), "denial"),
            lines_with(LineResult::ImportedBefore),
            lines_with(LineResult::NoDenial),
        ))
    }
}
