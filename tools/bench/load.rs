//! Generates load on the middleware, as supervisors would.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use talon_proto::{Decision, HttpRequestEvaluation};
use talon_standins::{Request, Server, Site, Supervisor};
use tokio::task::JoinSet;

use crate::measure::{ROUND, median, micros};
use crate::setup::usual_request;

/// One supervisor runs this many calls at once, on its one connection.
const IN_FLIGHT_PER_CONNECTION: usize = 32;
const CONNECTIONS_MAX: usize = 20;

/// Supervisors that repeat one evaluation.
pub(crate) struct Load {
    supervisors: Vec<Supervisor>,
    evaluation: HttpRequestEvaluation,
    token: String,
}

/// The result of one [`Load::run`], with a latency for each call.
pub(crate) struct Round {
    pub(crate) latencies: Vec<Duration>,
    pub(crate) elapsed: Duration,
}

/// A site with its running server, and the usual request ready to be sent to it.
/// The server comes before the site, so that it ends before its directory is removed.
pub(crate) struct ServedSite {
    pub(crate) load: Load,
    _server: Server,
    pub(crate) site: Site,
}

impl ServedSite {
    pub(crate) fn start(site: Site) -> Result<Self> {
        let server = site.serve()?;
        let load = Load::new(&site, &server.middleware, &usual_request())?;
        Ok(Self { load, _server: server, site })
    }
}

impl Round {
    pub(crate) fn per_second(&self) -> f64 {
        self.latencies.len() as f64 / self.elapsed.as_secs_f64()
    }
}

impl Load {
    pub(crate) fn new(site: &Site, endpoint: &str, request: &Request) -> Result<Self> {
        let supervisors =
            (0..CONNECTIONS_MAX).map(|_| site.supervisor(endpoint)).collect::<Result<_>>()?;
        Ok(Self {
            supervisors,
            evaluation: request.evaluation(),
            token: site.gateway.token(&request.sandbox),
        })
    }

    /// Returns the median latency in µs, with one call in flight.
    pub(crate) async fn latency(&self) -> Result<f64> {
        Ok(micros(median(self.run(1, ROUND / 2).await?.latencies)))
    }

    /// Keeps `in_flight` calls going for the duration. It fails unless every call is allowed, so
    /// that a quick denial cannot pass for speed.
    pub(crate) async fn run(&self, in_flight: usize, duration: Duration) -> Result<Round> {
        let start = Instant::now();
        let mut callers = JoinSet::new();
        for caller in 0..in_flight {
            let supervisor = self.supervisors[caller / IN_FLIGHT_PER_CONNECTION].clone();
            let evaluation = self.evaluation.clone();
            let token = self.token.clone();
            callers.spawn(async move {
                let mut latencies = Vec::new();
                while start.elapsed() < duration {
                    let evaluation = evaluation.clone();
                    let sent = Instant::now();
                    let result = supervisor
                        .evaluate(evaluation, Some(&token))
                        .await
                        .map_err(|failure| anyhow!(failure))?;
                    latencies.push(sent.elapsed());
                    ensure!(result.decision() == Decision::Allow, "denied: {}", result.reason);
                }
                Ok(latencies)
            });
        }
        let latencies = callers.join_all().await.into_iter().collect::<Result<Vec<_>>>()?.concat();
        Ok(Round { latencies, elapsed: start.elapsed() })
    }
}
