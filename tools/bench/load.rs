//! The load generator.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use talon_proto::{Decision, HttpRequestEvaluation};
use talon_standins::{Request, Site, Supervisor};
use tokio::task::JoinSet;

use crate::{ROUND, median, micros};

/// What one supervisor runs at once, on its one connection.
const IN_FLIGHT_PER_CONNECTION: usize = 32;
const CONNECTIONS_MAX: usize = 20;

pub(crate) struct Load {
    supervisors: Vec<Supervisor>,
    evaluation: HttpRequestEvaluation,
    token: String,
}

pub(crate) struct Round {
    pub(crate) latencies: Vec<Duration>,
    pub(crate) elapsed: Duration,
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

    /// The median, in µs, with one call in flight.
    pub(crate) async fn latency(&self) -> Result<f64> {
        Ok(micros(median(self.run(1, ROUND / 2).await?.latencies)))
    }

    /// Fails unless every call is allowed, so that a quick denial cannot pass for speed.
    pub(crate) async fn run(&self, in_flight: usize, duration: Duration) -> Result<Round> {
        let (start, mut callers) = (Instant::now(), JoinSet::new());
        for caller in 0..in_flight {
            let supervisor = self.supervisors[caller / IN_FLIGHT_PER_CONNECTION].clone();
            let (evaluation, token) = (self.evaluation.clone(), self.token.clone());
            callers.spawn(async move {
                let mut latencies = Vec::new();
                while start.elapsed() < duration {
                    let (evaluation, sent) = (evaluation.clone(), Instant::now());
                    let result = supervisor
                        .evaluate(evaluation, Some(&token))
                        .await
                        .map_err(|it| anyhow!(it))?;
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
