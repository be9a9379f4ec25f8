//! Puts Talon and its floors under the same load in turns, and reports their throughput.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cpu::{CpuUse, Reading};
use crate::measure::{Comparison, ROUND, ROUNDS, compare, median};

/// The number of calls in flight, unless a part says otherwise.
pub(crate) const IN_FLIGHT: usize = 64;

/// A source of load on one server.
pub(crate) trait Generator {
    /// Keeps `in_flight` calls going for about the duration. It fails if a call does, so that a
    /// quick refusal cannot pass for speed.
    async fn generate(&mut self, in_flight: usize, duration: Duration) -> Result<Throughput>;

    /// Returns how many calls it may have sent without waiting for their answers.
    fn abandoned_calls(&self) -> usize {
        0
    }
}

/// What one round of load achieved.
pub(crate) struct Throughput {
    pub(crate) calls: usize,
    pub(crate) elapsed: Duration,
}

impl Throughput {
    pub(crate) fn per_second(&self) -> f64 {
        self.calls as f64 / self.elapsed.as_secs_f64()
    }
}

/// A server, the load on it, and what has been measured of it.
pub(crate) struct Contender<G> {
    pub(crate) generator: G,
    /// The calls that it has answered, whether or not they were measured.
    pub(crate) answered: usize,
    name: &'static str,
    pid: Option<u32>,
    rates: Vec<f64>,
    cpu: CpuUse,
}

impl<G: Generator> Contender<G> {
    /// `pid` is the process whose CPU time is reported. A server of several processes has none.
    pub(crate) fn new(name: &'static str, pid: Option<u32>, generator: G) -> Self {
        Self { generator, answered: 0, name, pid, rates: Vec::new(), cpu: CpuUse::default() }
    }

    /// Runs a round that counts only towards [`Contender::answered`].
    pub(crate) async fn run(&mut self, in_flight: usize, duration: Duration) -> Result<Throughput> {
        let round = self.generator.generate(in_flight, duration).await?;
        ensure!(round.calls > 0, "{} answered no call", self.name);
        self.answered += round.calls;
        Ok(round)
    }

    async fn measure_round(&mut self, in_flight: usize) -> Result<()> {
        let before = self.pid.map(Reading::of).transpose()?;
        let round = self.run(in_flight, ROUND).await?;
        let after = self.pid.map(Reading::of).transpose()?;
        if let (Some(before), Some(after)) = (before, after) {
            self.cpu.add_round(&before, after, round.calls);
        }
        self.rates.push(round.per_second());
        Ok(())
    }

    /// Returns the median of its measured rounds.
    pub(crate) fn calls_per_second(&self) -> f64 {
        median(self.rates.clone())
    }

    pub(crate) fn report_cpu(&self) {
        if self.pid.is_some() {
            println!("  {}: {}", self.name, self.cpu.describe());
        }
    }
}

/// Warms the contenders up, and then measures them in turns.
pub(crate) async fn take_turns<G: Generator>(
    contenders: &mut [&mut Contender<G>],
    in_flight: usize,
) -> Result<()> {
    for contender in &mut *contenders {
        contender.run(in_flight, ROUND / 2).await?;
    }
    for _ in 0..ROUNDS {
        for contender in &mut *contenders {
            contender.measure_round(in_flight).await?;
        }
    }
    Ok(())
}

/// Measures Talon and its floors in turns. It prints a line for each floor, and then the CPU times.
pub(crate) async fn compare_throughput<G: Generator>(
    what: &str,
    in_flight: usize,
    talon: &mut Contender<G>,
    floors: &mut [Contender<G>],
) -> Result<()> {
    let mut contenders: Vec<_> = floors.iter_mut().collect();
    contenders.push(talon);
    take_turns(&mut contenders, in_flight).await?;
    for floor in &*floors {
        let rates = Comparison { floor: floor.calls_per_second(), ours: talon.calls_per_second() };
        compare(&format!("{what} / {}", floor.name), rates, "a second");
    }
    talon.report_cpu();
    for floor in floors {
        floor.report_cpu();
    }
    Ok(())
}
