//! Ten million events against one million.

use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use anyhow::Result;
use talon_standins::{Server, http};

use crate::child::resident_megabytes;
use crate::console::time_to_get;
use crate::contest::IN_FLIGHT;
use crate::fill::{Filled, SESSION_DECISIONS};
use crate::measure::{ROUND, compare, in_turns, report};
use crate::middleware_load::MiddlewareLoad;
use crate::setup::usual_request;

/// A server on a long log, with what it takes to call it.
struct ServedLog {
    load: MiddlewareLoad,
    server: Server,
    admin_key: String,
    sessions: usize,
}

impl ServedLog {
    fn start(filled: &Filled) -> Result<Self> {
        let server = filled.site.serve()?;
        Ok(Self {
            load: MiddlewareLoad::repeating(&filled.site, &server.middleware, &usual_request())?,
            server,
            admin_key: filled.site.read("data/keys/admin.key")?,
            sessions: filled.decisions / SESSION_DECISIONS,
        })
    }
}

pub(crate) async fn run(short: &Filled, long: &Filled) -> Result<()> {
    report_disk_use(long);
    let start_up = in_turns(short, long, start_up_milliseconds).await?;
    compare("10 million / 1 million: start-up", start_up, "ms");

    let short = ServedLog::start(short)?;
    let long = ServedLog::start(long)?;
    compare_reads(&short, &long).await?;
    let decisions = in_turns(&short, &long, async |served| served.load.latency().await).await?;
    compare("10 million / 1 million: a decision", decisions, "µs");

    long.load.run(IN_FLIGHT, 5 * ROUND).await?;
    let resident = resident_megabytes(long.server.pid())?;
    report(
        "10 million: resident after load / 200 MB",
        resident / 200.0,
        format!("{resident:.0} MB"),
    );
    Ok(())
}

fn report_disk_use(filled: &Filled) {
    let mut bytes = 0;
    for entry in walkdir::WalkDir::new(filled.site.path("data")).into_iter().flatten() {
        if let Ok(metadata) = entry.path().metadata() {
            bytes += metadata.blocks() * 512;
        }
    }
    let each = bytes as f64 / filled.decisions as f64;
    report("10 million: disk for a decision / 1 KB", each / 1000.0, format!("{each:.0} bytes"));
}

async fn start_up_milliseconds(filled: &Filled) -> Result<f64> {
    let start = Instant::now();
    let server = filled.site.serve()?;
    let took = start.elapsed();
    server.stop().await?;
    Ok(took.as_secs_f64() * 1e3)
}

async fn compare_reads(short: &ServedLog, long: &ServedLog) -> Result<()> {
    let http = http();
    let mut round = 0;
    let read = async |served: &ServedLog| {
        round += 1;
        time_to_get(|number| {
            // A prime stride scatters the reads, and each round takes other sessions than the last.
            let session = (number + 60 * round) * 7919 % served.sessions;
            http.get(format!("{}/v1/sessions/job-{session}", served.server.rest))
                .bearer_auth(served.admin_key.trim())
        })
        .await
    };
    let times = in_turns(short, long, read).await?;
    compare("10 million / 1 million: reading any session", times, "µs");
    Ok(())
}
