//! A quiet agent beside callers that misbehave in every way at once.

mod noise;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use talon_standins::samples::chat_of_size;
use talon_standins::{Provider, Request, Server, Site, Supervisor};

use self::noise::Noise;
use crate::child::peak_megabytes;
use crate::measure::{median, percentile, report};
use crate::provider::{self, Streams};
use crate::proxy_load::PROXIED_PATH;
use crate::setup::site;
use crate::traffic::key_of;

const NOISY_FOR: Duration = Duration::from_secs(90);
const AMONG_BODIES_FOR: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(50);
const PEAK_MEGABYTES: f64 = 1000.0;

/// An action that takes any text, and that Talon does not send anywhere.
const CATALOG: &str = "actions:
  definitions:
    note:
      input_schema: {type: object, additionalProperties: false, properties: {text: {type: string}}}
      review: {fields: [text]}
      destination: {type: external}";

pub(crate) async fn run() -> Result<()> {
    let site = site()?;
    let (_provider, provider) = provider::start(Streams::Endless)?;
    let verbose = Provider::start().await?;
    site.proxy_to("openai", provider, "")?;
    site.proxy_to("verbose", verbose.address, "")?;
    for agent in ["quiet", "noisy", "disabled"] {
        site.agent(agent, CATALOG)?;
        site.run(&format!("secrets set {agent}-talon-key {}", key_of(agent)))?;
    }
    site.run("agents disable disabled")?;
    let server = site.serve()?;
    let quiet = Quiet::new(&site, &server)?;
    let alone = quiet.call_for(Duration::from_secs(3)).await?;

    // The noise has a runtime of its own, so that making it does not hold up the quiet agent's client.
    let noise = Noise::new(&site, &server, verbose)?;
    noise.make_history().await?;
    let bodies = noise.large_bodies()?;
    let among_bodies = quiet.call_for(AMONG_BODIES_FOR).await;
    bodies.shutdown_background();
    among_bodies?.report("beside 200 bodies of 2 MB", &alone);

    let everything = noise.everything()?;
    let among_all = quiet.call_for(NOISY_FOR).await;
    let backup = site.run("backup --output backup");
    let peak = peak_megabytes(server.pid());
    everything.shutdown_background();
    // Errors wait until here, because dropping a runtime inside an async function would panic.
    let among_all = among_all?;
    let peak = peak?;
    backup?;
    among_all.report("beside every nuisance", &alone);
    report(
        "beside every nuisance: memory / 1 GB",
        peak / PEAK_MEGABYTES,
        format!("{peak:.0} MB at most"),
    );
    noise.report();
    let files = site.files("data/sealed/operations").map_or(0, |files| files.len());
    ensure!(files == 0, "refused operations have left {files} sealed files");
    server.stop().await
}

/// The agent that behaves, and whose calls are measured.
struct Quiet {
    url: String,
    supervisor: Supervisor,
    token: String,
}

#[derive(Default)]
struct Calls {
    /// The latency of each call of 200 KB.
    milliseconds: Vec<f64>,
    made: usize,
    refusals: Vec<String>,
}

impl Quiet {
    fn new(site: &Site, server: &Server) -> Result<Self> {
        Ok(Self {
            url: format!("{}{PROXIED_PATH}", server.rest),
            supervisor: site.supervisor(&server.middleware)?,
            token: site.gateway.token("quiet"),
        })
    }

    /// Sends in turn 200 KB on a kept connection, 2 KiB on a new one, and a sandbox's evaluation.
    async fn call_for(&self, duration: Duration) -> Result<Calls> {
        let start = Instant::now();
        let kept = talon_standins::http();
        let mut calls = Calls::default();
        let of_sandbox =
            Request::messages("quiet", r#"{"model":"claude-haiku-4-5","max_tokens":9}"#);
        while start.elapsed() < duration {
            let sent = Instant::now();
            calls.note(self.proxied(&kept, 200_000).await);
            calls.milliseconds.push(sent.elapsed().as_secs_f64() * 1000.0);
            calls.note(self.proxied(&talon_standins::http(), 2048).await);
            let evaluated =
                self.supervisor.evaluate(of_sandbox.evaluation(), Some(&self.token)).await;
            let code = evaluated.map_or_else(String::from, |result| result.reason_code);
            calls.note(Some(code).filter(|code| !code.is_empty()));
            tokio::time::sleep(PAUSE).await;
        }
        Ok(calls)
    }

    /// Makes one call through the proxy, and returns what went wrong, if anything did.
    async fn proxied(&self, client: &reqwest::Client, bytes: usize) -> Option<String> {
        let request = client.post(&self.url).bearer_auth(key_of("quiet")).body(chat_of_size(bytes));
        let read = async { request.send().await?.error_for_status()?.bytes().await };
        read.await.err().map(|error| error.to_string())
    }
}

impl Calls {
    fn note(&mut self, refusal: Option<String>) {
        self.made += 1;
        self.refusals.extend(refusal);
    }

    fn report(&self, beside: &str, alone: &Self) {
        let first = self.refusals.first().map(|first| format!(", such as: {first}"));
        let of_all = format!("of {} calls{}", self.made, first.unwrap_or_default());
        report(&format!("{beside}: refusals"), self.refusals.len() as f64, of_all);
        let usual = median(self.milliseconds.clone());
        let floor = median(alone.milliseconds.clone());
        let p99 = percentile(self.milliseconds.clone(), 99);
        let figures = format!("{usual:.1} against {floor:.1} ms; p99 {p99:.0} ms");
        report(&format!("{beside}: 200 KB / alone"), usual / floor, figures);
    }
}
