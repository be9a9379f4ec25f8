//! The built server against a no-op one, with every decision synced and every detector on.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::contest::{Contender, IN_FLIGHT, compare_throughput};
use crate::fleet::{Fleet, Route};
use crate::measure::{ROUND, ROUNDS, median, micros, report};
use crate::middleware_load::{Hooks, MiddlewareLoad};
use crate::noop;

/// The probe syncs about as much as one decision's record.
const SYNCED_BYTES: usize = 768;

pub(crate) async fn run() -> Result<()> {
    compare_with_noop("middleware, 64 in flight", Hooks::Request).await?;
    compare_with_noop("middleware with the response hook, 64 in flight", Hooks::RequestAndResponse)
        .await
}

/// Does the same through the second version of the hooks, and adds a stream.
pub(crate) async fn run_v2() -> Result<()> {
    compare_with_noop("hooks v2, 64 in flight", Hooks::RequestV2).await?;
    compare_with_noop("hooks v2 with a whole reply, 64 in flight", Hooks::RequestAndResponseV2)
        .await?;
    compare_with_noop("hooks v2 with a stream, 64 in flight", Hooks::RequestAndStreamV2).await
}

async fn compare_with_noop(what: &str, hooks: Hooks) -> Result<()> {
    let fleet = Fleet::start(Route::Middleware(hooks))?;
    let (noop, noop_url) = noop::start(&fleet.site)?;
    let talon_load = fleet.middleware_load(hooks)?;
    let noop_load = MiddlewareLoad::of_fleet(&fleet.site, &noop_url, hooks)?.without_redaction();

    let mut talon = fleet.contender("Talon", talon_load.clone());
    let floor = Contender::new("no-op", Some(noop.pid()), noop_load.clone());
    compare_throughput(what, IN_FLIGHT, &mut talon, &mut [floor]).await?;
    let mut answered = talon.answered;
    if hooks == Hooks::Request {
        answered +=
            compare_latency(&talon_load, &noop_load, &fleet.site.path("sync-probe")).await?;
    }

    fleet.check_log(answered).await?;
    fleet.stop().await
}

/// Prints the comparison, and returns how many calls Talon answered.
async fn compare_latency(
    talon: &MiddlewareLoad,
    floor: &MiddlewareLoad,
    sync_probe: &Path,
) -> Result<usize> {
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
    report("middleware, 1 in flight: median / (no-op + sync)", ours / (call + sync), figures);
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
