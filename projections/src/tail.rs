//! The log's own records, for people who follow it.

use serde_json::{Value, json};
use talon_domain::{Entry, Event, Seq, Timestamp};

use crate::evidence::Evidence;
use crate::views;

views! {
    struct Line {
        seq: Seq,
        time: Timestamp,
        kind: String,
        summary: String,
        /// The event's fields, as docs/log-format.md lists them.
        event: Value,
    }
}

impl From<&Entry> for Line {
    fn from(entry: &Entry) -> Self {
        let (tagged, summary) = match &entry.event {
            Event::GenerationPart { bytes } => (
                json!({ "generation_part": { "length": bytes.len() } }),
                format!("{} bytes", bytes.len()),
            ),
            Event::LogCreated { verifier_key } => (json!(entry.event), verifier_key.clone()),
            Event::CheckpointPublished { note } => {
                (json!(entry.event), note.lines().take(3).collect::<Vec<_>>().join(" "))
            }
            Event::FileBindingEnded { owner, subject } => {
                (json!(entry.event), format!("{} {subject}", owner.agent))
            }
            event => (json!(event), Evidence::of(entry).map(|it| it.summary()).unwrap_or_default()),
        };
        let (kind, event) = tagged.as_object().into_iter().flatten().next().unzip();
        let (kind, event) = (kind.cloned().unwrap_or_default(), event.cloned().unwrap_or_default());
        Self { seq: entry.seq, time: entry.time, kind, summary, event }
    }
}
