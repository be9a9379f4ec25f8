//! Writing to the terminal. Text from files and callers stays text: it cannot move the cursor,
//! change colours or turn the line around.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use comfy_table::Table;
use serde::Serialize;
use talon_domain::money::Money;
use talon_domain::time::Timestamp;
use talon_projections::CurrencyTotal;
pub(crate) use talon_projections::text::money;
pub(crate) use talon_projections::visible;

/// A failure to write a command's output. A closed pipe ends the program quietly.
#[derive(Debug, thiserror::Error)]
#[error("cannot write the output: {0}")]
pub(crate) struct Closed(pub(crate) io::Error);

fn is_harmful(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Replaces harmful characters with JSON's escapes, so that escaped JSON is still valid.
fn escaped(text: impl Display, keep_lines: bool) -> String {
    let mut clean = String::new();
    for character in text.to_string().chars() {
        if is_harmful(character) && !(keep_lines && character == '\n') {
            clean.push_str(&format!("\\u{:04x}", u32::from(character)));
        } else {
            clean.push(character);
        }
    }
    clean
}

/// Prints text and a line break to standard output.
pub(crate) fn say(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", escaped(text, true)).map_err(Closed)?)
}

/// Prints text and a line break to standard error.
pub(crate) fn note(text: impl Display) {
    // If standard error is closed, there is nowhere left to report that.
    writeln!(io::stderr(), "{}", escaped(text, true)).ok();
}

/// Prints a value as indented JSON.
pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    say(serde_json::to_string_pretty(value)?)
}

/// Prints rows in aligned columns. A line break in a cell is escaped.
pub(crate) fn columns(
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> Result<()> {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    for row in rows {
        table.add_row(row.into_iter().map(|cell| escaped(cell, false)));
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    say(table.trim_fmt())
}

/// Prints rows under an upper-case header, or prints `if_empty` if there are no rows.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    if_empty: &str,
) -> Result<()> {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return say(if_empty);
    }
    columns([header.map(str::to_uppercase)].into_iter().chain(rows))
}

/// Prints one labelled value on each line, and leaves out the empty values.
pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    let set = fields.into_iter().filter(|(_, value)| !value.is_empty());
    columns(set.map(|(label, value)| [format!("{label}:"), value]))
}

/// Joins items with commas. An `Option` gives its value, or an empty string.
pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Formats a number with its noun, such as `1 agent` or `2 agents`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Formats a time in UTC, to the second.
pub(crate) fn time(at: Timestamp) -> String {
    format!("{:.0}", jiff::Timestamp::from(at))
}

/// Formats an amount, with the share of it that Talon estimated because no provider reported it.
pub(crate) fn spend(amount: Money, estimated: Money, currency: &str) -> String {
    let share = match estimated {
        Money::ZERO => String::new(),
        _ if estimated == amount => " (estimated)".into(),
        _ => format!(" ({} of it estimated)", money(estimated, currency)),
    };
    money(amount, currency) + &share
}

/// Formats what follows an amount if more was spent in other currencies, such as ` and 5 EUR`.
pub(crate) fn and_others(totals: &[CurrencyTotal]) -> String {
    let words = |total: &CurrencyTotal| spend(total.cost, total.estimated_cost, &total.currency);
    totals.iter().map(|total| format!(" and {}", words(total))).collect()
}

/// Returns the name that a value such as an enum variant has in JSON, or else an empty string.
pub(crate) fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// Quotes text as a string of YAML, TOML and JSON alike, so that it cannot become a key.
pub(crate) fn quoted(text: impl ToString) -> String {
    serde_json::Value::from(text.to_string()).to_string()
}

/// Puts an IPv6 address in the brackets that it needs before a port. Other hosts are unchanged.
pub(crate) fn bracketed(host: &str) -> String {
    if host.parse::<std::net::Ipv6Addr>().is_ok() { format!("[{host}]") } else { host.into() }
}
