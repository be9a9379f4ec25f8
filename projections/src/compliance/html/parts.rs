//! The pieces that several parts of the page are made of.

use maud::{Markup, html};
use talon_domain::time::Timestamp;

use crate::compliance::capped::Capped;
use crate::compliance::incidents::{IncidentGroup, IncidentKind};
use crate::compliance::missing::{Missing, MissingKind};
use crate::hidden::visible;
use crate::text::{grouped, join};

/// Someone's own text, with its line breaks. A character that could deceive is spelt out.
pub(super) fn text(written: &str) -> Markup {
    html! {
        @for (index, line) in written.trim().lines().enumerate() {
            @if index > 0 { br; }
            (visible(line))
        }
    }
}

pub(super) fn absent(words: &str) -> Markup {
    html! { p.absent { (words) } }
}

/// Labelled declarations. Those that are empty are left out.
pub(super) fn declarations(entries: &[(&str, &str)]) -> Markup {
    let stated: Vec<_> = entries.iter().filter(|(_, value)| !value.trim().is_empty()).collect();
    html! {
        @if stated.is_empty() { (absent("Not declared")) }
        @for (label, value) in stated { p { small { (label) ": " } (text(value)) } }
    }
}

/// A declared list on one line. Its items may have commas of their own.
pub(super) fn in_a_row(items: &[String]) -> String {
    join(items, "; ")
}

pub(super) fn time(instant: Timestamp) -> Markup {
    html! { span.whole { (jiff::Timestamp::from(instant).strftime("%F %T")) } }
}

pub(super) fn number(count: u64) -> Markup {
    html! { td.number { (grouped(count)) } }
}

/// Says how much a list leaves out, if it leaves anything out.
pub(super) fn more<T>(list: &Capped<T>) -> Markup {
    html! {
        @if list.more > 0 {
            p.more { "… and " (grouped(list.more)) " more. At most " (list.limit) " are listed." }
        }
    }
}

/// A table's head. The columns for `numbers` come last.
pub(super) fn head(texts: &[&str], numbers: &[&str]) -> Markup {
    html! {
        thead { tr {
            @for title in texts { th { (title) } }
            @for title in numbers { th.number { (title) } }
        } }
    }
}

pub(super) fn missing_table(missing: &[Missing]) -> Markup {
    if missing.is_empty() {
        return absent("Talon's own checks found nothing missing here.");
    }
    let kind = |kind| match kind {
        MissingKind::NotDeclared => "Not declared",
        MissingKind::NotObserved => "Not observed",
        MissingKind::Conflict => "Conflict",
    };
    html! {
        table {
            (head(&["Gap", "Article", "Detail"], &[]))
            @for gap in missing {
                tr { td.whole { (kind(gap.kind)) } td.whole { (gap.article) } td { (gap.detail) } }
            }
        }
    }
}

pub(super) fn incident_table(incidents: &Capped<IncidentGroup>) -> Markup {
    if incidents.items.is_empty() {
        return absent("None was recorded.");
    }
    let kind = |kind| match kind {
        IncidentKind::Log => "Log",
        IncidentKind::Exposure => "Exposure",
        IncidentKind::UnknownOutcome => "Unknown outcome",
        IncidentKind::Failure => "Failure",
        IncidentKind::Denial => "Denial",
    };
    html! {
        table {
            (head(&["Kind", "Code", "Earliest and latest", "First records"], &["Count"]))
            @for group in &incidents.items {
                tr {
                    td { (kind(group.kind)) }
                    td { (group.code) }
                    td { (time(group.earliest)) @if group.records.total() > 1 { br; (time(group.latest)) } }
                    td {
                        @for record in &group.records.items { div.whole { (record) } }
                        @if group.records.more > 0 { "and " (grouped(group.records.more)) " more" }
                    }
                    (number(group.count))
                }
            }
        }
        (more(incidents))
    }
}
