//! Finds street addresses around their house numbers.

use std::ops::Range;
use std::sync::{LazyLock, OnceLock};

use regex::bytes::Regex;

use super::address_forms::{Form, forms};
use super::numbers::{Number, begins_word, word_starts};
use crate::blocks;
use crate::detect::context::{Text, listed};
use crate::detect::custom::Unfinished;
use crate::detect::pattern::pattern;

/// How much of an address may come before its number, and how much from there on.
const BEFORE_BYTES_MAX: usize = 64;
const AFTER_BYTES_MAX: usize = 112;
const NUMBER_DIGITS_MAX: usize = 6;

/// Names and words that only end as streets do.
const NOT_STREETS: &str = "Hard Drive, Disk Drive, Flash Drive, Google Drive, Shared Drive, \
    Network Drive, State Drive, Supreme Court, District Court, Least Square, Chi Square, \
    Decimal Place, In Place, 1st Place, 2nd Place, 3rd Place, First Place, Right Way, Best Way, \
    Wrong Way, One Way, Two Way, Another Way, Audit Trail, Unit Circle, Data Lane, \
    Arbeitsplatz, Parkplatz, Sitzplatz, Speicherplatz, Stellplatz, Steckplatz, Lösungsweg, \
    Brigade, Renegade, Blockade, Dekade, Kaskade, Garantie, Regata";
/// The licences at the head of many source files give these addresses of the Free Software
/// Foundation and Creative Commons. They are nobody's home, and an edit must not change them.
const IN_LICENCES: &str = "51 Franklin St, 59 Temple Pl, 675 Mass Ave, 31 Milk St, \
    171 Second St, 444 Castro St, 559 Nathan Abbott, PO Box 1866";

static FORMS: LazyLock<Vec<Form>> = LazyLock::new(forms);
static SEARCHERS: LazyLock<Vec<Searcher>> =
    LazyLock::new(|| FORMS.iter().map(Searcher::new).collect());
static UNFINISHED: LazyLock<Unfinished> = LazyLock::new(|| {
    let whole = FORMS.iter().map(|form| format!("(?:{})(?:{})", form.before, form.from_number));
    Unfinished::built_in(&whole.collect::<Vec<_>>().join("|"))
});

/// A form and its automata, which are built when a text first needs them.
struct Searcher {
    form: &'static Form,
    before: OnceLock<Regex>,
    from_number: OnceLock<Regex>,
}

impl Searcher {
    fn new(form: &'static Form) -> Self {
        Self { form, before: OnceLock::new(), from_number: OnceLock::new() }
    }

    /// Where the address starts whose number begins at `number`.
    fn start(&self, text: Text<'_>, number: usize) -> Option<usize> {
        let before = self.before.get_or_init(|| pattern(&format!("(?:{})$", self.form.before)));
        let earliest = number.saturating_sub(BEFORE_BYTES_MAX);
        let start = earliest + before.find(&text.bytes()[earliest..number])?.start();
        begins_word(text, start).then_some(start)
    }

    fn end(&self, text: Text<'_>, number: usize) -> Option<usize> {
        let from_number = self.from_number.get_or_init(|| {
            // The next byte is matched too, since to `\b` a word cannot end in an accented letter.
            pattern(&format!(r"^({})(?:[^\w\xC3-\xC5]|$)", self.form.from_number))
        });
        let rest = &text.bytes()[number..text.text.len().min(number + AFTER_BYTES_MAX)];
        // Taking captures is slow, and nearly all numbers are no address.
        if !from_number.is_match(rest) {
            return None;
        }
        let end = number + from_number.captures(rest)?.get(1)?.end();
        let is_cut_short = end == number + AFTER_BYTES_MAX;
        let ends_in_number = text.bytes()[end - 1].is_ascii_digit();
        let is_code = (ends_in_number && text.is_continued_by_a_number(end))
            || matches!(text.bytes().get(end), Some(b'=' | b'%'));
        (!is_cut_short && !is_code).then_some(end)
    }
}

/// The address that has this house number.
#[inline]
pub(super) fn at(text: Text<'_>, number: &Number) -> Option<Range<usize>> {
    if number.word != number.digits.start || number.digits.len() > NUMBER_DIGITS_MAX {
        return None;
    }
    let may_follow_street = may_end_street(&text.bytes()[..number.word]);
    let may_precede_street = may_begin_street(&text.bytes()[number.digits.end..]);
    if !may_follow_street && !may_precede_street {
        return None;
    }
    let span = SEARCHERS.iter().find_map(|searcher| {
        let begins_with_number = searcher.form.before.is_empty();
        let start = if begins_with_number && may_precede_street {
            number.word
        } else if !begins_with_number && may_follow_street {
            searcher.start(text, number.word)?
        } else {
            return None;
        };
        Some(start..searcher.end(text, number.word)?)
    })?;
    let written = &text.text[span.clone()];
    // In `Copyright 2011 Gary Court`, the number is a year and the street is an author.
    let before = &text.text[..span.start];
    let is_excepted =
        ["Copyright ", "(c) ", "(C) ", "© "].iter().any(|sign| before.ends_with(sign))
            || listed(NOT_STREETS).any(|words| written.contains(words))
            || listed(IN_LICENCES).any(|address| written.contains(address));
    (!is_excepted).then_some(span)
}

/// Whether `before` ends with a word that is long enough to end a street's name, or says `No.`.
#[inline]
fn may_end_street(before: &[u8]) -> bool {
    let is_letter = |byte: u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    match *before {
        [.., b' ', b'a'..=b'z', b'a'..=b'z', b' '] => false,
        [.., last, b'.' | b',', b' '] | [.., last, b' ', b'#'] | [.., last, b' ' | b'.'] => {
            is_letter(last)
        }
        [.., 0xC2, _] => true,
        _ => false,
    }
}

/// Whether a street's name could follow the digits that `after` follows.
#[inline]
fn may_begin_street(after: &[u8]) -> bool {
    let name = match after {
        [b'/' | b'-', b'0'..=b'9', more @ ..] => {
            &more[more.iter().take(3).take_while(|byte| byte.is_ascii_digit()).count()..]
        }
        [b'b', b'i', b's', name @ ..] | [b't', b'e', b'r', name @ ..] => name,
        [b'A'..=b'Z' | b'a'..=b'z', name @ ..] => name,
        name => name,
    };
    match name.strip_prefix(b",").unwrap_or(name) {
        [b' ', b'0'..=b'9', more @ ..] => more.iter().take(3).any(u8::is_ascii_lowercase),
        // The French words for a street are in lower case.
        [b' ', first, ..] => {
            first.is_ascii_uppercase() || !first.is_ascii() || b"abcipqrst".contains(first)
        }
        _ => false,
    }
}

/// The first of these places where an address starts that more text could complete or lengthen.
pub(super) fn open_among(text: &str, places: Range<usize>) -> Option<usize> {
    let bytes = text.as_bytes();
    let near = bytes.len().saturating_sub(AFTER_BYTES_MAX);
    let first_digit = blocks::position(bytes, near, |byte| byte.is_ascii_digit());
    let earliest = first_digit.unwrap_or(bytes.len()).saturating_sub(BEFORE_BYTES_MAX);
    let starts = word_starts(Text::new(text, ""), places.start.max(earliest)..places.end);
    UNFINISHED.first_among(text, starts)
}
