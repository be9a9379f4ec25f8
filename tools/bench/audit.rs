//! Verification and replay of a million decisions, against a bare scan of the same store.

use std::time::Instant;

use anyhow::{Result, ensure};

use crate::fill::Filled;
use crate::{ROUNDS, median, report};

pub(crate) fn run(Filled { site, decisions: events }: &Filled) -> Result<()> {
    let events = *events;
    let commands = [
        ("log verify", "verify"),
        ("replay fleet", "replay of the fleet"),
        ("replay check", "replay of every verdict"),
    ];
    let (mut scans, mut times) = (Vec::new(), commands.map(|_| Vec::new()));
    for _ in 0..ROUNDS {
        let store = fjall::Database::builder(site.path("data/store")).open()?;
        let (records, start) = (store.keyspace("records", Default::default)?, Instant::now());
        let scanned = records.iter().try_fold(0, |count, it| it.value().map(|_| count + 1))?;
        scans.push(start.elapsed());
        ensure!(scanned > events, "the store has {scanned} records of {events}");
        drop((records, store));
        for ((words, _), times) in commands.iter().zip(&mut times) {
            let start = Instant::now();
            site.run(words)?;
            times.push(start.elapsed());
        }
    }
    let rate = |times: Vec<std::time::Duration>| events as f64 / median(times).as_secs_f64();
    let floor = rate(scans);
    for ((_, what), ours) in commands.into_iter().zip(times.map(rate)) {
        report(
            &format!("{what} / bare scan"),
            ours / floor,
            format!("{ours:.0} against {floor:.0} events a second"),
        );
    }
    Ok(())
}
