//! The proxy's streams under `redact`, in events a second beside vllm-router.

use anyhow::Result;

use crate::contest::{Contender, IN_FLIGHT, take_turns};
use crate::fleet::{Fleet, Route};
use crate::measure::{Comparison, compare};
use crate::provider::{self, EVENTS_PER_STREAM, Streams};
use crate::proxy_load::ProxyLoad;
use crate::vllm_router;

pub(crate) async fn run() -> Result<()> {
    compare_events("streams, written event by event", Streams::EventByEvent).await?;
    compare_events("streams, written all at once", Streams::AllAtOnce).await
}

async fn compare_events(what: &str, streams: Streams) -> Result<()> {
    let (_provider, provider) = provider::start(streams)?;
    let (router, router_endpoint) = vllm_router::start(provider).await?;
    let fleet = Fleet::start(Route::Proxy { provider })?;

    let mut talon = fleet.contender("Talon", ProxyLoad::streaming(fleet.proxy_endpoint()?));
    let router_load = ProxyLoad::streaming(router_endpoint);
    let mut floor = Contender::new(vllm_router::NAME, Some(router.pid()), router_load);
    take_turns(&mut [&mut floor, &mut talon], IN_FLIGHT).await?;
    let events = Comparison {
        floor: floor.calls_per_second() * EVENTS_PER_STREAM as f64,
        ours: talon.calls_per_second() * EVENTS_PER_STREAM as f64,
    };
    compare(&format!("{what} / {}", vllm_router::NAME), events, "events a second");
    talon.report_cpu();
    floor.report_cpu();

    fleet.check_log(talon.answered).await?;
    fleet.stop().await
}
