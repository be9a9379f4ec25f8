//! The timeline of a session or an operation, and the link from a record back into its session's.

use maud::{Markup, html};
use talon_projections::evidence::Evidence;

use super::line::RecordLine;
use super::markup::record_link;
use super::text::clock;

/// Lists the records in the order given, each with a link to its own page.
pub(super) fn timeline(records: &[Evidence]) -> Markup {
    html! {
        ol.timeline {
            @for record in records {
                @let line = RecordLine::of(record);
                li id=(record.id) data-kind=(line.kind) {
                    time datetime=(record.timestamp) title=(record.timestamp) {
                        (clock(record.timestamp, "%T"))
                        small { (clock(record.timestamp, "%F")) }
                    }
                    div {
                        (record_link(&record.id, &line.title))
                        small { (line.detail) }
                    }
                    span.statuses { (line.badges()) }
                }
            }
        }
    }
}

/// Links to the record's session as it stood just after the record. It is empty if there is no session.
pub(super) fn session_link(record: &Evidence) -> Markup {
    html! {
        @if let Some(place) = &record.session {
            a href={ "/console/sessions/" (place.id) "?event=" (place.sequence) } {
                (record.session_id)
            }
        }
    }
}
