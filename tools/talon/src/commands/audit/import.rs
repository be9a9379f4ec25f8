//! `talon audit import-external`.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, Read};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde_json::json;
use talon_api::rest::{ExternalEvents, LineOutcome, LineResult};
use talon_domain::RuntimeRef;

use crate::client::{Client, Need};
use crate::context::Context;
use crate::files::open_text;
use crate::output::{self, count, say};

const LINE_BYTES_MAX: u64 = 64 * 1024;
/// With one more line, and its escapes, a request is within the server's limit.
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

/// Lines that are not blank, with their numbers. One that is too long comes empty.
fn next_batch(
    input: &mut impl BufRead,
    number: &mut u64,
) -> std::io::Result<(Vec<u64>, Vec<String>)> {
    let (mut numbers, mut lines, mut bytes) = (Vec::new(), Vec::new(), 0);
    while bytes < BATCH_BYTES && lines.len() < BATCH_LINES_MAX {
        let mut line = Vec::new();
        let length = input.take(LINE_BYTES_MAX).read_until(b'\n', &mut line)? as u64;
        if length == 0 {
            break;
        }
        *number += 1;
        if length == LINE_BYTES_MAX && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
            line.clear();
        } else if line.trim_ascii().is_empty() {
            continue;
        }
        let line = String::from_utf8_lossy(&line).into_owned();
        bytes += json!(line).to_string().len();
        numbers.push(*number);
        lines.push(line);
    }
    Ok((numbers, lines))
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
        let (mut input, mut counts) = (open_text(&self.file)?, BTreeMap::<_, usize>::new());
        let import = async |client: &Client| {
            // A dry run stores nothing by which the server could know a repeat.
            let (mut number, mut rehearsed) = (0, BTreeSet::new());
            loop {
                let (numbers, lines) = next_batch(&mut input, &mut number)
                    .with_context(|| format!("cannot read {}", self.file.display()))?;
                if lines.is_empty() {
                    return Ok(());
                }
                let events = ExternalEvents {
                    runtime: self.runtime.to_lowercase(),
                    runtime_id: self.runtime_id.clone(),
                    dry_run: self.dry_run,
                    lines,
                };
                let outcomes: Vec<LineOutcome> =
                    client.post_json(&["external-events"], &events).await?;
                for (line, LineOutcome { result, id }) in numbers.into_iter().zip(outcomes) {
                    let is_repeat =
                        self.dry_run && result == LineResult::Imported && !rehearsed.insert(id);
                    *counts
                        .entry(if is_repeat { LineResult::ImportedBefore } else { result })
                        .or_default() += 1;
                    // The import goes on if no one reads this.
                    why_skipped(result).map(|why| match self.json {
                        true => say(json!({ "line": line, "skipped": result })),
                        false => say(format_args!("line {line}: skipped, {why}")),
                    });
                }
            }
        };
        context.with_client(if self.dry_run { Need::Read } else { Need::Write }, import).await?;
        if self.json {
            return say(json!({ "dry_run": self.dry_run, "counts": counts }));
        }
        let of = |result| counts.get(&result).copied().unwrap_or(0);
        let skipped: usize =
            counts.iter().filter(|it| why_skipped(*it.0).is_some()).map(|it| it.1).sum();
        output::say(format_args!(
            "{} {}. Repeats: {}. Not denials: {}. Skipped: {skipped}.",
            if self.dry_run { "Would import" } else { "Imported" },
            count(of(LineResult::Imported), "denial"),
            of(LineResult::ImportedBefore),
            of(LineResult::NoDenial),
        ))
    }
}
