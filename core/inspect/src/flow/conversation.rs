//! Looks a value up in a conversation, and says whose it is.

use std::cell::OnceCell;
use std::ops::Range;

use memchr::memmem;
use percent_encoding::percent_decode_str;
use talon_domain::flow::Origin;

use super::corpus::{Corpus, SEPARATOR};
use super::history::{Author, Part};
use super::value::WantedValue;

/// A shorter value would turn up by chance in the letters and digits of what the model wrote.
const LOOSE_MATCH_BYTES_MIN: usize = 8;
/// No address, account or host is longer, and the search for pieces takes time for each byte and argument.
const PIECED_VALUE_BYTES_MAX: usize = 256;
/// Shorter numbers, such as those of pages, would add up to any account's number by chance.
const PIECE_DIGITS_MIN: usize = 3;
const YEAR_DIGITS: usize = 4;

/// A value's origin, with the tool whose result holds it.
#[derive(Clone, Copy)]
pub(super) struct Found<'d> {
    pub(super) origin: Origin,
    /// This is empty if no tool's result holds it, or that tool's name is not known.
    pub(super) tool: &'d str,
}

impl From<Origin> for Found<'_> {
    fn from(origin: Origin) -> Self {
        Self { origin, tool: "" }
    }
}

/// Each class of text is gathered only when a value is not found in the classes before it.
pub(super) struct Conversation<'d> {
    parts: Vec<Part<'d>>,
    of_user: OnceCell<Corpus>,
    of_trusted_tools: OnceCell<Corpus>,
    of_untrusted_tools: OnceCell<Corpus>,
    of_model: OnceCell<ModelWriting>,
}

impl<'d> Conversation<'d> {
    pub(super) fn new(parts: Vec<Part<'d>>) -> Self {
        Self {
            parts,
            of_user: OnceCell::new(),
            of_trusted_tools: OnceCell::new(),
            of_untrusted_tools: OnceCell::new(),
            of_model: OnceCell::new(),
        }
    }

    pub(super) fn origin_of(&self, value: &WantedValue) -> Found<'d> {
        let of_user = self.of_user.get_or_init(|| self.corpus_of(|author| author == Author::User));
        if value.first_in(of_user).is_some() {
            return Origin::User.into();
        }
        if let Some(found) = self.in_trusted_result(value) {
            return found;
        }
        let is_untrusted = |author| matches!(author, Author::UntrustedTool(_));
        let untrusted = self.of_untrusted_tools.get_or_init(|| self.corpus_of(is_untrusted));
        if let Some(offset) = value.first_in(untrusted) {
            let tool = self.tool_at(untrusted.place_at(offset));
            return Found { origin: Origin::UntrustedResult, tool };
        }
        let is_all_seen = self.parts.iter().all(|part| part.author != Author::Unseen);
        if is_all_seen { Origin::Model.into() } else { Origin::Unknown.into() }
    }

    /// A tool may only repeat what the model gave it or another tool. So the first result that holds the
    /// value counts only if the model had not written the value by then.
    fn in_trusted_result(&self, value: &WantedValue) -> Option<Found<'d>> {
        let is_trusted = |author| matches!(author, Author::TrustedTool(_));
        let trusted = self.of_trusted_tools.get_or_init(|| self.corpus_of(is_trusted));
        let place = trusted.place_at(value.first_in(trusted)?);
        if self.model_writing().holds_before(value, place) {
            return None;
        }
        Some(Found { origin: Origin::TrustedResult, tool: self.tool_at(place) })
    }

    /// Whether the model has given the value to any tool so far.
    pub(super) fn has_model_written(&self, value: &WantedValue) -> bool {
        self.model_writing().holds_before(value, self.parts.len())
    }

    fn model_writing(&self) -> &ModelWriting {
        let is_the_models = |author| author == Author::Model;
        self.of_model.get_or_init(|| ModelWriting::new(self.corpus_of(is_the_models)))
    }

    fn corpus_of(&self, is_wanted: impl Fn(Author<'d>) -> bool) -> Corpus {
        let wanted = self.parts.iter().enumerate().filter(|(_, part)| is_wanted(part.author));
        Corpus::of(wanted.map(|(place, part)| (place, part.content)))
    }

    fn tool_at(&self, place: usize) -> &'d str {
        match self.parts[place].author {
            Author::TrustedTool(name) | Author::UntrustedTool(name) => name,
            Author::User | Author::Model | Author::Unseen => "",
        }
    }
}

