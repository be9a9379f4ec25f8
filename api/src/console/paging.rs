//! Leads through a long list in both directions.

use std::ops::Range;

use maud::{Markup, html};
use talon_projections::{Cursor, Order, Page};

use super::fields::Fields;
use super::text::grouped;

/// A page lists this many rows, and links to the rest.
pub(super) const ROWS_PER_PAGE: usize = 50;

/// The links to the pages before and after this one, as far as there are any.
pub(super) fn links(
    previous: Option<String>,
    between: Markup,
    next: Option<String>,
    labels: [&str; 2],
) -> Markup {
    let [previous_label, next_label] = labels;
    html! {
        @if previous.is_some() || next.is_some() {
            p.pages {
                @if let Some(href) = previous { a.button rel="prev" href=(href) { (previous_label) } }
                (between)
                @if let Some(href) = next { a.button rel="next" href=(href) { (next_label) } }
            }
        }
    }
}

/// The place of a page in a list that follows the log, the newest first.
pub(super) struct LogPosition {
    /// The order in which to read. A page of newer items is read from its far end.
    pub(super) order: Order,
    pub(super) cursor: Cursor,
}

/// One page of such a list.
pub(super) struct LogPage<T> {
    pub(super) items: Vec<T>,
    newer: Option<Cursor>,
    older: Option<Cursor>,
    /// The page is not full, though the search has not reached the list's end.
    stopped_early: bool,
}

impl LogPosition {
    /// A cursor that cannot be read leads to the list's start.
    pub(super) fn of(query: &Fields) -> Self {
        let cursor_in = |name| Cursor::try_from(query.get(name).to_owned()).ok();
        match cursor_in("newer") {
            Some(cursor) => Self { order: Order::Oldest, cursor },
            None => Self { order: Order::Newest, cursor: cursor_in("cursor").unwrap_or_default() },
        }
    }

    /// Takes what was read from this position, with this limit.
    pub(super) fn arrange<T>(&self, page: Page<T>, limit: usize) -> LogPage<T> {
        let Page { mut items, next } = page;
        let stopped_early = next.is_some() && items.len() < limit;
        let passed = self.cursor.passed(self.order);
        if self.order == Order::Newest {
            return LogPage { items, newer: passed, older: next, stopped_early };
        }
        items.reverse();
        LogPage { items, newer: next, older: passed, stopped_early }
    }
}

impl<T> LogPage<T> {
    /// Whether the list has no other page. Only then may an empty page say that nothing matches.
    pub(super) fn is_whole_list(&self) -> bool {
        self.newer.is_none() && self.older.is_none()
    }

    /// The links to the pages around it. `nouns` names its items, as in "records".
    pub(super) fn links(&self, path: &str, query: &Fields, nouns: &str) -> Markup {
        let filter = query.without("cursor").without("newer");
        let newer = self.newer.map(|cursor| filter.url_with(path, "newer", cursor));
        let older = self.older.map(|cursor| filter.url_with(path, "cursor", cursor));
        html! {
            @if self.stopped_early {
                p.notice.warn #stopped-early {
                    "The search stopped early, so there may be more " (nouns) ". Go on with the link below."
                }
            } @else if self.items.is_empty() && !self.is_whole_list() {
                p.more.quiet { "There are no more " (nouns) " in this direction." }
            }
            (links(newer, html! {}, older, [&format!("Newer {nouns}"), &format!("Older {nouns}")]))
        }
    }
}

/// One page of a list that is in memory whole.
pub(super) struct Slice {
    /// The query's field that says how many items the earlier pages have.
    field: &'static str,
    size: usize,
    total: usize,
    pub(super) shown: Range<usize>,
}

impl Slice {
    /// A page that has come to lie past the list's end shows the last items instead.
    pub(super) fn of(query: &Fields, field: &'static str, size: usize, total: usize) -> Self {
        let last_page_start = total.saturating_sub(1) / size * size;
        let start = query.get(field).parse().unwrap_or(0).min(last_page_start);
        Self { field, size, total, shown: start..total.min(start + size) }
    }

    /// The links to the pages around it. They lead to the element with the id `anchor`.
    pub(super) fn links(&self, path: &str, query: &Fields, anchor: &str) -> Markup {
        let Range { start, end } = self.shown;
        let url = |start| format!("{}#{anchor}", query.url_with(path, self.field, start));
        let previous = (start > 0).then(|| url(start.saturating_sub(self.size)));
        let next = (end < self.total).then(|| url(end));
        let [first, last, total] =
            [start + 1, end, self.total].map(|number| grouped(number as u64));
        let between = html! { span.quiet { (first) " to " (last) " of " (total) } };
        links(previous, between, next, ["Previous", "Next"])
    }
}
