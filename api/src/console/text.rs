//! Words names, numbers, money and times for a person. Everything here gives plain text.

use std::fmt::Display;

use talon_domain::money::Money;
use talon_domain::time::Timestamp;

/// Joins the items with commas.
pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The value as text, or an empty text if there is none.
pub(super) fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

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

/// A number with its noun, such as "1 request" or "1,200 requests".
pub(super) fn counted(number: u64, noun: &str) -> String {
    let plural_ending = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural_ending}", grouped(number))
}

/// A number with commas between its thousands.
pub(super) fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// An amount with two decimals, or four if it is small. One that is above zero never shows as zero.
pub(super) fn rounded(amount: Money, currency: &str) -> String {
    let with_currency = |digits: String| {
        if currency == "USD" { format!("${digits}") } else { format!("{digits} {currency}") }
    };
    let amount = amount.approximate();
    if amount == 0.0 || amount >= 0.1 {
        with_currency(format!("{amount:.2}"))
    } else if amount >= 0.0001 {
        with_currency(format!("{amount:.4}"))
    } else {
        format!("<{}", with_currency("0.0001".into()))
    }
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
