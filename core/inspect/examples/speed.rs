//! Prints how fast the source code in each directory is inspected, against serde_json parsing it.
//!
//!     cargo run --release -p talon-inspect --example speed -- DIRECTORY...
//!
//! The benchmark inspects one body many times, so the processor learns its branches. Here each file is
//! read once in a round.

mod corpus;

use std::env;
use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use serde_json::Value;
use talon_domain::ids::Label;
use talon_inspect::{Detectors, inspect, optional_rules};
use walkdir::WalkDir;

use corpus::{body_with, read_source, request_of};

const ROUNDS: usize = 5;

fn main() -> Result<(), Box<dyn Error>> {
    let directories: Vec<_> = env::args().skip(1).collect();
    if directories.is_empty() {
        return Err("usage: speed DIRECTORY...".into());
    }
    let mut optional: Vec<Label> =
        optional_rules().map(|(name, _)| name.parse()).collect::<Result<_, _>>()?;
    let all_rules = Detectors::default().with_optional_rules(&optional);
    optional.retain(|name| name.as_str() != "STREET_ADDRESS");
    let rules_of_init = Detectors::default().with_optional_rules(&optional);
    let rule_sets =
        [("default", Detectors::default()), ("of init", rules_of_init), ("all", all_rules)];

    for directory in directories {
        let mut bodies = Vec::new();
        for entry in WalkDir::new(&directory) {
            bodies.extend(read_source(entry?.path()).as_deref().map(body_with));
        }
        let megabytes = bodies.iter().map(Vec::len).sum::<usize>() as f64 / 1e6;
        let floor = speed(&bodies, |body| serde_json::from_slice::<Value>(body).is_ok());
        println!("{directory}: {megabytes:.1} MB, serde_json {floor:.0} MB/s");
        for (name, detectors) in &rule_sets {
            let ours = speed(&bodies, |body| inspect(detectors, &request_of(body)).is_ok());
            println!("  {name:8} {:.2} {ours:6.0} MB/s", ours / floor);
        }
    }
    Ok(())
}

/// The median of the rounds, in megabytes a second.
fn speed(bodies: &[Vec<u8>], read: impl Fn(&[u8]) -> bool) -> f64 {
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let start = Instant::now();
        for body in bodies {
            black_box(read(body));
        }
        times.push(start.elapsed());
    }
    times.sort();
    let bytes: usize = bodies.iter().map(Vec::len).sum();
    bytes as f64 / 1e6 / times[ROUNDS / 2].as_secs_f64()
}
