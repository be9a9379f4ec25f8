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

/// The start of a number or code, and what could be its further groups.
static OPEN_NUMBER: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"(?:[A-Z]{2} )?[(+]*[A-Za-z]*\d";
    let more = r"(?:[\w().+/:*%-]| (?:\(|[A-Fa-f]*\d|[A-Z](?:[\d._-]| \d)))*";
    let end = r"(?: [A-Z] ?| [A-Fa-f]*|,(?:\n\s*)?)?";
    let iban = r"(?i:[a-z]{2}\d\d(?:[ -][a-z\d]{4})*[ -][a-z\d]{0,4}[._-]?)";
    pattern(&format!(r"(?:{start}{more}{end}|{iban}|[A-Z]{{2}} [A-Z]{{0,2}}|[(+]{{1,2}})$"))
});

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
        let near = text.len().saturating_sub(NUMBER_REACH_BYTES);
        let number = OPEN_NUMBER.find(&text.as_bytes()[near..]).map(|it| near + it.start());
        let own = self.custom.iter().map(|custom| custom.open_from(text, from));
        let starts = [bracket, number, credentials::open_from(text)].into_iter().chain(own);
        let mut cut = starts.flatten().fold(email::open_from(text), usize::min);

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
        cut = unsure.map(|it| it.span.start).fold(cut, usize::min);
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
