//! A server while a console is open and the event feed is followed, against the same server alone.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::browser::Browser;
use crate::contest::{Generator, IN_FLIGHT, Throughput, compare_throughput};
use crate::fleet::{Fleet, Route};
use crate::follower::Follower;
use crate::measure::median;
use crate::middleware_load::Hooks;
use crate::provider::{self, Streams};
use crate::proxy_load::ProxyLoad;

pub(crate) async fn run() -> Result<()> {
    let (_provider, provider) = provider::start(Streams::Endless)?;
    let fleet = Fleet::start(Route::Proxy { provider })?;
    let load = ProxyLoad::new(fleet.proxy_endpoint()?);
    compare_with_alone("proxy with readers", fleet, load).await?;

    let fleet = Fleet::start(Route::Middleware(Hooks::Request))?;
    let load = fleet.middleware_load(Hooks::Request)?;
    compare_with_alone("middleware with readers", fleet, load).await
}

async fn compare_with_alone(what: &str, fleet: Fleet, load: impl Generator + Clone) -> Result<()> {
    let alone = Watched { load: load.clone(), readers_of: None, rounds: Vec::new() };
    let watched = Watched { load, readers_of: Some(&fleet), rounds: Vec::new() };
    let mut alone = [fleet.contender("itself alone", alone)];
    let mut watched = fleet.contender("Talon with readers", watched);
    compare_throughput(what, IN_FLIGHT, &mut watched, &mut alone).await?;
    report_reading(&watched.generator.rounds);

    fleet.check_log(watched.answered + alone[0].answered).await?;
    fleet.stop().await
}

/// A load, and the readers that are there during each of its rounds.
struct Watched<'a, G> {
    load: G,
    /// The server that they read. With `None`, there are no readers.
    readers_of: Option<&'a Fleet>,
    rounds: Vec<ReadInRound>,
}

/// What the readers got during one round.
struct ReadInRound {
    events_per_second: f64,
    /// The log's records that came after the follower's last event, when the load ended.
    records_behind: u64,
    records_written: u64,
    pages: usize,
}

impl<G: Generator> Generator for Watched<'_, G> {
    async fn generate(&mut self, in_flight: usize, duration: Duration) -> Result<Throughput> {
        let Some(fleet) = self.readers_of else {
            return self.load.generate(in_flight, duration).await;
        };
        let first_seq = last_seq(fleet).await?;
        let browser = Browser::sign_in(&fleet.site, &fleet.server).await?;
        let mut pages = 0;
        let mut follower = Follower::connect(fleet).await?;
        let round = tokio::select! {
            round = self.load.generate(in_flight, duration) => round?,
            Err(error) = browser.watch_first_page(&mut pages) => return Err(error.context("the console failed")),
            Err(error) = follower.follow() => return Err(error.context("the event feed failed")),
        };
        ensure!(follower.events > 0, "the follower of the event feed got nothing");
        ensure!(pages > 0, "the console never got its page");

        let last_seq = last_seq(fleet).await?;
        self.rounds.push(ReadInRound {
            events_per_second: follower.events as f64 / round.elapsed.as_secs_f64(),
            records_behind: last_seq - follower.last_id,
            records_written: last_seq - first_seq,
            pages,
        });
        Ok(round)
    }
}

/// Returns the number of the log's last record.
async fn last_seq(fleet: &Fleet) -> Result<u64> {
    let records: Value = fleet.get("/v1/log/records?limit=1").await?.json().await?;
    records[0]["seq"].as_u64().context("the log shows no last record")
}

fn report_reading(rounds: &[ReadInRound]) {
    // The first round is the warm-up.
    let rounds = &rounds[1..];
    let rate = median(rounds.iter().map(|round| round.events_per_second).collect());
    let behind = median(rounds.iter().map(|round| round.records_behind).collect());
    let written = median(rounds.iter().map(|round| round.records_written).collect());
    let pages = median(rounds.iter().map(|round| round.pages).collect());
    println!(
        "  follower: {rate:.0} events a second, and {behind} records behind after a round that wrote {written}"
    );
    println!("  console: {pages} fetches of its page in a round");
}
