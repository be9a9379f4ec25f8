//! Validates the destination of an action that the file defines by itself.

use talon_domain::action::{HttpTarget, Target};

use super::connection::{Address, auth, timeout};
use super::flaw::{Flaw, flaw};
use super::{SECOND, WAIT_EXPECTED, is_valid_wait};
use crate::files::actions::{DestinationBlock, DestinationType};

/// Where an action goes, with the query of its URL kept apart.
pub(super) struct Destination {
    pub(super) target: Target,
    pub(super) query: Option<String>,
}

impl Destination {
    pub(super) fn read(block: DestinationBlock) -> Result<Self, Flaw> {
        match block.r#type {
            DestinationType::External => Self::external(block),
            DestinationType::Http => Self::http(block),
        }
    }

    fn external(block: DestinationBlock) -> Result<Self, Flaw> {
        let has_http_keys = block.url.is_some()
            || block.allow_http
            || block.method.is_some()
            || block.auth.is_some()
            || block.timeout.is_some()
            || block.success.status_codes.is_some();
        if has_http_keys {
            return flaw("destination", "an external one takes only report_within");
        }
        let report_within = block.report_within.map_or(900 * SECOND, |span| span.0);
        if !is_valid_wait(report_within) {
            return flaw("destination.report_within", WAIT_EXPECTED);
        }
        Ok(Self { target: Target::External { report_within }, query: None })
    }

    fn http(block: DestinationBlock) -> Result<Self, Flaw> {
        if block.report_within.is_some() {
            return flaw("destination.report_within", "it belongs to `type: external`");
        }
        let Address { url, query, query_digest } =
            Address::read(block.url, block.allow_http, "destination.url")?;
        let method = block.method.unwrap_or("POST".into()).to_uppercase();
        if !["POST", "PUT", "PATCH", "DELETE"].contains(&&*method) {
            return flaw("destination.method", "expected POST, PUT, PATCH or DELETE");
        }
        let success = success_statuses(block.success.status_codes)?;
        let span = block.timeout.map_or(30 * SECOND, |span| span.0);
        let timeout = timeout(span, "destination.timeout")?;
        let auth = auth(block.auth, "destination.auth")?;
        let target = HttpTarget { method, url, query_digest, success, auth, timeout };
        Ok(Self { target: Target::Http(target), query })
    }
}

fn success_statuses(written: Option<Vec<u32>>) -> Result<Vec<u16>, Flaw> {
    let Some(mut codes) = written else { return Ok(Vec::new()) };
    if codes.is_empty() || codes.iter().any(|code| !(200..300).contains(code)) {
        return flaw("destination.success.status_codes", "expected one or more 2xx statuses");
    }
    codes.sort_unstable();
    Ok(codes.into_iter().map(|code| code as u16).collect())
}
