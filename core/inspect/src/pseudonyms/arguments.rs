//! Puts the values back into the arguments of a call that is made to Talon itself.

use talon_domain::content::Zone;

use super::Pseudonyms;
use crate::walk::{InReply, Walk};
use crate::{Detectors, splice};

/// A call's arguments once their pseudonyms have been replaced.
pub struct RestoredArguments {
    /// This is `None` if they name none of the pseudonyms.
    pub json: Option<String>,
    /// They still hold a placeholder, or a pseudonym that is unknown or misspelt.
    pub has_placeholder: bool,
}

impl Pseudonyms {
    /// Replaces each pseudonym in a JSON object by its value. One that is spelt as it was issued gives back
    /// exactly what it replaced. Any other is read as in a tool call of a model's reply.
    pub fn restore_in_arguments(mut self, detectors: &Detectors, json: &str) -> RestoredArguments {
        self.is_copied_literally = true;
        let mut walk = Walk::new(detectors, json.as_bytes());
        walk.in_reply = Some(InReply { pseudonyms: Some(&self), ..InReply::default() });
        walk.zone = Zone::ToolContent;
        if self.is_empty() || walk.scan_text_or_json(json, "").is_err() {
            return RestoredArguments {
                json: None,
                has_placeholder: detectors.has_placeholder(json),
            };
        }
        let findings = &walk.content.findings;
        let is_redacted = vec![false; findings.len()];
        let edits = splice::replacements(json.as_bytes(), &walk.hits, findings, &is_redacted, None);
        let restored = splice::apply(json.as_bytes(), edits);
        RestoredArguments {
            json: restored.and_then(|bytes| String::from_utf8(bytes).ok()),
            has_placeholder: walk.in_reply.is_some_and(|reply| reply.placeholder_in_tool_call),
        }
    }
}
