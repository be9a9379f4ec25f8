//! The benchmark: `cargo bench`. Every figure is a ratio to a floor measured in the same run, so
//! that it says more about Talon than about the machine. Words after `--` choose parts by name.

mod agentdojo;
mod audit;
mod browser;
mod child;
mod connection;
mod console;
mod contest;
mod cpu;
mod crowd;
mod expected;
mod fill;
mod fleet;
mod flow;
mod follower;
mod growth;
mod h2load;
mod inspection;
mod measure;
mod middleware;
mod middleware_load;
mod neighbour;
mod nginx;
mod noop;
mod noop_v2;
mod open_streams;
mod peers;
mod postgres;
mod provider;
mod proxy;
mod proxy_load;
mod readers;
mod setup;
mod slow_disk;
mod streams;
mod traffic;
mod vllm_router;
mod wrk;

use anyhow::{Result, ensure};

use crate::measure::ROUNDS;

/// The word of each part, in the order in which they run.
const PARTS: [&str; 19] = [
    "middleware",
    "hooks-v2",
    "h2load",
    "proxy",
    "wrk",
    "streams",
    "open-streams",
    "readers",
    "slow-disk",
    "crowd",
    "neighbour",
    "postgres",
    "peers",
    "audit",
    "console",
    "growth",
    "inspection",
    "flow",
    "agentdojo",
];

/// The allocator is that of `talon`, so that the floors and the load generator get the same help.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    // Cargo adds `--bench`.
    let words: Vec<_> =
        arguments.iter().map(String::as_str).filter(|word| !word.starts_with('-')).collect();
    child::allow_all_descriptors()?;
    match words[..] {
        [noop::ARGUMENT, dir] => noop::serve(dir.as_ref()).await,
        [provider::ARGUMENT, streams] => provider::serve(streams).await,
        [] => run(&PARTS).await,
        _ => run(&words).await,
    }
}

async fn run(parts: &[&str]) -> Result<()> {
    for part in parts {
        ensure!(PARTS.contains(part), "`{part}` is not a part; choose from {}", PARTS.join(", "));
    }
    let chosen = |part: &str| parts.contains(&part);
    let cores = std::thread::available_parallelism()?;
    println!("{}; {cores} cores; medians of {ROUNDS} rounds", setup::program()?.display());
    if chosen("middleware") {
        middleware::run().await?;
    }
    if chosen("hooks-v2") {
        middleware::run_v2().await?;
    }
    if chosen("h2load") {
        h2load::run().await?;
    }
    if chosen("proxy") {
        proxy::run().await?;
    }
    if chosen("wrk") {
        wrk::run().await?;
    }
    if chosen("streams") {
        streams::run().await?;
    }
    if chosen("open-streams") {
        open_streams::run().await?;
    }
    if chosen("readers") {
        readers::run().await?;
    }
    if chosen("slow-disk") {
        slow_disk::run().await?;
    }
    if chosen("crowd") {
        crowd::run().await?;
    }
    if chosen("neighbour") {
        neighbour::run().await?;
    }
    if chosen("postgres") {
        postgres::run().await?;
    }
    if chosen("peers") {
        peers::run().await?;
    }
    if ["audit", "console", "growth"].into_iter().any(chosen) {
        let million = fill::with(1_000_000).await?;
        if chosen("audit") {
            audit::run(&million)?;
        }
        if chosen("console") {
            console::run(&fill::with(1000).await?, &million).await?;
        }
        if chosen("growth") {
            growth::run(&million, &fill::with(10_000_000).await?).await?;
        }
    }
    if chosen("inspection") {
        inspection::run()?;
    }
    if chosen("flow") {
        flow::run()?;
    }
    if chosen("agentdojo") {
        agentdojo::run().await?;
    }
    Ok(())
}
