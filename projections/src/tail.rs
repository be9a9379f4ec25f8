//! The log's own records, for people who follow it.

use serde_json::{Value, json};
use talon_domain::event::{Entry, Event};
use talon_domain::ids::Seq;
use talon_domain::time::Timestamp;

use crate::evidence::Evidence;
use crate::text::or_empty;
use crate::views::views;

views! {
    /// One record of the log.
    struct Line {
        seq: Seq,
        time: Timestamp,
        kind: String,
        summary: String,
        /// The event's fields, as docs/log-format.md lists them.
        event: Value,
        /// Who asked for it, if the record says so.
        #[optional]
        by: String,
    }
}

impl From<&Entry> for Line {
    fn from(entry: &Entry) -> Self {
        // A part of a generation is up to 60 KiB of CBOR, of which only the length is worth
        // showing.
        let tagged = match &entry.event {
            Event::GenerationPart { bytes } => {
                json!({ "generation_part": { "length": bytes.len() } })
            }
            event => json!(event),
        };
        // An event is written as an object with one member, whose key is its kind.
        let member = tagged.as_object().and_then(|object| object.iter().next());
        Self {
            seq: entry.seq,
            time: entry.time,
            kind: or_empty(member.map(|(kind, _)| kind)),
            summary: summary(entry),
            by: or_empty(entry.by),
            event: member.map(|(_, fields)| fields.clone()).unwrap_or_default(),
        }
    }
}

#[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
fn summary(entry: &Entry) -> String {
    match &entry.event {
        Event::GenerationPart { bytes } => format!("{} bytes", bytes.len()),
        Event::LogCreated { verifier_key } => verifier_key.clone(),
        Event::CheckpointPublished { note } => note.lines().take(3).collect::<Vec<_>>().join(" "),
        Event::FileBindingEnded { owner, subject } => format!("{} {subject}", owner.agent),
        Event::LogContinued(_)
        | Event::KeysRotated(_)
        | Event::GenerationActivated { .. }
        | Event::GenerationRejected(_)
        | Event::AgentDisabled { .. }
        | Event::AgentEnabled { .. }
        | Event::SubjectBound { .. }
        | Event::SubjectUnbound { .. }
        | Event::ExternalDenied { .. }
        | Event::SecretSet(_)
        | Event::SecretDeleted { .. }
        | Event::CallDecided(_)
        | Event::CallSettled(_)
        | Event::CallFailed(_)
        | Event::StrayReply(_)
        | Event::IdentityRefused { .. }
        | Event::IdentityRefusalsCounted { .. }
        | Event::AgentRefusalsCounted(_)
        | Event::SessionCompleted { .. }
        | Event::BudgetThresholdCrossed(_)
        | Event::Operation(_)
        | Event::Run(_)
        | Event::ToolCallRefused(_)
        | Event::SelfCallDecided(_)
        | Event::Intercepted(_)
        | Event::McpDecided(_)
        | Event::McpReplied(_)
        | Event::CredentialIssued(_)
        | Event::CredentialRevoked { .. }
        | Event::Access(_)
        | Event::Custody(_)
        | Event::WebhookSwitched { .. }
        | Event::WebhookSkipped { .. }
        | Event::WebhookAdded { .. }
        | Event::WebhookDelivered { .. } => {
            or_empty(Evidence::of(entry).as_ref().map(Evidence::summary))
        }
    }
}
