//! What a provider's or a receiver's reply says about trying again.

use std::time::Duration;

use hyper::header::HeaderMap;
use jiff::fmt::rfc2822::DateTimeParser;

/// A longer error is not searched for advice.
const ERROR_BYTES_MAX: usize = 16 * 1024;

/// A reply's advice. Without a reply, there is none.
#[derive(Clone, Copy, Default)]
pub(crate) struct RetryAdvice {
    /// This outranks what the status suggests.
    pub(crate) should_retry: Option<bool>,
    pub(crate) wait: Option<Duration>,
}

impl RetryAdvice {
    pub(crate) fn read(headers: &HeaderMap, body: &[u8], now: jiff::Timestamp) -> Self {
        let value = |name| Some(headers.get(name)?.to_str().ok()?.trim());
        let number = |name| value(name)?.parse::<f64>().ok();
        let in_millis = number("retry-after-ms").map(|millis| millis / 1000.0);
        let until_date = || {
            let date = DateTimeParser::new().parse_timestamp(value("retry-after")?).ok()?;
            Some(date.duration_since(now).as_secs_f64())
        };
        let seconds = in_millis.or_else(|| number("retry-after")).or_else(until_date);
        let seconds = seconds.or_else(|| delay_in_googles_error(body));
        Self {
            should_retry: value("x-should-retry").and_then(|word| word.parse().ok()),
            // A wait that is past, or that is no number, is none. One too long to hold is for ever.
            wait: seconds
                .filter(|seconds| *seconds >= 0.0)
                .map(|seconds| Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)),
        }
    }
}

/// Google sends no header, but a `RetryInfo` among the error's details, with a delay such as `6s`.
fn delay_in_googles_error(body: &[u8]) -> Option<f64> {
    if body.len() > ERROR_BYTES_MAX {
        return None;
    }
    let body: serde_json::Value = serde_json::from_slice(body).ok()?;
    let details = body["error"]["details"].as_array()?;
    let delay = details.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    delay.strip_suffix('s')?.parse().ok()
}
