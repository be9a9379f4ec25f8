//! The benchmark: `cargo bench`. Every figure is a ratio to a floor measured in the same run, so
//! that it says more about Talon than about the machine. Words after `--` choose parts by name.

mod inspection;
mod load;
mod middleware;
mod noop;

use std::time::Duration;

use anyhow::Result;

/// As in `talon`, so that the floors and the load generator get the same help.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Talon and its floor take turns this often, so that a noisy moment hits both.
const ROUNDS: usize = 5;

#[tokio::main]
async fn main() -> Result<()> {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let chosen = |part: &str| words.is_empty() || words.iter().any(|word| word == part);
    if words == [noop::ARGUMENT] {
        return noop::serve().await;
    }
    println!("{} cores; medians of {ROUNDS} rounds", std::thread::available_parallelism()?);
    if chosen("middleware") {
        middleware::run().await?;
    }
    if chosen("inspection") {
        inspection::run()?;
    }
    Ok(())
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
