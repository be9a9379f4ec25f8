//! The benchmark: `cargo bench`. Every figure is a ratio to a floor measured in the same run, so
//! that it says more about Talon than about the machine. Words after `--` choose parts by name.

mod audit;
mod child;
mod http;
mod inspection;
mod load;
mod middleware;
mod noop;
mod proxy;

use std::time::Duration;

use anyhow::Result;
use talon_standins::Site;

/// As in `talon`, so that the floors and the load generator get the same help.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Talon and its floor take turns this often, so that a noisy moment hits both.
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_secs(2);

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
    if chosen("audit") {
        audit::run().await?;
    }
    if chosen("inspection") {
        inspection::run()?;
    }
    Ok(())
}

/// With the agent `bench`, under `redact` and a model list.
fn site() -> Result<Site> {
    // Beside the build, since the system's temporary directory may be in memory.
    let site =
        Site::empty(env!("CARGO_BIN_EXE_talon").as_ref(), env!("CARGO_TARGET_TMPDIR").as_ref())?;
    let site =
        site.configured("{defaults: {pii_action: redact, daily_cost: 1e6, monthly_cost: 1e6}}")?;
    site.agent("bench", "policies: {models: {allowed: [gpt-4o-mini]}}")?;
    Ok(site)
}

fn median<T: PartialOrd + Copy>(mut values: Vec<T>) -> T {
    values.sort_by(|a, b| a.partial_cmp(b).expect("no measurement is NaN"));
    values[values.len() / 2]
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

fn report(what: &str, ratio: f64, figures: String) {
    println!("{what:<44} {ratio:>5.2}   {figures}");
}
