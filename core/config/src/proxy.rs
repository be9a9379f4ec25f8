//! Validates what only the proxy reads: its prefix, timeouts, retries and fallbacks.

use std::collections::BTreeMap;
use std::time::Duration;

use talon_cloud::CredentialSource;
use talon_domain::ids::ProviderName;
use talon_domain::policy::{Provider, Retry};

use crate::files::config::TimeoutsBlock;
use crate::files::shared::{RetryBlock, Span, if_set};
use crate::yaml::Document;
use crate::{FixedHeaders, Problem, Proxy};

const RETRIES_MAX: u8 = 5;
const BACKOFF_MAX: Duration = Duration::from_secs(30);
const FALLBACKS_MAX: usize = 8;
const TIMEOUT_MAX: Duration = Duration::from_secs(86_400);
/// OpenAI's and Anthropic's SDKs wait this long for a reply, and for each piece of a stream. If Talon
/// gave up sooner, they would send the call again, and each try would be paid for.
const SDK_TIMEOUT: Duration = Duration::from_secs(600);

/// A time of 0 counts as not set.
fn span(written: Option<Span>) -> Option<Duration> {
    written.and_then(|written| if_set(written.0.min(TIMEOUT_MAX)))
}

pub(crate) fn settings(
    prefix: Option<String>,
    timeouts: TimeoutsBlock,
    headers: BTreeMap<ProviderName, FixedHeaders>,
    credentials: BTreeMap<ProviderName, CredentialSource>,
    document: &Document,
) -> Result<Proxy, Problem> {
    let prefix = prefix.as_deref().unwrap_or("/v1/proxy").trim_end_matches('/');
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/_-.".contains(&byte);
    if !prefix.starts_with('/') || !prefix.bytes().all(is_plain) || prefix == "/v1" {
        return Err(document.problem("gateway.listen_prefix", "expected a path such as /v1/proxy"));
    }
    let whole_reply = span(timeouts.request_timeout).unwrap_or(SDK_TIMEOUT);
    let idle = match timeouts.stream_idle_timeout {
        None => SDK_TIMEOUT,
        // Here 0 means no limit.
        written => span(written).unwrap_or(TIMEOUT_MAX),
    };
    Ok(Proxy {
        prefix: prefix.into(),
        connect: span(timeouts.connect_timeout).unwrap_or(Duration::from_secs(10)),
        head: span(timeouts.response_header_timeout).unwrap_or(whole_reply),
        whole_reply,
        idle,
        headers,
        credentials,
    })
}

/// Validates the block at `key`, if the file has one.
pub(crate) fn retry(
    block: Option<RetryBlock>,
    document: &Document,
    key: &str,
) -> Result<Option<Retry>, Problem> {
    let Some(block) = block else { return Ok(None) };
    let problem = |name, message| Err(document.problem(&format!("{key}.{name}"), message));
    let initial_backoff = span(block.initial_backoff).unwrap_or(Duration::from_millis(250));
    let max_backoff = span(block.max_backoff).unwrap_or(Duration::from_secs(2));
    if block.max_attempts > RETRIES_MAX {
        return problem("max_attempts", "expected 0 to 5");
    }
    if max_backoff > BACKOFF_MAX {
        return problem("max_backoff", "expected at most 30s");
    }
    Ok(Some(Retry { retries: block.max_attempts, initial_backoff, max_backoff }))
}

pub(crate) fn check_fallbacks(
    providers: &BTreeMap<ProviderName, Provider>,
    document: &Document,
) -> Result<(), Problem> {
    for (name, provider) in providers {
        for (at, (target, _)) in provider.fallbacks.iter().enumerate() {
            let is_repeated = provider.fallbacks[..at].iter().any(|(other, _)| other == target);
            let fault = match providers.get(target) {
                _ if at >= FALLBACKS_MAX => "is past the 8 that a provider may have",
                _ if is_repeated || target == name => "is tried already",
                None => "is not an enabled provider",
                Some(fallback) if fallback.family != provider.family => "has another api_family",
                Some(_) => continue,
            };
            let key = format!("gateway.providers.{name}.fallback.{at}");
            return Err(document.problem(&key, format!("{target} {fault}")));
        }
    }
    Ok(())
}
