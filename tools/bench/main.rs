//! The benchmark: `cargo bench`. Every figure is a ratio to a floor measured in the same run, so
//! that it says more about Talon than about the machine. Words after `--` choose parts by name.

mod audit;
mod child;
mod console;
mod crowd;
mod fill;
mod growth;
mod http;
mod inspection;
mod load;
mod measure;
mod middleware;
mod neighbour;
mod noop;
mod peers;
mod postgres;
mod proxy;
mod setup;

use anyhow::Result;

use crate::measure::ROUNDS;

/// The allocator is that of `talon`, so that the floors and the load generator get the same help.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let chosen = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    if words == [noop::ARGUMENT] {
        return noop::serve().await;
    }
    if words == [http::ARGUMENT] {
        return http::serve().await;
    }
    println!("{} cores; medians of {ROUNDS} rounds", std::thread::available_parallelism()?);
    if chosen("middleware") {
        middleware::run().await?;
    }
    if chosen("proxy") {
        proxy::run().await?;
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
    Ok(())
}
