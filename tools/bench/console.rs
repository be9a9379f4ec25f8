//! Each page of the console, with a million events against a thousand.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use reqwest::RequestBuilder;
use talon_runtime::http_client;
use talon_standins::Server;

use crate::fill::Filled;
use crate::{compare, in_turns, median, micros};

const PAGES: [&str; 7] = [
    "",
    "/agents/bench",
    "/sessions",
    "/sessions?q=job-7",
    "/sessions/job-7?event=90",
    "/reviews",
    "/evidence",
];

/// The median, in µs.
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

pub(crate) async fn run(short: &Filled, long: &Filled) -> Result<()> {
    let http = http_client("http://", None)?.build()?;
    let signed_in = async |Filled { site, .. }: &Filled| {
        let (server, key) = (site.serve()?, site.read("data/keys/admin.key")?);
        let response = http
            .post(format!("{}/console/sign-in", server.rest))
            .body(format!("key={key}"))
            .send()
            .await?;
        let cookie = response.headers().get("set-cookie").context("no cookie")?.clone();
        anyhow::Ok((server, cookie))
    };
    let both = [signed_in(short).await?, signed_in(long).await?];
    for page in PAGES {
        let get = |(server, cookie): &(Server, _)| {
            http.get(format!("{}/console{page}", server.rest))
                .header("cookie", reqwest::header::HeaderValue::clone(cookie))
        };
        let times = in_turns(both.each_ref(), async |it| time_to_get(|_| get(it)).await).await?;
        compare(&format!("/console{page}: a million / a thousand"), times, "µs");
    }
    for (server, _) in both {
        server.stop().await?;
    }
    Ok(())
}
