//! An operator's own recognizers.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::util::pool::Pool;
use regex_automata::{Anchored, Input, MatchKind};
use talon_domain::content::{Pattern, Recognizer};
use talon_domain::ids::Label;

use super::context::{Text, Words};
use super::rules::{Match, Rule, built_in_rules};

/// The memory of one compiled pattern, which bounds the time that it takes for each byte.
const PATTERN_BYTES_MAX: usize = 256 * 1024;
const PATTERNS_MAX: usize = 32;
const CONTEXT_REACH_BYTES: usize = 100;

/// A recognizer that cannot be used. Its message names the recognizer and what to change.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("recognizer `{name}` {cause}")]
pub struct InvalidRecognizer {
    name: Label,
    cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
enum Cause {
    #[error("is one too many: an agent may have {}", Recognizer::PER_AGENT_MAX)]
    TooMany,
    #[error("has the name of another rule; rename it")]
    NameTaken,
    #[error("must have 1 to {PATTERNS_MAX} patterns")]
    PatternCount,
    #[error("has a pattern that does not compile: {0}")]
    Syntax(String),
    #[error(
        "has a pattern that compiles to over {PATTERN_BYTES_MAX} bytes; shorten its repetitions"
    )]
    TooLarge,
    #[error("has a pattern that matches empty text; make it demand a character")]
    MatchesEmpty,
    #[error("has a pattern that needs context, and no context words; add some")]
    NoContext,
}

