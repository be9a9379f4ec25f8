//! Finds the placeholders in a reply: those to restore, and those that a tool would be called with.

use std::ops::Range;

use talon_domain::content::Zone;

use super::Walk;
use crate::findings::{Hit, HitKind};
use crate::pseudonyms::{Mention, Pseudonyms};

/// How far before a pseudonym the quote of its string is looked for.
const QUOTE_REACH_BYTES: usize = 1024;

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
            let kind = match &mention.original.spelling {
                Some(spelling)
                    if self.string_levels > 0 || follows_a_quote(&text[..span.start]) =>
                {
                    HitKind::Spelt(spelling.clone())
                }
                _ => HitKind::Original(mention.written(is_in_json)),
            };
            self.hits.push(Hit::new(span, kind));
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

/// Whether the last line has a double quote, as a piece of JSON does that cannot be parsed by itself.
fn follows_a_quote(before: &str) -> bool {
    let mut line = before.bytes().rev().take(QUOTE_REACH_BYTES).take_while(|byte| *byte != b'\n');
    line.any(|byte| byte == b'"')
}

/// The span with the quotes around it, plain or escaped for a shell.
fn with_quotes(text: &str, span: Range<usize>) -> Range<usize> {
    let surrounds =
        |quote: &&str| text[..span.start].ends_with(quote) && text[span.end..].starts_with(quote);
    let width = ["\\\"", "\""].into_iter().find(surrounds).map_or(0, str::len);
    span.start - width..span.end + width
}
