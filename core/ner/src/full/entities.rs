//! Joins the model's guesses for tokens into entities made of whole words.
//!
//! The model's own marks for where an entity begins are not used. Models for personal data begin
//! anew at each part of a name, and some models do so at each piece of a word.

use std::ops::Range;

use super::labels::Guess;
use super::words::words;
use crate::{Entity, Kind};

/// A longer word is data, such as a hash, and BERT's tokenizer does not read it at all.
const WORD_BYTES_MAX: usize = 100;

/// How far to look for the quote that closes a string in source code.
const STRING_CHARS_MAX: usize = 200;

/// The small words inside names, as in `Anna van der Berg`.
const PARTICLES: &[&str] = &[
    "al", "bin", "da", "de", "del", "della", "den", "der", "di", "dos", "du", "el", "ibn", "la",
    "le", "ten", "ter", "van", "von", "zu",
];

/// What follows the apostrophe in an English possessive or contraction.
const ENDINGS: &[&str] = &["s", "d", "ll", "m", "re", "t", "ve"];

/// Words whose full stop does not end a name, as in `St. Louis`.
const ABBREVIATIONS: &[&str] = &["Dr", "Ft", "Mr", "Mrs", "Ms", "Mt", "Prof", "St", "Ste"];

struct Word<'a> {
    text: &'a str,
    span: Range<usize>,
    /// What lies between the word before and this one.
    link: Link,
    guess: Option<Guess>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Link {
    /// A space, or nothing at all in a script without spaces.
    Space,
    /// A hyphen or an apostrophe, as in `Jean-Luc` and `O'Brien`.
    Compound,
    /// The full stop of an initial or an abbreviation.
    FullStop,
    /// Anything that an entity must not hold.
    Break,
}

/// `plain` is `text` with its noise blanked. There is a guess for each of the tokens' spans.
pub(super) fn entities(
    text: &str,
    plain: &str,
    token_spans: &[Range<usize>],
    guesses: &[Option<Guess>],
) -> Vec<Entity> {
    let mut words = guess_words(text, plain, token_spans, guesses);
    complete_compounds_and_initials(&mut words);
    complete_particles(&mut words);
    let mut entities = join(&words);
    entities.retain(|entity| is_plausible(entity.kind, &text[entity.span.clone()]));
    entities
}

/// Gives each word the guess for its first token, which is the one that models are trained on.
fn guess_words<'a>(
    text: &'a str,
    plain: &str,
    token_spans: &[Range<usize>],
    guesses: &[Option<Guess>],
) -> Vec<Word<'a>> {
    let mut tokens = token_spans.iter().zip(guesses).peekable();
    let mut found: Vec<Word> = Vec::new();
    for span in words(plain) {
        while tokens.next_if(|(token, _)| token.end <= span.start).is_some() {}
        let first_token = tokens.peek().filter(|(token, _)| token.start < span.end);
        let guess = first_token.and_then(|(_, guess)| **guess);
        let link = found.last().map_or(Link::Break, |before| link(text, before, span.start));
        if span.len() <= WORD_BYTES_MAX && !is_ending(text, &span) {
            found.push(Word { text: &text[span.clone()], span, link, guess });
        }
    }
    found
}

fn is_ending(text: &str, word: &Range<usize>) -> bool {
    let before_apostrophe = text[..word.start].strip_suffix(['\'', '’']);
    before_apostrophe.is_some_and(|before| before.ends_with(char::is_alphanumeric))
        && ENDINGS.iter().any(|ending| ending.eq_ignore_ascii_case(&text[word.clone()]))
}