impl From<regex::Error> for Cause {
    fn from(error: regex::Error) -> Self {
        match error {
            regex::Error::CompiledTooBig(_) => Self::TooLarge,
            other => Self::Syntax(other.to_string()),
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Custom {
    pub(super) rule: Rule,
    patterns: Vec<CompiledPattern>,
    /// One automaton serves all the patterns.
    unfinished: Arc<Unfinished>,
}

#[derive(Debug, Clone)]
struct CompiledPattern {
    regex: Regex,
    /// A match counts only near one of these words. `None` needs no context.
    words: Option<Words>,
}

impl CompiledPattern {
    fn new(pattern: &Pattern, context: Option<&Words>) -> Result<Self, Cause> {
        let source = with_ascii_classes(&pattern.regex);
        let regex = RegexBuilder::new(&source).size_limit(PATTERN_BYTES_MAX).build()?;
        if regex.is_match("") {
            return Err(Cause::MatchesEmpty);
        }
        if !pattern.needs_context {
            return Ok(Self { regex, words: None });
        }
        let words = context.ok_or(Cause::NoContext)?;
        Ok(Self { regex, words: Some(words.clone()) })
    }
}

/// `None` if the recognizer lists no word.
fn context_words(listed: &[String]) -> Result<Option<Words>, Cause> {
    let words = listed.iter().map(|word| word.trim()).filter(|word| !word.is_empty());
    if words.clone().next().is_none() {
        return Ok(None);
    }
    Ok(Some(Words::new(words, CONTEXT_REACH_BYTES)?))
}

/// Tells whether text is the start of a match, which the `regex` crate does not.
#[derive(Debug)]
pub(super) struct Unfinished {
    automaton: DFA,
    caches: Pool<Option<Cache>>,
}

impl Unfinished {
    fn new(sources: &[&str]) -> Option<Self> {
        let config = DFA::config().match_kind(MatchKind::All).skip_cache_capacity_check(true);
        let automaton =
            DFA::builder().configure(config.unicode_word_boundary(true)).build_many(sources);
        Some(Self { automaton: automaton.ok()?, caches: Pool::new(|| None) })
    }

    /// For a built-in pattern, whose classes are ASCII.
    pub(super) fn built_in(source: &str) -> Self {
        Self::new(&[&format!("(?-u:{source})")]).expect("a built-in pattern compiles")
    }

    /// The first of these places where a match could start, and end with the text, after it or one
    /// byte before it.
    pub(super) fn first_among(
        &self,
        text: &str,
        starts: impl IntoIterator<Item = usize>,
    ) -> Option<usize> {
        let mut cache = self.caches.get();
        let cache = cache.get_or_insert_with(|| self.automaton.create_cache());
        starts.into_iter().find(|start| self.lives_from(cache, text, *start) != Some(false))
    }

    /// `None` if the automaton cannot tell.
    fn lives_from(&self, cache: &mut Cache, text: &str, start: usize) -> Option<bool> {
        let input = Input::new(text).range(start..).anchored(Anchored::Yes);
        let mut state = self.automaton.start_state_forward(cache, &input).ok()?;
        for &byte in &text.as_bytes()[start..] {
            state = self.automaton.next_state(cache, state, byte).ok()?;
            if state.is_quit() {
                return None;
            }
            if state.is_dead() {
                return Some(false);
            }
        }
        Some(true)
    }
}

pub(super) fn compile(recognizers: &[Recognizer]) -> Result<Vec<Custom>, InvalidRecognizer> {
    let mut compiled = Vec::new();
    for (index, recognizer) in recognizers.iter().enumerate() {
        let invalid = |cause| InvalidRecognizer { name: recognizer.name.clone(), cause };
        compiled.push(Custom::new(recognizer, &recognizers[..index]).map_err(invalid)?);
    }
    Ok(compiled)
}

impl Custom {
    fn new(recognizer: &Recognizer, earlier: &[Recognizer]) -> Result<Self, Cause> {
        let Recognizer { name, entity, tier, patterns, context } = recognizer;
        if earlier.len() >= Recognizer::PER_AGENT_MAX {
            return Err(Cause::TooMany);
        }
        // A finding is known by its rule's name, so two rules of one name would be counted as one.
        if earlier.iter().any(|other| other.name == *name) || is_reserved(name.as_str()) {
            return Err(Cause::NameTaken);
        }
        if !(1..=PATTERNS_MAX).contains(&patterns.len()) {
            return Err(Cause::PatternCount);
        }
        let words = context_words(context)?;
        let patterns = patterns.iter().map(|pattern| CompiledPattern::new(pattern, words.as_ref()));
        let patterns = patterns.collect::<Result<Vec<_>, _>>()?;
        let rule = Rule { name: name.clone(), entity: entity.clone(), tier: *tier, detector: None };
        let sources: Vec<_> = patterns.iter().map(|pattern| pattern.regex.as_str()).collect();
        let unfinished = Unfinished::new(&sources).ok_or(Cause::TooLarge)?.into();
        Ok(Self { rule, patterns, unfinished })
    }

    /// The first place, from `from` on, where a match could start and run past the end of the text.
    pub(super) fn open_from(&self, text: &str, from: usize) -> Option<usize> {
        let starts = text[from..].char_indices().map(|(at, _)| from + at);
        self.unfinished.first_among(text, starts)
    }

    pub(super) fn find<'r>(&'r self, text: Text<'_>, matches: &mut Vec<Match<'r>>) {
        let mut spans = Vec::new();
        for CompiledPattern { regex, words } in &self.patterns {
            spans.extend(regex.find_iter(text.text).map(|found| found.range()).filter(|span| {
                !span.is_empty() && words.as_ref().is_none_or(|words| words.are_near(text, span))
            }));
        }
        // A value that two of the patterns match is counted once.
        spans.sort_by_key(|span| (span.start, span.end));
        spans.dedup();
        matches.extend(spans.into_iter().map(|span| Match { span, rule: &self.rule }));
    }
}

/// Whether a built-in rule has this name. Those that came after the first release are left out, since
/// an operator's recognizer may have had the name before them.
fn is_reserved(name: &str) -> bool {
    const LATER_RULES: [&str; 3] = ["WEBHOOK_URL", "LABELLED_SECRET", "URL_PASSWORD"];
    built_in_rules().any(|(rule, _)| rule == name) && !LATER_RULES.contains(&name)
}

/// Gives `\b`, `\d` and `\w` their meaning in RE2, for which existing recognizers were written.
/// The Unicode `\b` would also make a search of non-ASCII text some seventy times slower.
fn with_ascii_classes(source: &str) -> String {
    let mut rewritten = String::new();
    let mut characters = source.chars();
    while let Some(character) = characters.next() {
        let escaped = if character == '\\' { characters.next() } else { None };
        match escaped {
            Some('b') => rewritten.push_str(r"(?-u:\b)"),
            Some('B') => rewritten.push_str(r"(?-u:\B)"),
            Some('d') => rewritten.push_str("[0-9]"),
            Some('D') => rewritten.push_str("[^0-9]"),
            Some('w') => rewritten.push_str("[0-9A-Za-z_]"),
            Some('W') => rewritten.push_str("[^0-9A-Za-z_]"),
            Some(other) => rewritten.extend([character, other]),
            None => rewritten.push(character),
        }
    }
    rewritten
}
