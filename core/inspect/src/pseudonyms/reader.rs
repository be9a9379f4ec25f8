//! Reads one pseudonym as a model has written it.
//!
//! The tag identifies a pseudonym. What is left to decide is how much around the tag is the pseudonym's
//! own, and goes with it: its entity and its brackets, and never the model's own syntax.

use super::symbols::{Spelling, Symbol, is_separator, symbol};
use super::{Mention, Original, Pseudonyms, TAG_LETTERS};
use crate::escapes::Cursor;

/// How much of the word before an address is read, to tell whether it is a name.
const NAME_BYTES_MAX: usize = 64;
/// The most words, and letters in each, of a name that a model gives an entity.
const RENAMED_WORDS_MAX: usize = 4;
const RENAMED_LETTERS_MAX: usize = 20;
/// What follows the text of a link in Markdown.
const LINK_STARTS: &[&str] = &["(mailto:", "(tel:", "(http://", "(https://"];

/// What a pseudonym stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Brackets {
    None,
    Square,
    Angle,
    Braces,
    DoubleBraces,
}

/// Tries to read a mention that starts at one place.
pub(super) struct Reader<'t, 'p> {
    pseudonyms: &'p Pseudonyms,
    cursor: Cursor<'t>,
    /// The character before that place.
    previous: Symbol,
    /// The last escape that was read.
    spelling: Spelling,
}

impl<'t, 'p> Reader<'t, 'p> {
    pub(super) fn new(pseudonyms: &'p Pseudonyms, cursor: Cursor<'t>, previous: Symbol) -> Self {
        Self { pseudonyms, cursor, previous, spelling: Spelling::Plain }
    }

    /// Whether more text could put a mention here, or change the one that is here.
    pub(super) fn needs_more_text(mut self) -> bool {
        self.mention();
        self.cursor.ran_out
    }

    pub(super) fn mention(&mut self) -> Option<Mention<'p>> {
        let start = self.cursor.at;
        let before = self.cursor.before();
        let brackets = self.opening();
        let is_wrapped = brackets != Brackets::None;
        // `valid` does not end with the entity `id`.
        let is_inside_word =
            !is_wrapped && is_letter(self.previous.character) && self.cursor.peek()?.is_lowercase();
        let original = self
            .attempt(Self::tag)
            .or_else(|| if is_inside_word { None } else { self.named_tag(is_wrapped) })?;
        self.closing(brackets)?;
        let span = start..self.cursor.at;

