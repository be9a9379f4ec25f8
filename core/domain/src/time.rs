//! Instants and the UTC windows that budgets use. Nothing here reads a clock.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::Offset;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

const DAY_MICROS: i64 = 86_400 * 1_000_000;

/// An instant between 1970 and the start of 9999. It is written as microseconds since 1970 in the
/// log, and in RFC 3339 everywhere else. Arithmetic stops at either end of that range.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(i64);

impl Timestamp {
    /// The start of the year 9999, which leaves room to find the end of any month.
    const MICROS_MAX: i64 = 253_370_764_800 * 1_000_000;

    /// The instant so many microseconds after the start of 1970, clamped to the range.
    pub fn from_micros(micros: i64) -> Self {
        Self(micros.clamp(0, Self::MICROS_MAX))
    }

    /// The microseconds since the start of 1970, which are never negative.
    pub fn micros(self) -> i64 {
        self.0
    }

    /// The instant so much later or, for a negative number, earlier.
    pub fn plus_micros(self, micros: i64) -> Self {
        Self::from_micros(self.0.saturating_add(micros))
    }

    /// How far apart the two instants are, whichever is the earlier.
    pub fn distance_to(self, other: Self) -> Duration {
        Duration::from_micros(self.0.abs_diff(other.0))
    }

    /// The first instant of this UTC day.
    pub fn day_start(self) -> Self {
        Self(self.0 - self.0 % DAY_MICROS)
    }

    /// The first instant of the next UTC day.
    pub fn next_day(self) -> Self {
        self.day_start().plus_micros(DAY_MICROS)
    }

    /// The first instant of this UTC month.
    pub fn month_start(self) -> Self {
        self.day_start().plus_micros(-i64::from(self.date().day() - 1) * DAY_MICROS)
    }

    /// The first instant of the next UTC month.
    pub fn next_month(self) -> Self {
        self.month_start().plus_micros(i64::from(self.date().days_in_month()) * DAY_MICROS)
    }

    /// The date in UTC.
    pub fn date(self) -> Date {
        Offset::UTC.to_datetime(self.into()).date()
    }
}

impl std::ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        self.plus_micros(span.as_micros().try_into().unwrap_or(i64::MAX))
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(instant: jiff::Timestamp) -> Self {
        Self::from_micros(instant.as_microsecond())
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(instant: Timestamp) -> Self {
        Self::from_microsecond(instant.0).expect("a Timestamp is clamped to jiff's range")
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from(*self).fmt(f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if to.is_human_readable() { to.collect_str(self) } else { to.serialize_i64(self.0) }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() {
            let instant = String::deserialize(from)?.parse::<jiff::Timestamp>();
            return instant.map(Self::from).map_err(de::Error::custom);
        }
        i64::deserialize(from).map(Self::from_micros)
    }
}

impl schemars::JsonSchema for Timestamp {
    fn schema_name() -> Cow<'static, str> {
        "Timestamp".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({ "type": "string", "format": "date-time" })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn windows_are_utc_days_and_months() {
        let at = Timestamp::from("2028-02-29T00:30:00+01:00".parse::<jiff::Timestamp>().unwrap());
        assert_eq!(at.day_start().to_string(), "2028-02-28T00:00:00Z");
        assert_eq!(at.next_day().to_string(), "2028-02-29T00:00:00Z");
        assert_eq!(at.month_start().to_string(), "2028-02-01T00:00:00Z");
        assert_eq!(at.next_month().to_string(), "2028-03-01T00:00:00Z");
    }

    #[test]
    fn a_wild_clock_is_clamped() {
        assert_eq!(Timestamp::from_micros(i64::MIN).to_string(), "1970-01-01T00:00:00Z");
        let last = Timestamp::from_micros(i64::MAX);
        assert_eq!(last.next_month().to_string(), "9999-01-01T00:00:00Z");
    }
}
