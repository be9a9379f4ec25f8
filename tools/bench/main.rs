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
mod middleware;
mod neighbour;
mod noop;
mod peers;
mod postgres;
mod proxy;

use std::time::Duration;

use anyhow::Result;
use talon_standins::Request;
use talon_standins::Site;
use talon_standins::samples::chat_of_size;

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

/// 2 KiB, in a session.
fn usual_request() -> Request {
    Request::chat("bench", chat_of_size(2048)).header("x-talon-session-id", "bench-1")
}

fn median<T: PartialOrd + Copy>(values: Vec<T>) -> T {
    percentile(values, 50)
}

fn percentile<T: PartialOrd + Copy>(mut values: Vec<T>, percent: usize) -> T {
    values.sort_by(|a, b| a.partial_cmp(b).expect("no measurement is NaN"));
    values[values.len() * percent / 100]
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

fn report(what: &str, ratio: f64, figures: String) {
    println!("{what:<56} {ratio:>5.2}   {figures}");
}

/// Two things that take turns, and the median of each.
async fn in_turns<T>(
    both: [T; 2],
    mut measure: impl AsyncFnMut(&T) -> Result<f64>,
) -> Result<[f64; 2]> {
    let mut figures = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (one, figures) in both.iter().zip(&mut figures) {
            figures.push(measure(one).await?);
        }
    }
    Ok(figures.map(median))
}

fn compare(what: &str, [floor, ours]: [f64; 2], unit: &str) {
    report(what, ours / floor, format!("{ours:.0} against {floor:.0} {unit}"));
}
