//! Inspection against serde_json parsing the same bytes to a `Value`.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use talon_domain::ids::Label;
use talon_domain::route::Route;
use talon_inspect::{Detectors, Request, inspect, optional_rules};
use talon_standins::samples::{coding_agent, coding_agent_of_size, tool_turn};

use crate::measure::{Comparison, ROUNDS, compare, median};

const BODY_BYTES: usize = 200_000;

pub(crate) fn run() -> Result<()> {
    let optional: Vec<Label> =
        optional_rules().map(|(name, _)| name.parse()).collect::<Result<_, _>>()?;
    let default_rules = Detectors::default();
    let all_rules = Detectors::default().with_optional_rules(&optional);
    for (name, body) in
        [("source code", coding_agent_of_size(BODY_BYTES)), ("timed logs", reading_logs())]
    {
        for (rules, detectors) in [("default rules", &default_rules), ("all rules", &all_rules)] {
            let title = format!("200 KB of {name}, {rules}: inspection / serde_json");
            compare(&title, speeds(detectors, &body)?, "MB/s");
        }
    }
    Ok(())
}

fn speeds(detectors: &Detectors, body: &str) -> Result<Comparison> {
    let request = Request {
        route: Route::Messages,
        body: body.as_bytes(),
        query: "",
        content_encoding: None,
        model: None,
        finds_repeats: false,
    };
    ensure!(inspect(detectors, &request).is_ok(), "the sample is not a valid request");
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for _ in 0..ROUNDS {
        theirs.push(time(|| serde_json::from_str::<serde_json::Value>(black_box(body))));
        ours.push(time(|| inspect(detectors, black_box(&request))));
    }
    let megabytes_per_second =
        |times: Vec<Duration>| body.len() as f64 / median(times).as_secs_f64() / 1e6;
    Ok(Comparison { floor: megabytes_per_second(theirs), ours: megabytes_per_second(ours) })
}

/// Returns the hard case, in which every line is dense with numbers and any could be someone's.
fn reading_logs() -> String {
    let line = |n: usize| {
        let minute = n / 60 % 60;
        let second = n % 60;
        let took = n * 37 % 900;
        format!(
            "2026-03-14T09:{minute:02}:{second:02}.{took:03}Z INFO worker={} job={} finished in {took}ms\n",
            n % 8,
            40_000 + n
        )
    };
    let page = |id: usize| {
        tool_turn(
            id,
            "tail -n 100 worker.log",
            &(id * 100..id * 100 + 100).map(line).collect::<String>(),
        )
    };
    coding_agent("Why is the queue slow?", (0..BODY_BYTES / 7_000).map(page))
}

/// Returns the median time of 200 runs.
fn time<T>(mut work: impl FnMut() -> T) -> Duration {
    let once = |_| {
        let start = Instant::now();
        black_box(work());
        start.elapsed()
    };
    median((0..200).map(once).collect())
}
