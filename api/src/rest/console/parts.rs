//! The small pieces that pages share. Whatever passes through them stays text.

use std::fmt::Display;

use maud::{Markup, Render, html};
use talon_domain::{Money, Timestamp};
use talon_projections::is_hidden;
use talon_runtime::now;

pub(super) fn url<N: AsRef<str>, V: AsRef<str>>(
    path: &str,
    query: impl IntoIterator<Item = (N, V)>,
) -> String {
    let pairs: Vec<_> = query.into_iter().collect();
    let pairs: Vec<_> = pairs.iter().map(|(name, it)| (name.as_ref(), it.as_ref())).collect();
    format!("{path}?{}", serde_urlencoded::to_string(pairs).unwrap_or_default())
}

pub(super) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

pub(super) fn sentence(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}

/// One of Talon's own names, for a person.
pub(super) fn words(name: impl Display) -> String {
    sentence(&name.to_string().replace('_', " "))
}

pub(super) fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub(super) fn grouped(number: u64) -> String {
    if number < 1000 {
        number.to_string()
    } else {
        format!("{},{:03}", grouped(number / 1000), number % 1000)
    }
}

/// Rounded, with the exact amount on hovering.
pub(super) fn money(amount: Money, currency: &str) -> Markup {
    html! { span title={ (amount) " " (currency) } { (rounded(amount, currency)) } }
}

pub(super) fn rounded(amount: Money, currency: &str) -> String {
    let digits = match amount.approximate() {
        it if it == 0.0 || it >= 0.1 => format!("{it:.2}"),
        it if it >= 0.0001 => format!("{it:.4}"),
        _ => return format!("<{}", rounded(Money::ZERO, currency).replace("0.00", "0.0001")),
    };
    if currency == "USD" { format!("${digits}") } else { format!("{digits} {currency}") }
}

pub(super) fn clock(at: Timestamp, format: &str) -> String {
    jiff::Timestamp::from(at).strftime(format).to_string()
}

pub(super) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at) title=(at) { (clock(at, "%b %-d, %T")) " UTC" } }
}

/// How long ago it was, or how long is left.
pub(super) fn relative(at: Timestamp) -> Markup {
    let seconds = (at.micros() - now().micros()) / 1_000_000;
    let units = [(2 * 86_400, 86_400, "days"), (2 * 3600, 3600, "hours"), (60, 60, "min")];
    let length = units
        .iter()
        .find(|it| seconds.abs() >= it.0)
        .map(|it| format!("{} {}", seconds.abs() / it.1, it.2));
    let text = match (length, seconds > 0) {
        (Some(length), true) => format!("{length} left"),
        (Some(length), false) => format!("{length} ago"),
        (None, true) => "under a minute left".into(),
        (None, false) => "just now".into(),
    };
    html! { time datetime=(at) title=(at) { (text) } }
}

/// A status in the projection's own word. Only its colour is chosen here.
pub(super) fn badge(status: impl Display) -> Markup {
    let status = status.to_string();
    let tone = match &*status {
        "allowed" | "approved" | "succeeded" | "completed" | "enabled" | "recovered" => "good",
        "denied" | "refused" | "blocked" | "rejected" | "failed" | "timed_out" | "disabled" => {
            "bad"
        }
        "pending" | "awaiting_approval" | "unknown" | "attention" => "warn",
        waiting if waiting.starts_with("waiting") => "warn",
        "open" | "running" | "executing" | "started" | "authorized" | "redacted" => "info",
        _ => "",
    };
    html! { span class={ "badge " (tone) } data-status=(status) { (words(&status)) } }
}

/// Text that someone else wrote, with whatever is hidden in it spelled out.
pub(super) fn exact(text: &str) -> Markup {
    let is_marked = |it: char| is_hidden(it) && it != '\n';
    html! {
        bdi.exact {
            @for piece in text.split_inclusive(is_marked) {
                @let marked = piece.chars().next_back().filter(|it| is_marked(*it));
                (piece[..piece.len() - marked.map_or(0, char::len_utf8)])
                @if let Some(it) = marked { mark title="A hidden character" { (format!("U+{:04X}", u32::from(it))) } }
            }
        }
    }
}

/// A row of a `dl`, unless it is empty.
pub(super) fn fact(label: &str, value: impl Render) -> Markup {
    let value = value.render();
    html! { @if !value.0.is_empty() { div { dt { (label) } dd { (value) } } } }
}

pub(super) fn heading(kind: Markup, title: impl Render, beside: Markup) -> Markup {
    html! { header.heading { div { p.crumbs { (kind) } h1 { (title) } } .beside { (beside) } } }
}

pub(super) fn card(title: &str, body: Markup) -> Markup {
    html! { section.card id=(title.to_lowercase().replace(' ', "-")) { h2 { (title) } (body) } }
}

pub(super) fn empty(title: &str, next: Markup) -> Markup {
    html! { .empty { strong { (title) } p { (next) } } }
}

/// On a phone, each cell stands under its column's name. A name that starts with `#` is of numbers.
pub(super) fn table<const COLUMNS: usize>(
    names: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [Markup; COLUMNS]>,
) -> Markup {
    let columns = names.map(|it| (it.trim_start_matches('#'), it.starts_with('#')));
    html! {
        table {
            thead { tr { @for (name, is_number) in columns { th.number[is_number] scope="col" { (name) } } } }
            tbody { @for row in rows { tr {
                @for (cell, (name, is_number)) in row.into_iter().zip(columns) { td.number[is_number] data-name=(name) { (cell) } }
            } } }
        }
    }
}

pub(super) fn more(href: Option<String>, label: &str) -> Markup {
    html! { @if let Some(href) = href { p.more { a.button href=(href) { (label) } } } }
}

pub(super) fn agent_link(name: impl Display) -> Markup {
    let name = name.to_string();
    html! { @if !name.is_empty() { a href={ "/console/agents/" (name) } { (name) } } }
}
