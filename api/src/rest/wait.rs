//! Long polls, in which a caller waits for an operation or a run to change.

use std::time::Duration;

use axum::http::HeaderMap;
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;
use talon_runtime::{AccessDenied, Acting, Lease, Principal, ReadPermit};
use tokio::time::{Instant, timeout_at};

use crate::app::App;
use crate::error::ApiError;
use crate::http::headers::presented_key;

const WAIT_MAX: Duration = Duration::from_secs(300);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct WaitParams {
    /// Such as `30s`, and 5m at most: how long to wait while an operation is awaiting approval or
    /// executing, or until a run has ended.
    wait: Option<String>,
    /// Waits instead until `version` is above this.
    pub(super) after_version: Option<u64>,
}

impl WaitParams {
    /// Starts the wait, or gives `None` if the caller does not want one. It is refused if the caller has
    /// too many waits already.
    pub(super) fn start(&self, app: &App, headers: &HeaderMap) -> Result<Option<Wait>, ApiError> {
        let Some(written) = &self.wait else { return Ok(None) };
        let span =
            parse_span(written).ok_or_else(|| ApiError::invalid("wait is a time such as 30s"))?;
        Ok(Some(Wait {
            deadline: Instant::now() + span.min(WAIT_MAX),
            app: app.clone(),
            key: presented_key(headers).map(String::from),
            _place: app.place_to_wait()?,
        }))
    }
}

/// A bare number is of seconds.
fn parse_span(written: &str) -> Option<Duration> {
    let span: SignedDuration = written.parse().or_else(|_| format!("{written}s").parse()).ok()?;
    Duration::try_from(span).ok()
}

/// A wait that counts against its caller's share until it is dropped.
pub(super) struct Wait {
    deadline: Instant,
    app: App,
    key: Option<String>,
    _place: Lease,
}

impl Wait {
    /// Waits for `change`, and says whether it came before the deadline and before the server stopped. It
    /// fails if the caller's key has ended meanwhile, which must not be told of the change.
    pub(super) async fn sees(
        &self,
        permit: &ReadPermit,
        change: impl Future<Output = ()>,
    ) -> Result<bool, ApiError> {
        let waited = self.app.shutdown.run_until_cancelled(timeout_at(self.deadline, change)).await;
        let has_changed = matches!(waited, Some(Ok(())));
        let caller = permit.caller();
        let is_a_sandbox =
            matches!(caller.principal(), Principal::Agent(Acting { sandbox: Some(_), .. }));
        if let Some(key) = self.key.as_ref().filter(|_| has_changed && !is_a_sandbox)
            && !self.app.talon.access().still_identifies(key, caller).await?
        {
            return Err(AccessDenied::KeyRequired.into());
        }
        Ok(has_changed)
    }
}