        let are_brackets_syntax = match brackets {
            Brackets::Square => self.cursor.skip_any(LINK_STARTS),
            Brackets::Angle => original.value.contains('@') && ends_with_a_name(before),
            _ => false,
        };
        if are_brackets_syntax {
            return None;
        }
        // In `to%3DEMAIL_qhxkzmwdrt`, only what stands before the pseudonym shows that it is in a URL.
        let spelling =
            if self.spelling == Spelling::Plain { self.previous.spelling } else { self.spelling };
        Some(Mention { span, original, spelling })
    }

    /// Runs one way of reading, and stays in place if that finds nothing.
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.cursor.at;
        let spelling = self.spelling;
        let found = read(self);
        if found.is_none() {
            self.cursor.at = start;
            self.spelling = spelling;
        }
        found
    }

    /// Takes the next character if it passes the test.
    fn take(&mut self, test: impl FnOnce(char) -> bool) -> Option<char> {
        self.attempt(|reader| {
            let next = symbol(&mut reader.cursor)?;
            if next.spelling != Spelling::Plain {
                reader.spelling = next.spelling;
            }
            test(next.character).then_some(next.character)
        })
    }

    fn skip(&mut self, expected: char) -> bool {
        self.take(|next| next == expected).is_some()
    }

    fn opening(&mut self) -> Brackets {
        if self.skip('[') {
            self.skip(' ');
            return Brackets::Square;
        }
        // In `\textbf{…}` and `List<…>` the brackets are the model's own.
        if self.previous.character.is_ascii_alphanumeric() {
            return Brackets::None;
        }
        if self.skip('<') {
            return Brackets::Angle;
        }
        let brace = self.attempt(|reader| {
            reader.skip('$');
            reader.take(|next| next == '{')
        });
        if brace.is_none() {
            return Brackets::None;
        }
        if !self.skip('{') {
            return Brackets::Braces;
        }
        self.skip(' ');
        Brackets::DoubleBraces
    }

    fn closing(&mut self, brackets: Brackets) -> Option<()> {
        if matches!(brackets, Brackets::Square | Brackets::DoubleBraces) {
            self.skip(' ');
        }
        let closing = match brackets {
            Brackets::None => "",
            Brackets::Square => "]",
            Brackets::Angle => ">",
            Brackets::Braces => "}",
            Brackets::DoubleBraces => "}}",
        };
        closing.chars().all(|bracket| self.skip(bracket)).then_some(())
    }

    fn tag(&mut self) -> Option<&'p Original> {
        let rest = self.cursor.rest().as_bytes();
        let letters = rest.iter().take(TAG_LETTERS).take_while(|byte| byte.is_ascii_alphabetic());
        let letters = &rest[..letters.count()];
        if letters.len() < TAG_LETTERS {
            self.cursor.ran_out |=
                letters.len() == rest.len() && self.pseudonyms.has_tag_beginning(letters);
            return None;
        }
        self.cursor.at += TAG_LETTERS;
        self.pseudonyms.original(letters)
    }

    /// Reads a tag with a name before it.
    fn named_tag(&mut self, is_wrapped: bool) -> Option<&'p Original> {
        self.entity_and_tag(is_wrapped).or_else(|| self.renamed_entity_and_tag(is_wrapped))
    }

    /// Reads one of the request's entities, and a tag.
    fn entity_and_tag(&mut self, is_wrapped: bool) -> Option<&'p Original> {
        let pseudonyms = self.pseudonyms;
        pseudonyms.entities.iter().find_map(|entity| {
            self.attempt(|reader| {
                reader.entity_and_separator(entity, is_wrapped)?;
                reader.tag()
            })
        })
    }

    /// Outside brackets, `email qhx…` may be prose and `IBAN: qhx…` is a label, so those words stay.
    fn entity_and_separator(&mut self, entity: &str, is_wrapped: bool) -> Option<()> {
        let mut has_small_letter = false;
        let mut has_loose_separator = false;
        let is_loose = |separator: char| matches!(separator, ' ' | ':');
        for expected in entity.chars() {
            if is_separator(expected) {
                has_loose_separator |= self.take(is_separator).is_some_and(is_loose);
            } else {
                let letter = self.take(|next| next.eq_ignore_ascii_case(&expected))?;
                has_small_letter |= letter.is_ascii_lowercase();
            }
        }
        has_loose_separator |= self.take(is_separator).is_some_and(is_loose);
        if is_wrapped {
            self.skip(' ');
        }
        (is_wrapped || !has_small_letter || !has_loose_separator).then_some(())
    }

    /// Reads some words that the model has put in the entity's place, and a tag.
    fn renamed_entity_and_tag(&mut self, is_wrapped: bool) -> Option<&'p Original> {
        if !is_wrapped && is_letter(self.previous.character) {
            return None;
        }
        for _ in 0..RENAMED_WORDS_MAX {
            self.word_and_separator(is_wrapped)?;
            if let Some(original) = self.attempt(Self::tag) {
                return Some(original);
            }
            // In `invoice_IBAN_qhx…` the entity is there, and the first word is the model's own.
            if !is_wrapped && self.attempt(|reader| reader.entity_and_tag(false)).is_some() {
                return None;
            }
        }
        None
    }

    /// Only an underscore joins any word to a tag. In brackets, any separator joins one in capitals.
    fn word_and_separator(&mut self, is_wrapped: bool) -> Option<()> {
        let mut has_small_letter = self.take(is_letter)?.is_lowercase();
        for _ in 1..RENAMED_LETTERS_MAX {
            let Some(letter) = self.take(is_letter) else { break };
            has_small_letter |= letter.is_lowercase();
        }
        if is_wrapped && !has_small_letter {
            self.take(is_separator)?;
            self.skip(' ');
            return Some(());
        }
        self.skip('_').then_some(())
    }
}

/// Scripts that are written without spaces are left out, or a pseudonym would swallow its sentence.
fn is_letter(character: char) -> bool {
    character < '\u{530}' && character.is_alphabetic()
}

/// Whether an address in angle brackets would follow its owner's name, as in `To: Ana Lee <…>`.
fn ends_with_a_name(text: &str) -> bool {
    let near = text.floor_char_boundary(text.len().saturating_sub(NAME_BYTES_MAX));
    let Some(words) = text[near..].strip_suffix(' ') else { return false };
    let word = words.rsplit(char::is_whitespace).next().unwrap_or_default();
    let is_capitalised = word.trim_start_matches(['"', '\'']).starts_with(char::is_uppercase);
    word.ends_with(['"', ']']) || (is_capitalised && word.ends_with(char::is_alphabetic))
}
