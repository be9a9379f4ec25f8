//! The installations that the parts of the benchmark start from.

use std::path::PathBuf;

use anyhow::{Context, Result};
use talon_standins::samples::chat_of_size;
use talon_standins::{Request, Server, Site};

use crate::middleware_load::MiddlewareLoad;
use crate::traffic::{BODY_BYTES, SESSION_HEADER};

/// The policy in the file of every agent that is measured.
pub(crate) const MODEL_LIST: &str = "policies: {models: {allowed: [gpt-4o-mini]}}";

/// Returns the `talon` that is measured: the one in `TALON_BENCH_BINARY`, or else this build's.
pub(crate) fn program() -> Result<PathBuf> {
    let Some(path) = std::env::var_os("TALON_BENCH_BINARY") else {
        return Ok(env!("CARGO_BIN_EXE_talon").into());
    };
    // Commands run in a site's directory, where a relative path would lead nowhere.
    std::fs::canonicalize(&path)
        .with_context(|| format!("TALON_BENCH_BINARY: cannot find {}", path.display()))
}

/// Makes an installation under `redact`, with no agent yet.
pub(crate) fn empty_site() -> Result<Site> {
    // It goes beside the build, since the system's temporary directory may be in memory.
    let site = Site::empty(&program()?, env!("CARGO_TARGET_TMPDIR").as_ref())?;
    site.configured("{defaults: {pii_action: redact, daily_cost: 1e6, monthly_cost: 1e6}}")
}

/// Makes an installation with the agent `bench`, which is under `redact` and a model list.
pub(crate) fn site() -> Result<Site> {
    let site = empty_site()?;
    site.agent("bench", MODEL_LIST)?;
    Ok(site)
}

/// Returns a request of 2 KiB with nothing to redact, from the agent `bench` in the session `bench-1`.
pub(crate) fn usual_request() -> Request {
    Request::chat("bench", chat_of_size(BODY_BYTES)).header(SESSION_HEADER, "bench-1")
}

/// A site with its running server, and the usual request ready to be sent to it.
/// The server comes before the site, so that it ends before its directory is removed.
pub(crate) struct ServedSite {
    pub(crate) load: MiddlewareLoad,
    _server: Server,
    pub(crate) site: Site,
}

impl ServedSite {
    pub(crate) fn start(site: Site) -> Result<Self> {
        let server = site.serve()?;
        let load = MiddlewareLoad::repeating(&site, &server.middleware, &usual_request())?;
        Ok(Self { load, _server: server, site })
    }
}
