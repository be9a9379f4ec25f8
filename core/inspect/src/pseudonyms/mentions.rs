//! Finds the pseudonyms in a model's text, however it has wrapped, cased or escaped them.

use std::ops::Range;

use super::reader::Reader;
use super::symbols::{Spelling, Symbol, symbol};
use super::{Original, Pseudonyms, TAG_LETTERS, words};
use crate::escapes::{Cursor, html, percent};
use crate::json::escaped;

/// How far before its tag a pseudonym may begin.
const REACH_BYTES: usize = 128;
/// How much text is read before the first place that is tried, to learn what precedes that place.
const LEAD_BYTES: usize = 32;

/// A place where a text names a pseudonym that was issued.
pub(crate) struct Mention<'p> {
    pub(crate) span: Range<usize>,
    pub(crate) original: &'p Original,
    /// How the text there is escaped, and so how the value must be.
    pub(super) spelling: Spelling,
}

impl Mention<'_> {
    /// The value as it is written in the pseudonym's place.
    pub(crate) fn written(&self, is_in_json: bool) -> String {
        let value = &self.original.value;
        let written = match self.spelling {
            Spelling::Plain | Spelling::Json => value.clone(),
            Spelling::Percent { times } => percent::encoded(value, times),
            Spelling::Html => html::escaped(value),
        };
        escaped(&written, u8::from(is_in_json || self.spelling == Spelling::Json))
    }

    /// Whether the span lies inside one of the mentions, which are in order.
    pub(crate) fn any_covers(mentions: &[Self], span: &Range<usize>) -> bool {
        let begun = mentions.partition_point(|mention| mention.span.start <= span.start);
        mentions[..begun].last().is_some_and(|mention| span.end <= mention.span.end)
    }
}

impl Pseudonyms {
    /// The mentions that start at `from` or later, in order. What is before that is only context.
    pub(crate) fn mentions(&self, text: &str, from: usize) -> Vec<Mention<'_>> {
        let mut mentions: Vec<Mention<'_>> = Vec::new();
        for word in words(&text[from..], TAG_LETTERS) {
            for tag_start in from + word.start..=from + word.end - TAG_LETTERS {
                let free_from = mentions.last().map_or(from, |last| last.span.end);
                let tag = tag_start..tag_start + TAG_LETTERS;
                if tag.start >= free_from
                    && let Some(original) = self.original(&text.as_bytes()[tag.clone()])
                {
                    if let Some(span) = self.as_issued(text, free_from, &tag) {
                        mentions.push(Mention { span, original, spelling: Spelling::Plain });
                        continue;
                    }
                    let earliest = free_from.max(tag.start.saturating_sub(REACH_BYTES));
                    let mut readers = self.readers(text, earliest..tag.start + 1);
                    let bare = Mention { span: tag, original, spelling: Spelling::Plain };
                    mentions
                        .push(readers.find_map(|(_, mut reader)| reader.mention()).unwrap_or(bare));
                }
            }
        }
        mentions
    }

    /// The span of a pseudonym that is spelt exactly as it was issued, where such a one is taken literally.
    fn as_issued(&self, text: &str, from: usize, tag: &Range<usize>) -> Option<Range<usize>> {
        if !self.is_for_tools || !text[tag.end..].starts_with(']') {
            return None;
        }
        let before = text[from..tag.start].strip_suffix('_')?;
        let lead = self
            .entities
            .iter()
            .find_map(|entity| before.strip_suffix(entity)?.strip_suffix('['))?;
        Some(from + lead.len()..tag.end + 1)
    }

    /// The first place from `from` on where more text could complete a mention, or change one.
    pub(crate) fn open_from(&self, text: &str, from: usize) -> Option<usize> {
        let earliest = from.max(text.len().saturating_sub(2 * REACH_BYTES));
        self.readers(text, earliest..text.len())
            .find_map(|(start, reader)| reader.needs_more_text().then_some(start))
    }

    /// A reader at each character that starts in the range, with that start.
    fn readers<'t>(
        &self,
        text: &'t str,
        starts: Range<usize>,
    ) -> impl Iterator<Item = (usize, Reader<'t, '_>)> {
        let lead = text.floor_char_boundary(starts.start.saturating_sub(LEAD_BYTES));
        let mut cursor = Cursor::new(text, lead);
        let mut previous = Symbol { character: '\n', spelling: Spelling::Plain };
        let every = std::iter::from_fn(move || {
            let start = cursor.at;
            let reader = Reader::new(self, Cursor::new(text, start), previous);
            previous = symbol(&mut cursor)?;
            Some((start, reader))
        });
        every
            .skip_while(move |(start, _)| *start < starts.start)
            .take_while(move |(start, _)| *start < starts.end)
    }
}
