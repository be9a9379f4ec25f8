//! A small request among large ones, and among many agents.

use anyhow::Result;
use talon_standins::Request;
use talon_standins::samples::coding_agent_of_size;

use crate::measure::{ROUND, compare, in_turns, micros, percentile};
use crate::middleware_load::MiddlewareLoad;
use crate::setup::{MODEL_LIST, ServedSite, site, usual_request};

/// A large request is just under OpenShell's limit of 4 MiB.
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
    let small = MiddlewareLoad::repeating(&site, &server.middleware, &usual_request())?;
    let large = MiddlewareLoad::repeating(
        &site,
        &server.middleware,
        &Request::messages("coder", coding_agent_of_size(LARGE_BYTES)),
    )?;
    // The large ones have a runtime of their own, so that sending them does not hold up the small ones.
    let apart =
        tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let p99 = async |is_crowded: &bool| {
        let large = large.clone();
        let in_flight = usize::from(*is_crowded);
        let others = apart.spawn(async move { large.run(in_flight, ROUND).await });
        let round = small.run(SMALL_IN_FLIGHT, ROUND).await?;
        others.await??;
        Ok(micros(percentile(round.latencies, 99)))
    };
    let figures = in_turns(&false, &true, p99).await;
    apart.shutdown_background();
    compare("2 KiB among 4 MiB requests: p99 / p99 alone", figures?, "µs");
    server.stop().await
}

async fn among_agents() -> Result<()> {
    let few = serve_agents(10)?;
    let many = serve_agents(10_000)?;
    let times = in_turns(&few, &many, async |served| served.load.latency().await).await?;
    compare("10,000 agents and bindings / 10: a decision", times, "µs");
    Ok(())
}

fn serve_agents(agents: usize) -> Result<ServedSite> {
    // The site starts with one agent.
    let site = site()?;
    for number in 1..agents {
        site.agent(&format!("agent-{number}"), MODEL_LIST)?;
    }
    ServedSite::start(site)
}
