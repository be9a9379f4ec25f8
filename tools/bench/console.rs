//! Each page of the console, with a million events against a thousand.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use reqwest::RequestBuilder;
use reqwest::header::HeaderValue;
use talon_runtime::http_client;
use talon_standins::Server;

use crate::fill::Filled;
use crate::measure::{compare, in_turns, median, micros};

const PAGES: [&str; 7] = [
    "",
    "/agents/bench",
    "/sessions",
    "/sessions?q=job-7",
    "/sessions/job-7?event=90",
    "/reviews",
    "/evidence",
];

/// Sends 60 requests, one at a time, and returns the median time in µs. `request` is given the
/// number of each.
pub(crate) async fn time_to_get(request: impl Fn(usize) -> RequestBuilder) -> Result<f64> {
    let mut times = Vec::new();
    for number in 0..60 {
        let start = Instant::now();
        let response = request(number).send().await?;
        ensure!(response.status() == 200, "{} answered {}", response.url(), response.status());
        response.bytes().await?;
        times.push(start.elapsed());
    }
    Ok(micros(median(times)))
}

/// A running server, with the cookie of its admin's console session.
struct SignedIn {
    server: Server,
    cookie: HeaderValue,
}

async fn serve_and_sign_in(http: &reqwest::Client, filled: &Filled) -> Result<SignedIn> {
    let server = filled.site.serve()?;
    let key = filled.site.read("data/keys/admin.key")?;
    let url = format!("{}/console/sign-in", server.rest);
    let response = http.post(url).body(format!("key={key}")).send().await?;
    let cookie = response.headers().get("set-cookie").context("no cookie")?.clone();
    Ok(SignedIn { server, cookie })
}

pub(crate) async fn run(short: &Filled, long: &Filled) -> Result<()> {
    let http = http_client("http://", None)?.build()?;
    let short = serve_and_sign_in(&http, short).await?;
    let long = serve_and_sign_in(&http, long).await?;
    for page in PAGES {
        let time_page = async |console: &SignedIn| {
            let url = format!("{}/console{page}", console.server.rest);
            time_to_get(|_| http.get(&url).header("cookie", console.cookie.clone())).await
        };
        let times = in_turns(&short, &long, time_page).await?;
        compare(&format!("/console{page}: a million / a thousand"), times, "µs");
    }
    short.server.stop().await?;
    long.server.stop().await
}
