//! The installation and the request that most parts of the benchmark share.

use anyhow::Result;
use talon_standins::samples::chat_of_size;
use talon_standins::{Request, Site};

/// Makes an installation with the agent `bench`, which is under `redact` and a model list.
pub(crate) fn site() -> Result<Site> {
    // It goes beside the build, since the system's temporary directory may be in memory.
    let site =
        Site::empty(env!("CARGO_BIN_EXE_talon").as_ref(), env!("CARGO_TARGET_TMPDIR").as_ref())?;
    let site =
        site.configured("{defaults: {pii_action: redact, daily_cost: 1e6, monthly_cost: 1e6}}")?;
    site.agent("bench", "policies: {models: {allowed: [gpt-4o-mini]}}")?;
    Ok(site)
}

/// Returns a request of 2 KiB from the agent `bench`, in the session `bench-1`.
pub(crate) fn usual_request() -> Request {
    Request::chat("bench", chat_of_size(2048)).header("x-talon-session-id", "bench-1")
}
