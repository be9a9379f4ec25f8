//! Verification and replay of a million decisions, against a bare scan of the same store. Their export and
//! their backup.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::fill::Filled;
use crate::measure::{Comparison, ROUNDS, compare, median};

/// The words of each command, and its name in the report.
const COMMANDS: [(&str, &str); 3] = [
    ("log verify", "verify"),
    ("replay fleet", "replay of the fleet"),
    ("replay check", "replay of every verdict"),
];

pub(crate) fn run(filled: &Filled) -> Result<()> {
    let mut scans = Vec::new();
    let mut times = COMMANDS.map(|_| Vec::new());
    for _ in 0..ROUNDS {
        scans.push(time_to_scan(filled)?);
        for ((words, _), times) in COMMANDS.iter().zip(&mut times) {
            let start = Instant::now();
            filled.site.run(words)?;
            times.push(start.elapsed());
        }
    }
    let rate = |times: Vec<Duration>| filled.decisions as f64 / median(times).as_secs_f64();
    let floor = rate(scans);
    for ((_, what), times) in COMMANDS.into_iter().zip(times) {
        let rates = Comparison { floor, ours: rate(times) };
        compare(&format!("{what} / bare scan"), rates, "events a second");
    }
    compare_export(filled)?;
    report_backup_size(filled)
}

/// The file goes to the disk of the data directory, and is synced.
fn compare_export(filled: &Filled) -> Result<()> {
    let seconds_for = |words: &str| {
        let start = Instant::now();
        filled.site.run(words)?;
        anyhow::Ok(start.elapsed().as_secs_f64())
    };
    let floor = seconds_for("log verify")?;
    let ours = seconds_for("audit export --format signed-ndjson --output export")?;
    std::fs::remove_file(filled.site.path("export"))?;
    compare("signed export / verify", Comparison { floor, ours }, "s");
    Ok(())
}

fn report_backup_size(filled: &Filled) -> Result<()> {
    let megabytes_of = |command: &str| {
        filled.site.run(&format!("{command} --output archive"))?;
        let bytes = filled.site.path("archive").metadata()?.len();
        std::fs::remove_file(filled.site.path("archive"))?;
        anyhow::Ok(bytes as f64 / 1e6)
    };
    let sizes = Comparison { floor: megabytes_of("log export")?, ours: megabytes_of("backup")? };
    compare("backup / plain archive", sizes, "MB");
    Ok(())
}

/// Reads every record's bytes from the store, and checks nothing in them.
fn time_to_scan(filled: &Filled) -> Result<Duration> {
    let store = fjall::Database::builder(filled.site.path("data/store")).open()?;
    let records = store.keyspace("records", Default::default)?;
    let start = Instant::now();
    let mut scanned = 0;
    for record in records.iter() {
        record.value()?;
        scanned += 1;
    }
    let elapsed = start.elapsed();
    let events = filled.decisions;
    ensure!(scanned > events, "the store has {scanned} records of {events}");
    Ok(elapsed)
}