/// What the model has given to tools. A tool may tidy its input or join its arguments, so a value is also
/// looked for by its letters and digits alone.
struct ModelWriting {
    corpus: Corpus,
    /// The letters and digits of every argument, end to end and in lower case.
    letters: Vec<u8>,
    arguments: Vec<WrittenArgument>,
}

struct WrittenArgument {
    offset_in_corpus: usize,
    letters: Range<usize>,
}

impl ModelWriting {
    fn new(corpus: Corpus) -> Self {
        let mut letters = Vec::with_capacity(corpus.text.len());
        let mut arguments = Vec::new();
        let mut offset_in_corpus = 0;
        for argument in corpus.text.split(SEPARATOR) {
            let start = letters.len();
            letters.extend(letters_of(argument));
            arguments.push(WrittenArgument { offset_in_corpus, letters: start..letters.len() });
            offset_in_corpus += argument.len() + 1;
        }
        Self { corpus, letters, arguments }
    }

    fn holds_before(&self, value: &WantedValue, place: usize) -> bool {
        let end = self.corpus.end_before(place);
        if value.first_in(&self.corpus).is_some_and(|offset| offset < end) {
            return true;
        }
        let wanted: Vec<u8> = letters_of(value.key()).collect();
        if wanted.len() < LOOSE_MATCH_BYTES_MIN {
            return holds_word(&self.corpus.folded[..end], &value.key().to_ascii_lowercase());
        }
        let count = self.arguments.partition_point(|argument| argument.offset_in_corpus < end);
        let earlier = &self.arguments[..count];
        let letters = &self.letters[..earlier.last().map_or(0, |last| last.letters.end)];
        memmem::find(letters, &wanted).is_some()
            || (wanted.len() <= PIECED_VALUE_BYTES_MAX && self.add_up_to(earlier, &wanted))
    }

    /// Whether the value can be put together from whole arguments, such as a name and a domain.
    fn add_up_to(&self, arguments: &[WrittenArgument], wanted: &[u8]) -> bool {
        let mut is_covered = vec![false; wanted.len()];
        for argument in arguments {
            let piece = &self.letters[argument.letters.clone()];
            // Most arguments are no part of the value, and this is quicker than preparing a search.
            let may_be_a_part = (1..wanted.len()).contains(&piece.len())
                && piece.iter().all(|letter| wanted.contains(letter));
            let is_a_small_number =
                piece.len() < PIECE_DIGITS_MIN && piece.iter().all(u8::is_ascii_digit);
            if may_be_a_part && !is_a_small_number {
                for start in memmem::find_iter(wanted, piece) {
                    is_covered[start..start + piece.len()].fill(true);
                }
            }
        }
        !is_covered.contains(&false)
    }
}

/// Whether a word stands between any marks at all, as `eve` does in `users/eve.txt`. A number that could be
/// a part of a date is no word.
fn holds_word(text: &str, word: &str) -> bool {
    let stands_alone = |start: usize| {
        !text[..start].ends_with(char::is_alphanumeric)
            && !text[start + word.len()..].starts_with(char::is_alphanumeric)
    };
    let is_a_word = word.contains(char::is_alphabetic) || word.len() > YEAR_DIGITS;
    is_a_word && memmem::find_iter(text.as_bytes(), word).any(stands_alone)
}

/// The letters and digits of a text in lower case, once its percent escapes are undone.
fn letters_of(text: &str) -> impl Iterator<Item = u8> {
    let kept =
        percent_decode_str(text).filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    kept.map(|byte| byte.to_ascii_lowercase())
}
