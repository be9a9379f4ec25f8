//! The built server against a no-op one, with every decision synced and every detector on.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::child::Running;
use crate::load::Load;
use crate::measure::{Comparison, ROUND, ROUNDS, compare, median, micros, report};
use crate::noop;
use crate::setup::{site, usual_request};

/// The probe syncs about as much as one decision's record.
const SYNCED_BYTES: usize = 768;

pub(crate) async fn run() -> Result<()> {
    let site = site()?;
    let server = site.serve()?;
    let (_noop, noop) = Running::again(noop::ARGUMENT, &site.path("openshell"))?;
    let request = usual_request();
    let talon = Load::new(&site, &server.middleware, &request)?;
    let floor = Load::new(&site, &noop, &request)?;

    let mut answered = compare_throughput(&talon, &floor).await?;
    answered += compare_latency(&talon, &floor, &site.path("sync-probe")).await?;

    let recorded = site.json("session show bench-1")?["requests"].clone();
    ensure!(recorded == answered, "{answered} calls were answered, and {recorded} recorded");
    site.run("log verify")?;
    server.stop().await
}

/// Prints the comparison, and returns how many calls Talon answered.
async fn compare_throughput(talon: &Load, floor: &Load) -> Result<usize> {
    // Both warm up first.
    floor.run(64, ROUND / 4).await?;
    let mut answered = talon.run(64, ROUND / 4).await?.latencies.len();
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..ROUNDS {
        theirs.push(floor.run(64, ROUND).await?.per_second());
        let round = talon.run(64, ROUND).await?;
        answered += round.latencies.len();
        ours.push(round.per_second());
    }
    let rates = Comparison { floor: median(theirs), ours: median(ours) };
    compare("2 KiB, 64 in flight: throughput / no-op", rates, "a second");
    Ok(answered)
}

/// Prints the comparison, and returns how many calls Talon answered.
async fn compare_latency(talon: &Load, floor: &Load, sync_probe: &Path) -> Result<usize> {
    let mut answered = 0;
    let mut ours = Vec::new();
    let mut calls = Vec::new();
    let mut syncs = Vec::new();
    for _ in 0..ROUNDS {
        calls.push(median(floor.run(1, ROUND / 2).await?.latencies));
        syncs.push(sync_time(sync_probe)?);
        let round = talon.run(1, ROUND / 2).await?;
        answered += round.latencies.len();
        ours.push(median(round.latencies));
    }
    let [ours, call, sync] = [ours, calls, syncs].map(|times| micros(median(times)));
    let figures = format!("{ours:.0} µs against {call:.0} + {sync:.0} µs");
    report("2 KiB, 1 in flight: median / (no-op + sync)", ours / (call + sync), figures);
    Ok(answered)
}

/// Returns the median time to append to a file and `fdatasync` it.
fn sync_time(path: &Path) -> Result<Duration> {
    let mut file = File::create(path)?;
    let mut times = Vec::new();
    let start = Instant::now();
    while start.elapsed() < ROUND / 4 {
        let before = Instant::now();
        file.write_all(&[1; SYNCED_BYTES])?;
        file.sync_data()?;
        times.push(before.elapsed());
    }
    Ok(median(times))
}
