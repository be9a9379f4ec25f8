//! Finds the placeholders in a reply: those to restore, and those that a tool would be called with.

use std::ops::Range;

use talon_domain::content::Zone;

use super::Walk;
use crate::findings::{Hit, HitKind};
use crate::json::escaped;
use crate::pseudonyms::Original;

impl Walk<'_> {
    /// The number that a tool call's string stands for, if it is a number's pseudonym.
    pub(super) fn number_behind(&self, text: &str) -> Option<String> {
        let pseudonyms =
            self.in_reply.as_ref()?.pseudonyms.filter(|_| self.zone == Zone::ToolContent)?;
        let original = pseudonyms.original(text)?;
        original.is_number.then(|| original.value.clone())
    }

    pub(super) fn record_placeholders(&mut self, text: &str) {
        let Some(reply) = &mut self.in_reply else { return };
        let is_in_tool_call = self.zone == Zone::ToolContent;
        let is_in_json = self.zone == Zone::Text
            && reply.pseudonyms.is_some_and(|pseudonyms| pseudonyms.is_answered_in_json);
        for span in self.detectors.placeholders(text) {
            let placeholder = &text[span.clone()];
            match reply.pseudonyms.and_then(|pseudonyms| pseudonyms.original(placeholder)) {
                Some(Original { value, is_number: true }) if is_in_tool_call => {
                    let number = HitKind::Original(value.clone());
                    self.hits.push(Hit::new(with_quotes(text, span), number));
                }
                Some(Original { value, .. }) => {
                    let written = escaped(value, is_in_json.into());
                    self.hits.push(Hit::new(span, HitKind::Original(written)));
                }
                None => reply.placeholder_in_tool_call |= is_in_tool_call,
            }
        }
    }
}

/// The span with the quotes around it, plain or escaped for a shell.
fn with_quotes(text: &str, span: Range<usize>) -> Range<usize> {
    let surrounds =
        |quote: &&str| text[..span.start].ends_with(quote) && text[span.end..].starts_with(quote);
    let width = ["\\\"", "\""].into_iter().find(surrounds).map_or(0, str::len);
    span.start - width..span.end + width
}
