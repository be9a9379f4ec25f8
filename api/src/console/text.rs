//! Words names, numbers, money and times for a person. Everything here gives plain text.

use std::fmt::Display;

use talon_domain::time::Timestamp;
pub(super) use talon_projections::text::{counted, grouped, join, list, or_empty, rounded};

/// Makes the first letter a capital.
pub(super) fn capitalized(text: &str) -> String {
    let mut letters = text.chars();
    let Some(first) = letters.next() else { return String::new() };
    first.to_uppercase().chain(letters).collect()
}

/// Turns one of Talon's own names into words: `awaiting_approval` becomes "Awaiting approval".
pub(super) fn words(name: impl Display) -> String {
    capitalized(&name.to_string().replace('_', " "))
}

/// A moment in UTC, in a `strftime` format.
pub(super) fn clock(at: Timestamp, format: &str) -> String {
    jiff::Timestamp::from(at).strftime(format).to_string()
}

/// How long ago a moment was, or how long is left until it.
pub(super) fn distance(at: Timestamp, now: Timestamp) -> String {
    const MINUTE: i64 = 60;
    const HOUR: i64 = 60 * MINUTE;
    const DAY: i64 = 24 * HOUR;
    let seconds_ahead = (at.micros() - now.micros()) / 1_000_000;
    let is_ahead = seconds_ahead > 0;
    let seconds = seconds_ahead.abs();
    let length = if seconds >= 2 * DAY {
        format!("{} days", seconds / DAY)
    } else if seconds >= 2 * HOUR {
        format!("{} hours", seconds / HOUR)
    } else if seconds >= MINUTE {
        format!("{} min", seconds / MINUTE)
    } else if is_ahead {
        "under a minute".into()
    } else {
        return "just now".into();
    };
    if is_ahead { format!("{length} left") } else { format!("{length} ago") }
}
