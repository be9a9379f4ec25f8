//! A small request among large ones, and among many agents.

use anyhow::Result;
use talon_standins::Request;
use talon_standins::samples::coding_agent_of_size;

use crate::load::Load;
use crate::{ROUND, compare, in_turns, micros, percentile, site, usual_request};

/// Just under OpenShell's limit of 4 MiB.
const LARGE_BYTES: usize = 4_180_000;
const SMALL_IN_FLIGHT: usize = 8;

pub(crate) async fn run() -> Result<()> {
    among_large_ones().await?;
    among_agents().await
}

async fn among_large_ones() -> Result<()> {
    let site = site()?;
    site.agent("coder", "")?;
    let server = site.serve()?;
    let small = Load::new(&site, &server.middleware, &usual_request())?;
    let large = Load::new(
        &site,
        &server.middleware,
        &Request::messages("coder", coding_agent_of_size(LARGE_BYTES)),
    )?;
    // On a runtime of its own, so that sending them does not hold up the small ones' client.
    let large = std::sync::Arc::new(large);
    let apart =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let p99 = async |is_crowded: &bool| {
        let (large, in_flight) = (large.clone(), usize::from(*is_crowded));
        let others = apart.spawn(async move { large.run(in_flight, ROUND).await });
        let round = small.run(SMALL_IN_FLIGHT, ROUND).await?;
        others.await??;
        Ok(micros(percentile(round.latencies, 99)))
    };
    let figures = in_turns([false, true], p99).await;
    apart.shutdown_background();
    compare("2 KiB among 4 MiB requests: p99 / p99 alone", figures?, "µs");
    server.stop().await
}

async fn among_agents() -> Result<()> {
    let with = |agents: usize| {
        let site = site()?;
        (1..agents).try_for_each(|number| {
            site.agent(&format!("agent-{number}"), "policies: {models: {allowed: [gpt-4o-mini]}}")
        })?;
        let server = site.serve()?;
        anyhow::Ok((Load::new(&site, &server.middleware, &usual_request())?, server, site))
    };
    let times = in_turns([with(10)?, with(10_000)?], async |it| it.0.latency().await).await?;
    compare("10,000 agents and bindings / 10: a decision", times, "µs");
    Ok(())
}
