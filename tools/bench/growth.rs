//! Ten million events against one million.

use std::os::unix::fs::MetadataExt;
use std::time::Instant;

use anyhow::Result;
use talon_standins::http;

use crate::child::resident_megabytes;
use crate::console::time_to_get;
use crate::fill::{Filled, SESSION_DECISIONS};
use crate::load::Load;
use crate::{ROUND, compare, in_turns, report, usual_request};

pub(crate) async fn run(short: &Filled, long: &Filled) -> Result<()> {
    let files = walkdir::WalkDir::new(long.site.path("data")).into_iter().flatten();
    let each = files.filter_map(|it| Some(it.path().metadata().ok()?.blocks() * 512)).sum::<u64>()
        as f64
        / long.decisions as f64;
    report("10 million: disk for a decision / 1 KB", each / 1000.0, format!("{each:.0} bytes"));

    let start_up = async |it: &&Filled| {
        let start = Instant::now();
        let (server, took) = (it.site.serve()?, start.elapsed());
        server.stop().await.map(|()| took.as_secs_f64() * 1e3)
    };
    compare("10 million / 1 million: start-up", in_turns([short, long], start_up).await?, "ms");

    let serve = |it: &Filled| {
        let server = it.site.serve()?;
        anyhow::Ok((
            Load::new(&it.site, &server.middleware, &usual_request())?,
            server,
            it.site.read("data/keys/admin.key")?,
            it.decisions,
        ))
    };
    let (both, http, mut round) = ([serve(short)?, serve(long)?], http(), 0);
    let read = async |(_, server, key, decisions): &&(_, talon_standins::Server, String, usize)| {
        round += 1;
        let session = |number| (number + 60 * round) * 7919 % (decisions / SESSION_DECISIONS);
        time_to_get(|number| {
            http.get(format!("{}/v1/sessions/job-{}", server.rest, session(number)))
                .bearer_auth(key.trim())
        })
        .await
    };
    compare(
        "10 million / 1 million: reading any session",
        in_turns(both.each_ref(), read).await?,
        "µs",
    );
    compare(
        "10 million / 1 million: a decision",
        in_turns(both.each_ref(), async |it| it.0.latency().await).await?,
        "µs",
    );

    let (load, server, ..) = &both[1];
    load.run(64, 5 * ROUND).await?;
    let resident = resident_megabytes(server.pid())?;
    report(
        "10 million: resident after load / 200 MB",
        resident / 200.0,
        format!("{resident:.0} MB"),
    );
    Ok(())
}
