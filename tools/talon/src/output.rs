//! Writing to the terminal. Text from files and callers stays text: it cannot move the cursor,
//! change colours or turn the line around.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Result;
use comfy_table::Table;
use serde::Serialize;
use talon_domain::{Money, Timestamp};
pub(crate) use talon_projections::visible;

#[derive(Debug, thiserror::Error)]
#[error("cannot write the output: {0}")]
pub(crate) struct Closed(pub(crate) io::Error);

fn is_harmful(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The escape is JSON's, so that it can be applied to JSON too.
fn escaped(text: impl Display, keep_lines: bool) -> String {
    let mut clean = String::new();
    for character in text.to_string().chars() {
        match is_harmful(character) && !(keep_lines && character == '\n') {
            true => clean.push_str(&format!("\\u{:04x}", u32::from(character))),
            false => clean.push(character),
        }
    }
    clean
}

pub(crate) fn say(text: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{}", escaped(text, true)).map_err(Closed)?)
}

/// To standard error.
pub(crate) fn note(text: impl Display) {
    writeln!(io::stderr(), "{}", escaped(text, true)).ok();
}

pub(crate) fn json(value: &impl Serialize) -> Result<()> {
    say(serde_json::to_string_pretty(value)?)
}

fn columns<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Result<()> {
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING);
    table.add_rows(rows.into_iter().map(|row| row.map(|cell| escaped(cell, false))));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    say(table.trim_fmt())
}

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

/// Labelled values, without the empty ones.
pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, String)>) -> Result<()> {
    let set = fields.into_iter().filter(|(_, value)| !value.is_empty());
    columns(set.map(|(label, value)| [format!("{label}:"), value]))
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn time(at: Timestamp) -> String {
    format!("{:.0}", jiff::Timestamp::from(at))
}

pub(crate) fn money(amount: Money, currency: &str) -> String {
    if currency == "USD" { format!("${amount}") } else { format!("{amount} {currency}") }
}

/// An amount, with the share of it that no provider reported.
pub(crate) fn spend(amount: Money, estimated: Money, currency: &str) -> String {
    let share = match estimated {
        Money::ZERO => String::new(),
        _ if estimated == amount => " (estimated)".into(),
        _ => format!(" ({} of it estimated)", money(estimated, currency)),
    };
    money(amount, currency) + &share
}

/// A name of ours, such as a variant's, as it is in JSON.
pub(crate) fn word(value: &impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

/// One line of a report that a command makes by checking things.
#[derive(Serialize)]
pub(crate) struct Check {
    name: &'static str,
    status: &'static str,
    message: String,
}

#[derive(Default)]
pub(crate) struct Checks(Vec<Check>);

impl Checks {
    pub(crate) fn pass(&mut self, name: &'static str, message: impl Display) {
        self.0.push(Check { name, status: "pass", message: message.to_string() });
    }

    pub(crate) fn warn(&mut self, name: &'static str, message: impl Display) {
        self.0.push(Check { name, status: "warn", message: message.to_string() });
    }

    pub(crate) fn fail(&mut self, name: &'static str, message: impl Display) {
        self.0.push(Check { name, status: "fail", message: format!("{message:#}") });
    }

    /// Prints them, and fails if any did.
    pub(crate) fn report(self, as_json: bool) -> Result<()> {
        let failed = self.0.iter().filter(|check| check.status == "fail").count();
        if as_json {
            json(&serde_json::json!({ "ok": failed == 0, "checks": self.0 }))?;
        } else {
            columns(self.0.into_iter().map(|it| [it.status.into(), it.name.into(), it.message]))?;
        }
        anyhow::ensure!(failed == 0, "{} failed", count(failed, "check"));
        Ok(())
    }
}
