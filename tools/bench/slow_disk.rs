//! A server with 3 ms added to each sync, against one without, with many calls in flight.

use anyhow::{Result, ensure};

use crate::contest::{Contender, Generator, compare_throughput};
use crate::fleet::{Fleet, Route};
use crate::measure::ROUND;
use crate::middleware_load::Hooks;
use crate::provider::{self, Streams};
use crate::proxy_load::ProxyLoad;

const LIBRARY: &str = include_str!("slow_sync.rs");
/// What the library adds to each sync.
const DELAY_MILLISECONDS: f64 = 3.0;
const IN_FLIGHT: usize = 512;

pub(crate) async fn run() -> Result<()> {
    let (_provider, provider) = provider::start(Streams::Endless)?;
    let proxy_load = |fleet: &Fleet| Ok(ProxyLoad::new(fleet.proxy_endpoint()?));
    compare_disks("proxy", Route::Proxy { provider }, proxy_load).await?;

    let middleware_load = |fleet: &Fleet| fleet.middleware_load(Hooks::Request);
    compare_disks("middleware", Route::Middleware(Hooks::Request), middleware_load).await
}

async fn compare_disks<G: Generator>(
    what: &str,
    route: Route,
    generator_for: impl Fn(&Fleet) -> Result<G>,
) -> Result<()> {
    let usual_fleet = Fleet::start(route)?;
    let slow_fleet = Fleet::start_with(route, Some(LIBRARY))?;
    let mut usual = [usual_fleet.contender("no delay", generator_for(&usual_fleet)?)];
    let mut slow = slow_fleet.contender("3 ms of delay", generator_for(&slow_fleet)?);

    let what = format!("{what}, 512 in flight, 3 ms more a sync");
    compare_throughput(&what, IN_FLIGHT, &mut slow, &mut usual).await?;
    let [mut usual] = usual;
    check_delay(&mut slow, &mut usual).await?;

    usual_fleet.check_log(usual.answered).await?;
    slow_fleet.check_log(slow.answered).await?;
    usual_fleet.stop().await?;
    slow_fleet.stop().await
}

/// Fails unless a lone call shows the delay. It would not if the library had not been loaded, if
/// Talon synced by some other call, or if it answered before its sync.
async fn check_delay<G: Generator>(
    slow: &mut Contender<G>,
    usual: &mut Contender<G>,
) -> Result<()> {
    let with = lone_call_milliseconds(slow).await?;
    let without = lone_call_milliseconds(usual).await?;
    println!("  a lone call: {with:.1} ms against {without:.1} ms");
    // A disk may take 3 ms by itself, so the difference must show too. Half of it allows for noise.
    let shows_delay = with >= DELAY_MILLISECONDS && with - without >= DELAY_MILLISECONDS / 2.0;
    ensure!(shows_delay, "the delay of each sync is not in effect");
    Ok(())
}

/// Returns the mean time of a call with one in flight, in the quickest of a few short rounds. Work
/// that the load has left behind can only make a round slower.
async fn lone_call_milliseconds(contender: &mut Contender<impl Generator>) -> Result<f64> {
    let mut quickest = f64::INFINITY;
    for _ in 0..4 {
        let round = contender.run(1, ROUND / 10).await?;
        quickest = quickest.min(1000.0 / round.per_second());
    }
    Ok(quickest)
}
