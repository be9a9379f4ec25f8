//! One text of a stream. It gives out what is settled, and keeps the rest with some context.

use std::ops::Range;

use talon_domain::content::Zone;

use super::template::EventTemplate;
use crate::detect::{
    Detectors, Match, Settled, context_start, keeps_one_reading, without_unfinished,
};
use crate::pseudonyms::{Mention, Pseudonyms};

/// How much released text is kept as context. No rule looks further back.
const CONTEXT_BYTES: usize = 256;
/// The most that the context may take up with its control sequences and character references.
const WRITTEN_CONTEXT_BYTES_MAX: usize = 2048;
/// This is longer than any private key. Past it, the text is judged as it stands.
const HELD_BYTES_MAX: usize = 16 * 1024;
/// A longer tail is searched again only once it has grown by an eighth.
const EAGER_BYTES_MAX: usize = 1024;

pub(super) struct Lane {
    pub(super) zone: Zone,
    /// The shape of the event that will carry the held text, if no piece comes to carry it.
    pub(super) template: EventTemplate,
    /// The text that the rules on trial have yet to read. It stays empty if there are none.
    pub(super) gathered_for_trial: String,
    /// Some released text as context, and then the held text.
    text: String,
    /// Where the held text begins.
    released: usize,
    /// How much was held when it was last searched.
    searched_bytes: usize,
    /// From here on, the text has nothing that any rule starts from.
    plain_from: usize,
    /// From here on, the text has nothing to fold or decode.
    one_reading_from: usize,
    /// Where the text ends, without a control sequence or an escape that is unfinished.
    finished_bytes: usize,
    /// Working space for the search, kept for its allocation.
    probe: String,
}

/// Some text, and the matches and pseudonyms in it.
pub(super) struct Scanned<'t, 'r> {
    pub(super) text: &'t str,
    pub(super) matches: Vec<Match<'r>>,
    pub(super) mentions: Vec<Mention<'r>>,
}

impl Lane {
    pub(super) fn new(zone: Zone) -> Self {
        Self {
            zone,
            template: EventTemplate::default(),
            gathered_for_trial: String::new(),
            text: String::new(),
            released: 0,
            searched_bytes: 0,
            plain_from: 0,
            one_reading_from: 0,
            finished_bytes: 0,
            probe: String::new(),
        }
    }

    pub(super) fn is_holding(&self) -> bool {
        self.released < self.text.len()
    }

    /// Adds a piece, and releases the text that nothing to come can change.
    pub(super) fn push<'r>(
        &mut self,
        detectors: &'r Detectors,
        pseudonyms: Option<&'r Pseudonyms>,
        piece: &str,
        is_last: bool,
    ) -> Scanned<'_, 'r> {
        self.drop_old_context();
        let known_bytes = self.finished_bytes;
        self.text.push_str(piece);
        self.finished_bytes += without_unfinished(&self.text[known_bytes..]).len();
        let finished = &self.text[..self.finished_bytes];
        if !keeps_one_reading(finished, known_bytes) {
            self.one_reading_from = self.text.len();
        }
        if !detectors.stays_plain(finished, known_bytes) {
            self.plain_from = self.text.len();
        }
        if !is_last && !self.is_worth_searching() {
            return Scanned { text: "", matches: Vec::new(), mentions: Vec::new() };
        }
        let from = self.released;
        let Settled { mut end, matches } = self.settle(detectors, is_last);
        let mut mentions = Vec::new();
        if let Some(pseudonyms) = pseudonyms
            && end > from
        {
            mentions = pseudonyms.mentions(&self.text, from);
            if !is_last {
                let open = pseudonyms.open_from(&self.text, from).unwrap_or(end);
                end = between_values(end.min(open), &matches, &mentions);
            }
        }
        self.released = end.max(from);
        self.searched_bytes = self.text.len() - self.released;
        let released = from..self.released;
        mentions.retain(|mention| mention.span.end <= released.end);
        for Mention { span, .. } in &mut mentions {
            *span = span.start - from..span.end - from;
        }
        Scanned { text: &self.text[released.clone()], matches: within(matches, released), mentions }
    }

    fn drop_old_context(&mut self) {
        let keeping = |bytes| self.text.floor_char_boundary(self.released.saturating_sub(bytes));
        let mut dropped = keeping(CONTEXT_BYTES);
        if dropped > 0 && self.one_reading_from > 0 {
            dropped = context_start(&self.text[..self.released], CONTEXT_BYTES)
                .max(keeping(WRITTEN_CONTEXT_BYTES_MAX));
        }
        self.text.drain(..dropped);
        self.released -= dropped;
        self.plain_from = self.plain_from.saturating_sub(dropped);
        self.one_reading_from = self.one_reading_from.saturating_sub(dropped);
        self.finished_bytes = self.finished_bytes.saturating_sub(dropped);
    }

    fn is_worth_searching(&self) -> bool {
        let held_bytes = self.text.len() - self.released;
        self.searched_bytes <= EAGER_BYTES_MAX || held_bytes >= self.searched_bytes * 9 / 8
    }

    fn settle<'r>(&mut self, detectors: &'r Detectors, is_last: bool) -> Settled<'r> {
        if !is_last {
            let finished = &self.text[..self.finished_bytes];
            let from = self.released.min(finished.len());
            let settled = if self.one_reading_from > 0 {
                detectors.settled(&self.text, self.released, &mut self.probe)
            } else if self.plain_from > 0 {
                detectors.settled_in_one_reading(finished, from, &mut self.probe)
            } else {
                detectors.settled_in_plain(finished, from)
            };
            if self.text.len() - settled.end.max(self.released) <= HELD_BYTES_MAX {
                return settled;
            }
        }
        Settled { end: self.text.len(), matches: detectors.find(&self.text, "") }
    }

    /// What is held, and its matches if the text were to end here.
    pub(super) fn held<'r>(&self, detectors: &'r Detectors) -> Scanned<'_, 'r> {
        let held = self.released..self.text.len();
        let matches = detectors.find(&self.text, "");
        Scanned {
            text: &self.text[held.clone()],
            matches: within(matches, held),
            mentions: Vec::new(),
        }
    }
}

/// The last place up to `end` that cuts no match and no pseudonym in two.
fn between_values(mut end: usize, matches: &[Match<'_>], mentions: &[Mention<'_>]) -> usize {
    let of_matches = matches.iter().map(|found| &found.span);
    let mut spans: Vec<_> =
        of_matches.chain(mentions.iter().map(|mention| &mention.span)).collect();
    spans.sort_by_key(|span| span.start);
    for span in spans.iter().rev() {
        if span.end > end {
            end = end.min(span.start);
        }
    }
    end
}

/// A match that began in text which has gone keeps its remainder.
fn within(mut matches: Vec<Match<'_>>, part: Range<usize>) -> Vec<Match<'_>> {
    matches.retain(|found| found.span.end > part.start && found.span.end <= part.end);
    for Match { span, .. } in &mut matches {
        *span = span.start.saturating_sub(part.start)..span.end - part.start;
    }
    matches
}
