//! The small pieces of HTML that pages share. Text that passes through them stays text.

use std::fmt::Display;

use maud::{Markup, Render, html};
use talon_domain::money::Money;
use talon_domain::time::Timestamp;
use talon_projections::CurrencyTotal;
use talon_projections::session::Session;
use talon_projections::{hidden_in, text};
use talon_runtime::now;

use super::text::{clock, distance, rounded, words};

/// A rounded amount, with the exact one on hovering.
pub(super) fn money(amount: Money, currency: &str) -> Markup {
    html! { span title=(text::money(amount, currency)) { (rounded(amount, currency)) } }
}

/// Amounts in several currencies, side by side.
pub(super) fn amounts(totals: &[CurrencyTotal]) -> Markup {
    html! {
        @for (index, total) in totals.iter().enumerate() {
            @if index > 0 { " and " }
            (money(total.cost, &total.currency))
        }
    }
}

/// What a session has cost, in each of its currencies.
pub(super) fn session_cost(session: &Session) -> Markup {
    html! {
        (money(session.total_cost, &session.currency))
        @if !session.other_currencies.is_empty() { " and " (amounts(&session.other_currencies)) }
    }
}

/// A day and a time, with the exact moment on hovering.
pub(super) fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at) title=(at) { (clock(at, "%F %T")) " UTC" } }
}

/// How long ago it was, or how long is left, with the exact moment on hovering.
pub(super) fn relative_time(at: Timestamp) -> Markup {
    html! { time datetime=(at) title=(at) { (distance(at, now())) } }
}

/// A status in the projection's own word. Only its colour is chosen here.
pub(super) fn badge(status: impl Display) -> Markup {
    let status = status.to_string();
    let tone = match &*status {
        "allowed" | "approved" | "succeeded" | "completed" | "enabled" | "recovered"
        | "answering" | "active" => "good",
        "denied" | "refused" | "blocked" | "rejected" | "failed" | "timed_out" | "disabled"
        | "critical" | "failing" | "key_missing" => "bad",
        "pending" | "awaiting_approval" | "unknown" | "attention" | "warning" | "held"
        | "in_clear" | "flow_warning" => "warn",
        waiting if waiting.starts_with("waiting") => "warn",
        "open" | "running" | "executing" | "started" | "authorized" | "released" | "redacted"
        | "new" => "info",
        _ => "",
    };
    html! { span class={ "badge " (tone) } data-status=(status) { (words(&status)) } }
}

/// Text that someone else wrote, with whatever is hidden in it spelled out.
pub(super) fn exact(text: &str) -> Markup {
    html! {
        bdi.exact {
            @for (character, deceives) in hidden_in(text) {
                @if deceives && character != '\n' {
                    mark title="A hidden character" { (format!("U+{:04X}", u32::from(character))) }
                } @else {
                    (character)
                }
            }
        }
    }
}

/// A row of a `dl`. It is left out if its value is empty.
pub(super) fn fact(label: &str, value: impl Render) -> Markup {
    let value = value.render();
    html! {
        @if !value.0.is_empty() {
            div { dt { (label) } dd { (value) } }
        }
    }
}

/// The top of a page: a small line above the title, and controls beside it.
pub(super) fn heading(above: Markup, title: impl Render, beside: Markup) -> Markup {
    html! {
        header.heading {
            div { p.crumbs { (above) } h1 { (title) } }
            .beside { (beside) }
        }
    }
}

/// A section with a title. Its id comes from the title, so that a live update can find it again.
pub(super) fn card(title: &str, body: Markup) -> Markup {
    let id = title.to_lowercase().replace(' ', "-");
    html! { section.card id=(id) { h2 { (title) } (body) } }
}

/// What stands in the place of an empty list, with a hint at what to do next.
pub(super) fn empty(title: &str, hint: Markup) -> Markup {
    html! { .empty { strong { (title) } p { (hint) } } }
}

/// On a phone, each cell stands under its column's name. A name that starts with `#` marks a column of
/// numbers.
pub(super) fn table<const COLUMNS: usize>(
    names: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [Markup; COLUMNS]>,
) -> Markup {
    html! {
        table {
            thead {
                tr {
                    @for name in names {
                        th.number[name.starts_with('#')] scope="col" { (name.trim_start_matches('#')) }
                    }
                }
            }
            tbody {
                @for row in rows {
                    tr {
                        @for (cell, name) in row.into_iter().zip(names) {
                            td.number[name.starts_with('#')] data-name=(name.trim_start_matches('#')) {
                                (cell)
                            }
                        }
                    }
                }
            }
        }
    }
}

/// What stands below the matches of a search that has more.
pub(super) fn more_matches() -> Markup {
    html! {
        p.notice.warn {
            "The search stopped early, so these may not be all of the matches. A longer text narrows it."
        }
    }
}

/// The link to a record's page.
pub(super) fn record_link(id: &str, text: impl Render) -> Markup {
    html! { a href={ "/console/evidence/" (id) } { (text) } }
}

/// The link to an agent's page. An empty name gives nothing.
pub(super) fn agent_link(name: impl Display) -> Markup {
    let name = name.to_string();
    html! {
        @if !name.is_empty() {
            a href={ "/console/agents/" (name) } { (name) }
        }
    }
}
