//! Prints how often each built-in rule matches in source code, where nearly every match is unwanted.
//!
//!     cargo run --release -p talon-inspect --example false_matches -- [--show] DIRECTORY...
//!
//! The optional rules are on too. Each file is sent as the result of a tool call, as a coding agent would send it. `--show` also
//! prints each line that redaction would change.

mod corpus;

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::error::Error;
use std::path::Path;

use serde_json::Value;
use talon_inspect::{Detectors, inspect, optional_rules};
use walkdir::WalkDir;

use corpus::{body_with, read_source, request_of};

#[derive(Default)]
struct Tally {
    matches: u64,
    files: u64,
}

fn main() -> Result<(), Box<dyn Error>> {
    let shows_lines = env::args().any(|argument| argument == "--show");
    let directories: Vec<_> = env::args().skip(1).filter(|argument| argument != "--show").collect();
    if directories.is_empty() {
        return Err("usage: false_matches [--show] DIRECTORY...".into());
    }
    let optional = optional_rules().map(|(name, _)| name.parse()).collect::<Result<Vec<_>, _>>()?;
    let detectors = Detectors::default().with_optional_rules(&optional);
    let mut by_rule = BTreeMap::<String, Tally>::new();
    let mut files = 0;
    let mut bytes = 0;
    for entry in directories.iter().flat_map(WalkDir::new) {
        let path = entry?.into_path();
        let Some(text) = read_source(&path) else { continue };
        let body = body_with(&text);
        let request = request_of(&body);
        let inspection = match inspect(&detectors, &request) {
            Ok(inspection) => inspection,
            // The tests of JSON parsers have files that are nested too deeply on purpose.
            Err(fault) => {
                eprintln!("{} was refused: {fault:?}", path.display());
                continue;
            }
        };
        files += 1;
        bytes += text.len();
        for finding in &inspection.content().findings {
            let tally = by_rule.entry(finding.rule.to_string()).or_default();
            tally.matches += u64::from(finding.count);
            tally.files += 1;
            if shows_lines
                && let Some(redacted) =
                    inspection.rewrite(|other| other == finding, Default::default())
            {
                show(finding.rule.as_str(), &path, &text, &serde_json::from_slice(&redacted)?);
            }
        }
    }
    print_table(files, bytes, &by_rule);
    Ok(())
}

fn print_table(files: usize, bytes: usize, by_rule: &BTreeMap<String, Tally>) {
    let megabytes = bytes as f64 / 1e6;
    println!(
        "{files} files, {megabytes:.1} MB\n{:16} {:>8} {:>8} {:>6}",
        "rule", "matches", "per MB", "files"
    );
    for (rule, Tally { matches, files }) in by_rule {
        println!("{rule:16} {matches:8} {:8.3} {files:6}", *matches as f64 / megabytes);
    }
    let total: u64 = by_rule.values().map(|tally| tally.matches).sum();
    println!("{:16} {total:8} {:8.3}", "all", total as f64 / megabytes);
}

fn show(rule: &str, path: &Path, text: &str, redacted: &Value) {
    let kept: BTreeSet<_> =
        redacted["messages"][0]["content"].as_str().unwrap_or_default().lines().collect();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !kept.contains(line)) {
        println!("{rule}\t{}:{}\t{:.200}", path.display(), index + 1, line.trim());
    }
}
