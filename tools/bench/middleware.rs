//! The built server against a no-op one, with every decision synced and every detector on.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::child::Running;
use crate::load::Load;
use crate::{ROUND, ROUNDS, median, micros, noop, report, site};

/// About one decision's record.
const SYNCED_BYTES: usize = 768;

pub(crate) async fn run() -> Result<()> {
    let site = site()?;
    let server = site.serve()?;
    let (_noop, noop) = Running::again(noop::ARGUMENT, &site.path("openshell"))?;
    let request = crate::usual_request();
    let (talon, floor) =
        (Load::new(&site, &server.middleware, &request)?, Load::new(&site, &noop, &request)?);

    floor.run(64, ROUND / 4).await?;
    let mut answered = talon.run(64, ROUND / 4).await?.latencies.len();
    let (mut ours, mut theirs) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        theirs.push(floor.run(64, ROUND).await?.per_second());
        let round = talon.run(64, ROUND).await?;
        answered += round.latencies.len();
        ours.push(round.per_second());
    }
    let (ours, theirs) = (median(ours), median(theirs));
    report(
        "2 KiB, 64 in flight: throughput / no-op",
        ours / theirs,
        format!("{ours:.0} against {theirs:.0} a second"),
    );

    let (mut ours, mut calls, mut syncs) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        calls.push(median(floor.run(1, ROUND / 2).await?.latencies));
        syncs.push(sync_time(&site.path("sync-probe"))?);
        let round = talon.run(1, ROUND / 2).await?;
        answered += round.latencies.len();
        ours.push(median(round.latencies));
    }
    let [ours, call, sync] = [ours, calls, syncs].map(|times| micros(median(times)));
    let figures = format!("{ours:.0} µs against {call:.0} + {sync:.0} µs");
    report("2 KiB, 1 in flight: median / (no-op + sync)", ours / (call + sync), figures);

    let recorded = site.json("session show bench-1")?["requests"].clone();
    ensure!(recorded == answered, "{answered} calls were answered, and {recorded} recorded");
    site.run("log verify")?;
    server.stop().await
}

/// The median time to append to a file and `fdatasync` it.
fn sync_time(path: &Path) -> Result<Duration> {
    let (mut file, mut times, start) = (File::create(path)?, Vec::new(), Instant::now());
    while start.elapsed() < ROUND / 4 {
        let before = Instant::now();
        file.write_all(&[1; SYNCED_BYTES])?;
        file.sync_data()?;
        times.push(before.elapsed());
    }
    Ok(median(times))
}
