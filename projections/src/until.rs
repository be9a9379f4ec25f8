//! A moment in a log's past, as the end or the start of what is read.

use std::str::FromStr;

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use serde::Deserialize;
use talon_domain::event::Entry;
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;

/// A record's number, or a time. The record, or the whole of a day, is included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub enum Until {
    Record(Seq),
    Time(Timestamp),
}

impl Until {
    /// Whether the entry was written by this moment.
    pub fn includes(self, entry: &Entry) -> bool {
        self.reaches(entry.seq, entry.time)
    }

    pub(crate) fn reaches(self, record: Seq, at: Timestamp) -> bool {
        match self {
            Self::Record(seq) => record <= seq,
            Self::Time(time) => at <= time,
        }
    }
}

impl FromStr for Until {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(seq) => Ok(Self::Record(seq)),
            Err(_) => parse_moment(text, Time::constant(23, 59, 59, 999_999_000)).map(Self::Time),
        }
    }
}

impl TryFrom<String> for Until {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// A record's number, or a time, from which on entries count. The record, or the whole of a day, is included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Since {
    Record(Seq),
    Time(Timestamp),
}

impl Since {
    /// Whether the entry was written at this moment or later.
    pub fn includes(self, entry: &Entry) -> bool {
        match self {
            Self::Record(seq) => entry.seq >= seq,
            Self::Time(time) => entry.time >= time,
        }
    }
}

impl FromStr for Since {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse() {
            Ok(seq) => Ok(Self::Record(seq)),
            Err(_) => parse_moment(text, Time::midnight()).map(Self::Time),
        }
    }
}

/// A day stands for the instant at which it has this time.
fn parse_moment(text: &str, time_of_day: Time) -> Result<Timestamp, &'static str> {
    match parse_time(text.trim(), time_of_day) {
        Ok(time) if time.as_second() >= 0 => Ok(time.into()),
        _ => Err(
            "expected a record's number, a time such as 2026-03-04T15:30:00Z, or a day as YYYY-MM-DD",
        ),
    }
}

/// A time with no offset is UTC, as are all that Talon prints.
fn parse_time(text: &str, time_of_day: Time) -> Result<jiff::Timestamp, jiff::Error> {
    if let Ok(instant) = text.parse() {
        return Ok(instant);
    }
    let civil = match Date::strptime("%Y-%m-%d", text.replace('/', "-")) {
        Ok(day) => day.to_datetime(time_of_day),
        Err(_) => text.parse::<DateTime>()?,
    };
    Offset::UTC.to_timestamp(civil)
}
