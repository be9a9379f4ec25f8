//! The filter of the list of evidence. Its export buttons are in the same form, so that they send what is
//! typed there whether or not it has been applied.

use maud::{Markup, html};
use talon_domain::access::Scope;
use talon_engine::{EngineError, Reader};
use talon_projections::evidence::KnownValues;

use super::fields::Fields;
use super::filters::{Controls, OwnerChoices};

/// The fields of the form.
pub(super) const FIELDS: [&str; 14] = [
    "tenant_id",
    "agent_id",
    "session_id",
    "operation_id",
    "sandbox_id",
    "person",
    "invocation_type",
    "reason",
    "model",
    "data_kind",
    "handling",
    "violations_only",
    "from",
    "to",
];

/// Each format that is offered, with the ending of its file's name.
pub(super) const FORMATS: [(&str, &str); 5] = [
    ("csv", "csv"),
    ("json", "json"),
    ("ndjson", "ndjson"),
    ("html", "html"),
    ("signed-json", "json"),
];

const RECORD_TYPES: [(&str, &str); 8] = [
    ("", "Any"),
    ("gateway", "Requests"),
    ("gateway_response", "Replies"),
    ("gateway_fail*", "Failures"),
    ("action_lifecycle", "Actions"),
    ("run_lifecycle", "Runs"),
    ("config_reload", "Policy changes"),
    ("agent_state", "Agent switches"),
];

const HANDLINGS: [(&str, &str); 5] = [
    ("", "Anything"),
    ("in_clear", "Passed in clear"),
    ("redacted", "Redacted"),
    ("blocked", "Blocked"),
    ("cut", "Cut off"),
];

/// The values that the viewer's records have had, which the form offers.
pub(super) struct Suggestions {
    reasons: KnownValues,
    models: KnownValues,
    data_kinds: KnownValues,
}

impl Suggestions {
    pub(super) fn read(reader: &Reader, scope: &Scope) -> Result<Self, EngineError> {
        Ok(Self {
            reasons: KnownValues::reasons(reader, scope)?,
            models: KnownValues::models(reader, scope)?,
            data_kinds: KnownValues::data_kinds(reader, scope)?,
        })
    }
}

pub(super) fn form(filter: &Fields, suggestions: &Suggestions, choices: &OwnerChoices) -> Markup {
    let controls = Controls(filter);
    html! {
        form.filters #filters action="/console/evidence" role="search" aria-label="Evidence" {
            (controls.tenant(choices))
            (controls.agent(choices))
            (controls.text("Session", "session_id"))
            (controls.text_if_set("Operation", "operation_id"))
            (controls.text_if_set("Sandbox", "sandbox_id"))
            (controls.text("Person", "person"))
            (controls.select("Type", "invocation_type", &RECORD_TYPES))
            (controls.suggesting("Reason", "reason", &suggestions.reasons.values))
            (controls.suggesting("Model", "model", &suggestions.models.values))
            (controls.suggesting("Kind of data", "data_kind", &suggestions.data_kinds.values))
            (controls.select("Done with it", "handling", &HANDLINGS))
            (controls.day("From", "from"))
            (controls.day("To", "to"))
            (controls.checkbox("Denials only", "violations_only"))
            // The Enter key presses the first button, so this one must stay before the exports.
            button.primary { "Filter" }
            .exports role="group" aria-label="Export this filter" {
                span.quiet { "Export" }
                @for (format, _) in FORMATS {
                    button formaction="/console/evidence/export" name="format" value=(format) { (format) }
                }
            }
        }
    }
}
