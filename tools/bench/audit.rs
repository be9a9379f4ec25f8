//! Verification and replay of a million decisions, against a bare scan of the same store.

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
