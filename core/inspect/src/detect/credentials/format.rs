//! Describes the shape of a vendor's token as data, and reads a token of that shape.

use std::ops::{Range, RangeInclusive};

use super::lookalikes::is_public;
use super::randomness::{is_random, reads_as_words};
use super::samples::is_crossed_out;
use crate::detect::rules::BuiltIn;

/// A set of bytes.
pub(super) struct Alphabet([bool; 256]);

impl Alphabet {
    pub(super) const fn of(parts: &[&str]) -> Self {
        let mut members = [false; 256];
        let mut part = 0;
        while part < parts.len() {
            let mut at = 0;
            while at < parts[part].len() {
                members[parts[part].as_bytes()[at] as usize] = true;
                at += 1;
            }
            part += 1;
        }
        Self(members)
    }

    pub(super) fn has(&self, byte: u8) -> bool {
        self.0[usize::from(byte)]
    }

    /// How many bytes at the start of the text are members.
    pub(super) fn run_length(&self, text: &[u8]) -> usize {
        text.iter().take_while(|byte| self.has(**byte)).count()
    }

    /// How many bytes at the end of the text are members.
    pub(super) fn run_length_back(&self, text: &[u8]) -> usize {
        text.iter().rev().take_while(|byte| self.has(**byte)).count()
    }
}

const DIGITS: &str = "0123456789";
const SMALL: &str = "abcdefghijklmnopqrstuvwxyz";
const CAPITALS: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZ";

/// Letters, digits and these marks.
pub(super) const fn alphanumeric_and(marks: &str) -> Alphabet {
    Alphabet::of(&[DIGITS, SMALL, CAPITALS, marks])
}

pub(super) const DECIMAL: &Alphabet = &Alphabet::of(&[DIGITS]);
pub(super) const HEX: &Alphabet = &Alphabet::of(&[DIGITS, "abcdefABCDEF"]);
/// Hex in groups, such as a UUID.
pub(super) const HEX_GROUPS: &Alphabet = &Alphabet::of(&[DIGITS, "abcdefABCDEF-"]);
pub(super) const LOWER: &Alphabet = &Alphabet::of(&[DIGITS, SMALL]);
pub(super) const UPPER: &Alphabet = &Alphabet::of(&[DIGITS, CAPITALS]);
pub(super) const UPPER_GROUPS: &Alphabet = &Alphabet::of(&[DIGITS, CAPITALS, "-"]);
pub(super) const BASE62: &Alphabet = &alphanumeric_and("");
pub(super) const BASE64: &Alphabet = &alphanumeric_and("+/=");
pub(super) const URL_SAFE: &Alphabet = &alphanumeric_and("-_");
/// Base64 in either of its alphabets, with padding.
pub(super) const ANY_BASE64: &Alphabet = &alphanumeric_and("+/-_=");
pub(super) const DOTTED: &Alphabet = &alphanumeric_and("-_.");
pub(super) const DOTTED_PADDED: &Alphabet = &alphanumeric_and("-_.=");
pub(super) const DOTTED_BASE64: &Alphabet = &alphanumeric_and("+/-_=.");
pub(super) const URL_PATH: &Alphabet = &alphanumeric_and("-_/@+=%");

/// The upper length of a body that has none.
pub(super) const ANY: usize = usize::MAX;

/// What the body must be like, beyond its alphabet and length.
#[derive(Clone, Copy)]
enum BodyCheck {
    /// The shape is so narrow that no name has it.
    Nothing,
    /// A name in source code may begin with any marker, as `hf_transportFormatCombinationSet` does.
    NoWords,
    /// The marker is so short that the body must make the case.
    Random,
}

