//! The proxy beside two plain pass-throughs, vllm-router and nginx.

use anyhow::Result;

use crate::contest::{Contender, Generator, IN_FLIGHT, compare_throughput};
use crate::fleet::{Fleet, Route};
use crate::provider::{self, Streams};
use crate::proxy_load::{Endpoint, ProxyLoad};
use crate::{nginx, vllm_router};

pub(crate) async fn run() -> Result<()> {
    compare_with_floors("proxy, 64 connections", |endpoint| Ok(ProxyLoad::new(endpoint))).await
}

/// Measures the three proxies in turns, each under the load that `generator_for` makes for it.
pub(crate) async fn compare_with_floors<G: Generator>(
    what: &str,
    generator_for: impl Fn(Endpoint) -> Result<G>,
) -> Result<()> {
    let (_provider, provider) = provider::start(Streams::Endless)?;
    let (router, router_endpoint) = vllm_router::start(provider).await?;
    let fleet = Fleet::start(Route::Proxy { provider })?;
    let (nginx, nginx_endpoint) = nginx::pass_through(&fleet.site, provider).await?;

    let mut talon = fleet.contender("Talon", generator_for(fleet.proxy_endpoint()?)?);
    let mut floors = [
        Contender::new(vllm_router::NAME, Some(router.pid()), generator_for(router_endpoint)?),
        Contender::new("nginx", None, generator_for(nginx_endpoint)?),
    ];
    compare_throughput(what, IN_FLIGHT, &mut talon, &mut floors).await?;
    // nginx keeps its files in the fleet's directory, so it must end first.
    drop(nginx);

    let sent = talon.answered + talon.generator.abandoned_calls();
    fleet.check_log_within(talon.answered..=sent).await?;
    fleet.stop().await
}
