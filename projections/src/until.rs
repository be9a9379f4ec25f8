//! A moment in a log's past.

use std::str::FromStr;

use jiff::civil::{Date, DateTime};
use jiff::tz::Offset;
use serde::Deserialize;
use talon_domain::{Entry, Seq, Timestamp};

/// A record's number, or a time. The record, or the whole of a day, is included.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub enum Until {
    Record(Seq),
    Time(Timestamp),
}

impl Until {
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

    /// A time with no offset is UTC, as are all that Talon prints.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let day = Date::strptime("%Y-%m-%d", text.replace('/', "-"))
            .map(|it| it.at(23, 59, 59, 999_999_000));
        let civil = || {
            day.or_else(|_| text.parse::<DateTime>()).and_then(|it| Offset::UTC.to_timestamp(it))
        };
        let time = || {
            text.parse::<jiff::Timestamp>()
                .or_else(|_| civil())
                .ok()
                .filter(|it| it.as_second() >= 0)
        };
        let until =
            text.parse().ok().map(Self::Record).or_else(|| Some(Self::Time(time()?.into())));
        until.ok_or("expected a record's number, a time such as 2026-03-04T15:30:00Z, or a day as YYYY-MM-DD")
    }
}

impl TryFrom<String> for Until {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}
