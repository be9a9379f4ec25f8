//! Finds where the end of a stream's text could still become a match, or stop being one.
//!
//! Each rule says how far back its unfinished values reach. A rule that changes must keep its answer
//! here true, which the property test of streams checks.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::context::Text;
use super::normalise::normalised;
use super::{Detectors, Match, credentials, email, pattern, placeholder_name_bytes};

/// The longest identifier, and the group after it that could make it part of a row.
const NUMBER_REACH_BYTES: usize = 96;
const NEIGHBOURS_REACH_CHARACTERS: usize = 512;

/// The start of a number or code, and what could be its further groups.
static OPEN_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"(?:[A-Z]{2} )?[(+]*[A-Za-z]*\d";
    let more = r"(?:[\w().+/:*%-]| (?:\(|[A-Fa-f]*\d|[A-Z](?:[\d._-]| \d)))*";
    let end = r"(?: [A-Z] ?| [A-Fa-f]*|,(?:\n\s*)?)?";
    let iban = r"(?i:[a-z]{2}\d\d(?:[ -][a-z\d]{4})*[ -][a-z\d]{0,4}[._-]?)";
    pattern(&format!(r"(?:{start}{more}{end}|{iban}|[A-Z]{{2}} [A-Z]{{0,2}}|[(+]{{1,2}})$"))
});

fn open_number(text: &str) -> Option<usize> {
    let near = text.len().saturating_sub(NUMBER_REACH_BYTES);
    OPEN_NUMBER.find(&text.as_bytes()[near..]).map(|it| near + it.start())
}

/// A value that touches another is found only once the other is, so the two wait together.
fn with_neighbours(text: &str, start: usize) -> usize {
    let before = text[..start].char_indices().rev().take(NEIGHBOURS_REACH_CHARACTERS);
    let run = before.take_while(|&(_, it)| email::is_in_word(it) || ":/()=".contains(it)).last();
    let holds_a_value =
        |at: &usize| text[*at..start].contains(|it: char| it.is_ascii_digit() || it == '@');
    let Some(run) = run.map(|(at, _)| at).filter(holds_a_value) else { return start };
    let first_word = run + text[run..start].bytes().take_while(u8::is_ascii_digit).count();
    open_number(&text[..first_word]).map_or(run, |it| it.min(run))
}

impl Detectors {
    /// How much of the text is settled whatever follows it, and the matches in that part.
    /// What is before `from` is only context.
    pub(crate) fn settled(&self, text: &str, from: usize) -> (usize, Vec<Match<'_>>) {
        let Some((normal, offsets)) = normalised(text) else {
            return self.settled_in_normal(text, from);
        };
        let from = normalised(&text[..from]).map_or(from, |(before, _)| before.len());
        let (cut, mut matches) = self.settled_in_normal(&normal, from);
        matches.iter_mut().for_each(|found| found.span = offsets.original(&found.span));
        (offsets.original(&(cut..cut)).start, matches)
    }

    fn settled_in_normal(&self, text: &str, from: usize) -> (usize, Vec<Match<'_>>) {
        let is_open = |at: &usize| at + 1 + placeholder_name_bytes(&text[at + 1..]) == text.len();
        let bracket = text.rfind('[').filter(is_open);
        let own = self.custom.iter().map(|custom| custom.open_from(text, from));
        let starts =
            [bracket, open_number(text), credentials::open_from(text)].into_iter().chain(own);
        let mut cut =
            with_neighbours(text, starts.flatten().fold(email::open_from(text), usize::min));

        // An unfinished word or placeholder is no context: `tin` may become `tiny`.
        let mut probe = text.to_owned();
        match bracket {
            Some(at) => probe.truncate(at + 1),
            None if text.ends_with(|it: char| it.is_ascii_alphabetic()) => probe.push('q'),
            None => {}
        }
        let possible = self.find_in_normal(Text { goes_on: true, ..Text::new(&probe, "") });
        if possible.is_empty() {
            return (cut, possible);
        }
        let mut matches = self.find_in_normal(Text::new(&probe, ""));
        let is_sure = |it: &Match<'_>| {
            matches.iter().any(|sure| sure.span == it.span && sure.rule.name == it.rule.name)
        };
        let unsure = possible.iter().filter(|it| it.span.end > from && !is_sure(it));
        cut = unsure.map(|it| with_neighbours(text, it.span.start)).fold(cut, usize::min);
        matches.sort_by_key(|found| found.span.start);
        for found in matches.iter().rev() {
            if found.span.end > cut {
                cut = cut.min(found.span.start);
            }
        }
        matches.retain(|found| found.span.end <= cut);
        (cut, matches)
    }
}
