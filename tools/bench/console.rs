//! Each page of the console, with a million events against a thousand.

use std::time::Instant;

use anyhow::Result;
use reqwest::RequestBuilder;

use crate::browser::{Browser, fetch};
use crate::fill::Filled;
use crate::measure::{compare, in_turns, median, micros};

const PAGES: [&str; 11] = [
    "",
    "/agents/bench",
    "/sessions",
    "/sessions?q=job-7",
    "/sessions/job-7?event=90",
    "/reviews",
    "/evidence",
    "/evidence?violations_only=true&agent_id=bench",
    "/costs",
    "/search?q=7",
    "/search?q=nothing",
];

/// Sends 60 requests, one at a time, and returns the median time in µs. `request` is given the
/// number of each.
pub(crate) async fn time_to_get(request: impl Fn(usize) -> RequestBuilder) -> Result<f64> {
    let mut times = Vec::new();
    for number in 0..60 {
        let start = Instant::now();
        fetch(request(number)).await?.bytes().await?;
        times.push(start.elapsed());
    }
    Ok(micros(median(times)))
}

pub(crate) async fn run(short: &Filled, long: &Filled) -> Result<()> {
    let short_server = short.site.serve()?;
    let long_server = long.site.serve()?;
    let short = Browser::sign_in(&short.site, &short_server).await?;
    let long = Browser::sign_in(&long.site, &long_server).await?;
    for page in PAGES {
        let time_page = async |browser: &Browser| time_to_get(|_| browser.get(page)).await;
        let times = in_turns(&short, &long, time_page).await?;
        compare(&format!("/console{page}: a million / a thousand"), times, "µs");
    }
    short_server.stop().await?;
    long_server.stop().await
}