fn link(text: &str, before: &Word, next_start: usize) -> Link {
    let is_between_letters = before.text.ends_with(char::is_alphabetic)
        && text[next_start..].starts_with(char::is_alphabetic);
    match &text[before.span.end..next_start] {
        "" | " " | "\u{a0}" | "\u{202f}" | "·" | "・" => Link::Space,
        "-" | "\u{2010}" | "\u{2011}" => Link::Compound,
        "’" if is_between_letters => Link::Compound,
        "'" if is_between_letters && !opens_string(before.text, &text[next_start..]) => {
            Link::Compound
        }
        "." | ". " if is_initial(before.text) || ABBREVIATIONS.contains(&before.text) => {
            Link::FullStop
        }
        _ => Link::Break,
    }
}

/// Whether the apostrophe between these two could be a quote, as in Python's `f'Anna'` or SQL's
/// `N'Anna'`. No language has the prefixes of `O'Brien` and `D'Angelo`.
fn opens_string(prefix: &str, rest: &str) -> bool {
    if matches!(prefix, "O" | "D" | "d") {
        return false;
    }
    let mut line = rest.chars().take(STRING_CHARS_MAX).take_while(|&character| character != '\n');
    let has_quote = line.any(|character| character == '\'');
    has_quote && !line.next().is_some_and(char::is_alphabetic)
}

fn is_initial(word: &str) -> bool {
    word.chars().count() == 1 && word.starts_with(char::is_uppercase)
}

fn is_person(word: &Word) -> bool {
    word.guess.is_some_and(|guess| guess.kind == Kind::Person)
}

/// Models often label only a part of `Jean-Luc` or `J. R. Smith`. `Oslo-based` stays as it is.
fn complete_compounds_and_initials(words: &mut [Word]) {
    let is_capitalised = |word: &Word| word.text.starts_with(char::is_uppercase);
    for index in (1..words.len()).rev() {
        let (before, word) = (&words[index - 1], &words[index]);
        let belongs = match word.link {
            Link::Compound => is_capitalised(before),
            Link::FullStop => is_initial(before.text) && is_person(word),
            Link::Space | Link::Break => false,
        };
        if belongs && before.guess.is_none() {
            words[index - 1].guess = word.guess;
        }
    }
    for index in 1..words.len() {
        let (before, word) = (&words[index - 1], &words[index]);
        if word.link == Link::Compound
            && is_capitalised(word)
            && let Some(Guess { kind, score }) = before.guess
        {
            let own_score = word.guess.map_or(0.0, |guess| guess.score);
            words[index].guess = Some(Guess { kind, score: score.max(own_score) });
        }
    }
}

/// Takes in the particles that stand between two parts of a person's name.
fn complete_particles(words: &mut [Word]) {
    let is_particle = |word: &&Word| word.link != Link::Break && PARTICLES.contains(&word.text);
    for index in 0..words.len() {
        if !is_person(&words[index]) {
            continue;
        }
        let particle_count = words[index + 1..].iter().take(2).take_while(is_particle).count();
        let next = index + 1 + particle_count;
        if words.get(next).is_some_and(|word| word.link != Link::Break && is_person(word)) {
            let guess = words[index].guess;
            for particle in &mut words[index + 1..next] {
                particle.guess = guess;
            }
        }
    }
}

/// An entity has the score of its surest word, so that a doubtful word cannot hide a certain one.
fn join(words: &[Word]) -> Vec<Entity> {
    let mut entities: Vec<Entity> = Vec::new();
    let mut kind_before = None;
    for word in words {
        if let Some(Guess { kind, score }) = word.guess {
            match entities.last_mut() {
                Some(entity) if kind_before == Some(kind) && word.link != Link::Break => {
                    entity.span.end = word.span.end;
                    entity.score = entity.score.max(score);
                }
                _ => entities.push(Entity { span: word.span.clone(), kind, score }),
            }
        }
        kind_before = word.guess.map(|guess| guess.kind);
    }
    entities
}

/// A number, a title or one Latin letter names nobody, though it can be a part of an address.
fn is_plausible(kind: Kind, value: &str) -> bool {
    let could_be_name =
        value.len() > 1 && value.contains(char::is_alphabetic) && !ABBREVIATIONS.contains(&value);
    could_be_name || kind == Kind::StreetAddress
}
