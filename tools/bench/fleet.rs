//! A running Talon with the fleet's agents, and the check that its log holds every call.

use std::net::SocketAddr;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use reqwest::Response;
use serde::Deserialize;
use talon_standins::nuisance::address_of;
use talon_standins::{Server, Site, compile_preload, http};

use crate::contest::{Contender, Generator};
use crate::middleware_load::{Hooks, MiddlewareLoad};
use crate::provider::TOKENS_PER_REPLY;
use crate::proxy_load::{Endpoint, PROXIED_PATH};
use crate::setup::{MODEL_LIST, empty_site};
use crate::traffic::{AGENTS, agent_name, key_of};

/// The way by which the agents' calls reach Talon.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Route {
    Proxy { provider: SocketAddr },
    Middleware(Hooks),
}

/// The server comes before the site, so that it ends before its directory is removed.
pub(crate) struct Fleet {
    pub(crate) server: Server,
    pub(crate) site: Site,
    pub(crate) admin_key: String,
    route: Route,
}

/// What the log says of one session, or of all together.
#[derive(Default, Deserialize)]
struct Totals {
    requests: usize,
    denials: usize,
    total_tokens: usize,
}

impl Fleet {
    pub(crate) fn start(route: Route) -> Result<Self> {
        Self::start_with(route, None)
    }

    /// `preload` is the source of a library to preload into the server.
    pub(crate) fn start_with(route: Route, preload: Option<&str>) -> Result<Self> {
        let site = configured_site(route)?;
        let mut serve = site.command("serve --port 0");
        if let Some(source) = preload {
            serve.env("LD_PRELOAD", compile_preload(&site, source)?);
        }
        let server = site.serve_with(&mut serve)?;
        if let Route::Proxy { .. } = route {
            for name in (0..AGENTS).map(agent_name) {
                site.run(&format!("secrets set {name}-talon-key {}", key_of(&name)))?;
            }
        }
        let admin_key = site.read("data/keys/admin.key")?.trim().to_owned();
        Ok(Self { server, site, admin_key, route })
    }

    pub(crate) fn proxy_endpoint(&self) -> Result<Endpoint> {
        Ok(Endpoint { address: address_of(&self.server.rest)?, path: PROXIED_PATH })
    }

    pub(crate) fn middleware_load(&self, hooks: Hooks) -> Result<MiddlewareLoad> {
        MiddlewareLoad::of_fleet(&self.site, &self.server.middleware, hooks)
    }

    pub(crate) fn contender<G: Generator>(&self, name: &'static str, generator: G) -> Contender<G> {
        Contender::new(name, Some(self.server.pid()), generator)
    }

    /// Reads from the REST API as the admin. It fails on any error status.
    pub(crate) async fn get(&self, path: &str) -> Result<Response> {
        let request = http().get(format!("{}{path}", self.server.rest));
        Ok(request.bearer_auth(&self.admin_key).send().await?.error_for_status()?)
    }

    /// Checks that the log holds exactly this many calls, as [`Fleet::check_log_within`] does.
    pub(crate) async fn check_log(&self, answered: usize) -> Result<()> {
        self.check_log_within(answered..=answered).await
    }

    /// Fails unless the log verifies, and holds such a number of calls and no denial. Where Talon
    /// sees replies, those calls must also be settled with the provider's own count of tokens.
    pub(crate) async fn check_log_within(&self, calls: RangeInclusive<usize>) -> Result<()> {
        let Totals { requests, denials, total_tokens } = self.sum_of_sessions().await?;
        ensure!(denials == 0, "{denials} calls were denied");
        ensure!(calls.contains(&requests), "{requests} calls were recorded, and not {calls:?}");
        if !matches!(self.route, Route::Middleware(hooks) if hooks.reply().is_none()) {
            let settled = total_tokens / TOKENS_PER_REPLY;
            ensure!(calls.contains(&settled), "{settled} calls were settled, and not {calls:?}");
        }
        self.site.run("log verify")?;
        Ok(())
    }

    async fn sum_of_sessions(&self) -> Result<Totals> {
        let mut sum = Totals::default();
        let mut next_page = Some("/v1/sessions?limit=1000".to_owned());
        while let Some(path) = next_page {
            let page = self.get(&path).await?;
            next_page = link_to_next(&page)?;
            for session in page.json::<Vec<Totals>>().await? {
                sum.requests += session.requests;
                sum.denials += session.denials;
                sum.total_tokens += session.total_tokens;
            }
        }
        Ok(sum)
    }

    pub(crate) async fn stop(self) -> Result<()> {
        self.server.stop().await
    }
}

fn configured_site(route: Route) -> Result<Site> {
    let mut site = empty_site()?;
    for index in 0..AGENTS {
        site.agent(&agent_name(index), MODEL_LIST)?;
    }
    match route {
        Route::Proxy { provider } => site.proxy_to("openai", provider, "")?,
        Route::Middleware(hooks) => {
            if hooks.is_v2() {
                site.use_hooks_v2()?;
            }
            if hooks.reply().is_some() {
                site.govern_responses("")?;
            }
        }
    }
    Ok(site)
}

fn link_to_next(page: &Response) -> Result<Option<String>> {
    let Some(link) = page.headers().get("link") else { return Ok(None) };
    let (path, _) = link.to_str()?.split_once('>').context("the `Link` header has no path")?;
    Ok(Some(path.trim_start_matches('<').to_owned()))
}