/// A kind of token: a marker, the body after it, and perhaps a lead before it.
pub(super) struct Format {
    /// It documents the table, and names the row when a test fails.
    #[cfg_attr(not(test), expect(dead_code))]
    pub(super) vendor: &'static str,
    /// The alternatives are separated by spaces.
    pub(super) markers: &'static str,
    pub(super) alphabet: &'static Alphabet,
    pub(super) lengths: RangeInclusive<usize>,
    /// The alphabet and the length of what stands before the marker, if the token begins earlier.
    pub(super) lead: Option<(&'static Alphabet, RangeInclusive<usize>)>,
    /// How many dots the body has, if that is fixed.
    pub(super) dots: Option<RangeInclusive<usize>>,
    body_check: BodyCheck,
    /// Whether a name may run into the marker, as in `cache_key-…`.
    may_end_a_name: bool,
}

pub(super) const fn token(
    vendor: &'static str,
    markers: &'static str,
    alphabet: &'static Alphabet,
    lengths: RangeInclusive<usize>,
) -> Format {
    Format {
        vendor,
        markers,
        alphabet,
        lengths,
        lead: None,
        dots: None,
        body_check: BodyCheck::NoWords,
        may_end_a_name: true,
    }
}

impl Format {
    /// The marker stands inside the token, and must begin with a byte that is no letter or digit.
    pub(super) const fn after(
        self,
        lead: &'static Alphabet,
        lengths: RangeInclusive<usize>,
    ) -> Self {
        Self { lead: Some((lead, lengths)), ..self }
    }

    pub(super) const fn with_dots(self, dots: RangeInclusive<usize>) -> Self {
        Self { dots: Some(dots), ..self }
    }

    pub(super) const fn only_if_random(self) -> Self {
        Self { body_check: BodyCheck::Random, ..self }
    }

    pub(super) const fn even_if_words(self) -> Self {
        Self { body_check: BodyCheck::Nothing, ..self }
    }

    /// For a marker that is a common word, with a body that could be an id or a digest.
    pub(super) const fn only_alone(self) -> Self {
        Self { may_end_a_name: false, ..self }
    }

    /// Whether what precedes the token makes it a part of something else.
    fn is_continuation(&self, earlier: &[u8]) -> bool {
        /// A long enough stretch of base64 holds every short marker after some `+` or `/`.
        const BLOB_BYTES: usize = 32;
        match earlier {
            [.., last, b'-' | b'_' | b'.'] => last.is_ascii_alphanumeric() && !self.may_end_a_name,
            [.., b'+' | b'/'] if !self.markers.contains(['_', '-', '.']) => {
                let blob = super::before(earlier, earlier.len(), BLOB_BYTES);
                BASE64.run_length(blob) == BLOB_BYTES && blob.iter().any(u8::is_ascii_uppercase)
            }
            _ => false,
        }
    }

    /// Where the token with this marker starts, or `None` if its lead does not fit.
    pub(super) fn start(&self, text: &[u8], marker_start: usize) -> Option<usize> {
        let Some((alphabet, lengths)) = &self.lead else { return Some(marker_start) };
        let length = alphabet.run_length_back(super::before(text, marker_start, lengths.end() + 1));
        lengths.contains(&length).then(|| marker_start - length)
    }

    /// Where the bytes of the body's alphabet end. It stops reading once there are far too many.
    pub(super) fn run_end(&self, text: &[u8], body_start: usize) -> usize {
        /// An ellipsis may follow the body.
        const SPARE_BYTES: usize = 4;
        let most = self.lengths.end().saturating_add(SPARE_BYTES).min(text.len());
        body_start + self.alphabet.run_length(super::after(text, body_start, most))
    }

    /// The secret, if `run` holds a body of this format. The token starts at `start`.
    pub(super) fn secret(
        &self,
        rule: BuiltIn,
        text: &[u8],
        start: usize,
        run: Range<usize>,
    ) -> Option<Range<usize>> {
        if text.get(run.end).is_some_and(u8::is_ascii_alphanumeric) {
            return None;
        }
        // A full stop at the end belongs to the sentence.
        let stops = text[run.clone()].iter().rev().take_while(|byte| **byte == b'.').count();
        let end = run.end - stops;
        let body = &text[run.start..end];
        if !self.lengths.contains(&body.len()) || is_crossed_out(body) {
            return None;
        }
        // One dot at the end may also begin an empty part, as in an unsigned JWT.
        let count_dots = || memchr::memchr_iter(b'.', body).count() + stops.min(1);
        if self.dots.as_ref().is_some_and(|dots| !dots.contains(&count_dots())) {
            return None;
        }
        if self.is_continuation(&text[..start]) || is_public(&text[start..end]) {
            return None;
        }

        let is_secret = match self.body_check {
            BodyCheck::Nothing => true,
            BodyCheck::NoWords => !reads_as_words(body),
            BodyCheck::Random => is_random(body),
        };
        // A webhook's marker is its host, which says what the URL is for and is no secret.
        let secret_start = if rule == BuiltIn::WebhookUrl { run.start } else { start };
        is_secret.then_some(secret_start..end)
    }
}
