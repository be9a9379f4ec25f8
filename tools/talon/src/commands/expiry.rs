//! The value of `--expires`.

use jiff::tz::TimeZone;
use talon_api::rest::Day;
use talon_domain::time::Timestamp;

/// Reads a length of time from now, a UTC day whose start is meant, or an exact moment.
pub(super) fn parse(text: &str) -> Result<Timestamp, &'static str> {
    const EXPECTED: &str =
        "expected a time from now such as 90d or 12h, or a UTC day as YYYY-MM-DD";
    let text = text.trim();
    if let Ok(moment) = text.parse::<jiff::Timestamp>() {
        return Ok(moment.into());
    }
    if let Ok(day) = text.parse::<Day>() {
        return Ok(day.start());
    }
    let span: jiff::Span = text.to_lowercase().parse().or(Err(EXPECTED))?;
    let then = jiff::Timestamp::now()
        .to_zoned_datetime(TimeZone::UTC)
        .checked_add(span)
        .or(Err(EXPECTED))?;
    Ok(then.timestamp().into())
}
