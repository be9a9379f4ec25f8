//! Finds the placeholders in a reply: those to restore, and those that a tool would be called with.

use std::ops::Range;

use talon_domain::content::Zone;

use super::Walk;
use crate::findings::{Hit, HitKind};
use crate::pseudonyms::{Mention, Pseudonyms};

impl<'w> Walk<'w> {
    fn pseudonyms(&self) -> Option<&'w Pseudonyms> {
        self.in_reply.as_ref()?.pseudonyms
    }

    #[inline]
    pub(super) fn mentions_in(&self, text: &str) -> Vec<Mention<'w>> {
        self.pseudonyms().map_or_else(Vec::new, |pseudonyms| pseudonyms.mentions(text, 0))
    }

    /// The number that a tool call's string stands for, if it is a number's pseudonym.
    pub(super) fn number_behind(&self, text: &str) -> Option<String> {
        if self.zone != Zone::ToolContent {
            return None;
        }
        let mention = self.mentions_in(text).pop()?;
        let is_whole_string = mention.span.len() == text.len();
        (is_whole_string && mention.original.is_number).then(|| mention.original.value.clone())
    }

    /// Restores the pseudonyms that the text mentions, and notes any placeholder left in a tool call.
    pub(super) fn record_placeholders(&mut self, text: &str, mentions: &[Mention<'_>]) {
        let is_in_tool_call = self.zone == Zone::ToolContent;
        let is_in_json = self.zone == Zone::Text
            && self.pseudonyms().is_some_and(|pseudonyms| pseudonyms.is_answered_in_json);
        for mention in mentions {
            let mut span = mention.span.clone();
            if is_in_tool_call && mention.original.is_number {
                span = with_quotes(text, span);
            }
            self.hits.push(Hit::new(span, HitKind::Original(mention.written(is_in_json))));
        }
        if is_in_tool_call
            && self.is_placeholder_left(text, mentions)
            && let Some(reply) = &mut self.in_reply
        {
            reply.placeholder_in_tool_call = true;
        }
    }

    fn is_placeholder_left(&self, text: &str, mentions: &[Mention<'_>]) -> bool {
        let starts = [0].into_iter().chain(mentions.iter().map(|mention| mention.span.end));
        let ends = mentions.iter().map(|mention| mention.span.start).chain([text.len()]);
        starts.zip(ends).map(|(start, end)| &text[start..end]).any(|between| {
            self.detectors.has_placeholder(between)
                || self.pseudonyms().is_some_and(|issued| issued.is_misspelt_in(between))
        })
    }
}

/// The span with the quotes around it, plain or escaped for a shell.
fn with_quotes(text: &str, span: Range<usize>) -> Range<usize> {
    let surrounds =
        |quote: &&str| text[..span.start].ends_with(quote) && text[span.end..].starts_with(quote);
    let width = ["\\\"", "\""].into_iter().find(surrounds).map_or(0, str::len);
    span.start - width..span.end + width
}
