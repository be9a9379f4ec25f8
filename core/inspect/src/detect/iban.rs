//! IBANs. A country fixes the length, so the characters are counted, however they are grouped or wrapped.

use std::ops::Range;
use std::sync::LazyLock;

use super::checksums::mod_97;
use super::context::{Text, Words};

/// The countries of the IBAN registry, by the length of their account numbers.
const LENGTHS: [(usize, &str); 18] = [
    (15, "NO"),
    (16, "BE"),
    (18, "DK FI FK FO GL NL SD"),
    (19, "MK SI"),
    (20, "AT BA EE KZ LT LU MN XK"),
    (21, "CH HR LI LV"),
    (22, "BG BH CR DE GB GE IE ME RS VA"),
    (23, "AE GI IL IQ OM SO TL"),
    (24, "AD CZ ES MD PK RO SA SE SK TN VG"),
    (25, "LY PT ST"),
    (26, "IS TR"),
    (27, "BI DJ FR GR IT MC MR SM"),
    (28, "AL AZ BY CY DO GT HN HU LB NI PL SV"),
    (29, "BR EG PS QA UA"),
    (30, "JO KW MU YE"),
    (31, "MT SC"),
    (32, "LC"),
    (33, "RU"),
];

/// No IBAN takes up more, with its spaces and line breaks.
const WRITTEN_BYTES_MAX: usize = 88;
/// After the word IBAN, this many characters may be missing or doubled.
const SLIPS_MAX: usize = 2;
/// An account number has fewer digits only if it is words.
const DIGITS_MIN: usize = 10;

/// The length of each country's IBANs, or zero, by the places of its two letters in the alphabet.
static LENGTH_BY_COUNTRY: LazyLock<[[usize; 26]; 26]> = LazyLock::new(|| {
    let mut table = [[0; 26]; 26];
    for (length, countries) in LENGTHS {
        for country in countries.split(' ').map(str::as_bytes) {
            table[place_of(country[0])][place_of(country[1])] = length;
        }
    }
    table
});
static WORDS: LazyLock<Words> = LazyLock::new(|| Words::built_in("iban, account, bank, konto"));
static LABEL: LazyLock<Words> = LazyLock::new(|| Words::built_in("iban"));

fn place_of(letter: u8) -> usize {
    usize::from(letter.to_ascii_uppercase() - b'A')
}

/// Matches the code of each country that has IBANs, in capitals.
pub(super) fn countries_pattern() -> String {
    LENGTHS.map(|(_, countries)| countries).join(" ").replace(' ', "|")
}

/// Matches whatever [`at`] may have read of an IBAN without yet knowing where it ends.
pub(super) fn unfinished_pattern() -> String {
    let countries = countries_pattern();
    let gap = r"(?:[\s>._-]|\\[nr]?)*";
    let joined = format!(r"\d\d(?:{gap}[[:alnum:]]){{0,32}}");
    let apart = format!(r"[ -]\d\d(?:{gap}[A-Z\d]){{0,32}}");
    format!("(?i:{countries})(?:{joined}|{apart}){gap}")
}

/// The IBAN that begins at `start`.
#[inline]
pub(super) fn at(text: Text<'_>, start: usize) -> Option<Range<usize>> {
    let (first, second, is_joined) = match text.bytes()[start..] {
        [first, second, b'0'..=b'9', b'0'..=b'9', ..] => (first, second, true),
        [first, second, b' ' | b'-', b'0'..=b'9', b'0'..=b'9', ..] => (first, second, false),
        _ => return None,
    };
    if !first.is_ascii_alphabetic() || !second.is_ascii_alphabetic() {
        return None;
    }
    let length = LENGTH_BY_COUNTRY[place_of(first)][place_of(second)];
    if length == 0 || text.continues_a_number(start) {
        return None;
    }
    let endings = endings(text, start, length, is_joined);
    let exact = endings.iter().find(|ending| ending.characters == length);
    if let Some(span) = exact.map(|ending| start..ending.end)
        && has_right_checksum(&text.text[span.clone()])
        && (is_distinctive(&text.text[span.clone()]) || WORDS.are_near(text, &span))
    {
        return Some(span);
    }
    // A mistyped IBAN still tells whose account it is.
    let numeric = endings.iter().filter(|ending| ending.has_digit);
    let span = start..numeric.min_by_key(|ending| ending.characters.abs_diff(length))?.end;
    let digits = text.bytes()[span.clone()].iter().filter(|byte| byte.is_ascii_digit()).count();
    (digits >= DIGITS_MIN && LABEL.label(text, start)).then_some(span)
}

/// The end of a group, where an IBAN could end.
struct Ending {
    end: usize,
    /// How many letters and digits there are up to here.
    characters: usize,
    /// Whether the group has a digit. If not, it may be the sentence's next word.
    has_digit: bool,
}

/// The ends of the groups from `start` on that give about `length` characters.
fn endings(text: Text<'_>, start: usize, length: usize, is_joined: bool) -> Vec<Ending> {
    let bytes = &text.bytes()[..text.text.len().min(start + WRITTEN_BYTES_MAX + 1)];
    let mut endings = Vec::new();
    let mut characters = 0;
    let mut group_start = start;
    loop {
        let rest = &bytes[group_start..];
        let group = &rest[..rest.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count()];
        let end = group_start + group.len();
        characters += group.len();
        // What follows `at 12` in lower case is a sentence.
        let is_prose =
            !is_joined && group_start > start && group.iter().any(u8::is_ascii_lowercase);
        let is_too_long = characters > length + SLIPS_MAX || end - start > WRITTEN_BYTES_MAX;
        if group.is_empty() || is_prose || is_too_long {
            return endings;
        }
        if characters + SLIPS_MAX >= length && !text.is_continued_by_a_number(end) {
            let has_digit = group.iter().any(u8::is_ascii_digit);
            endings.push(Ending { end, characters, has_digit });
        }
        group_start = end + gap_bytes(&bytes[end..]);
    }
}

/// The length of what may stand between two groups: a mark, spaces, or one line break with its margin.
fn gap_bytes(rest: &[u8]) -> usize {
    let mark = usize::from(matches!(rest, [b'-' | b'.', ..]));
    let spaces = rest[mark..].iter().take(3).take_while(|byte| b" \t".contains(byte)).count();
    let line_end = mark + spaces;
    let line_break = match rest[line_end..] {
        [b'\\', b'r', b'\\', b'n', ..] => 4,
        [b'\r', b'\n', ..] | [b'\\', b'n', ..] => 2,
        [b'\n', ..] => 1,
        _ => 0,
    };
    let ends_sentence = rest.starts_with(b".") && spaces + line_break > 0;
    if ends_sentence {
        return 0;
    }
    if line_break == 0 {
        return line_end;
    }
    let next_line = line_end + line_break;
    next_line + rest[next_line..].iter().take_while(|byte| b" \t>".contains(byte)).count()
}

fn has_right_checksum(written: &str) -> bool {
    let unescaped = written.replace(r"\n", "").replace(r"\r", "");
    let characters = unescaped.chars().filter(char::is_ascii_alphanumeric);
    mod_97(characters.clone().skip(4).chain(characters.take(4)))
}

/// Whether the grouping tells it from a hex dump or a sentence, of which one in 97 has the right checksum.
fn is_distinctive(written: &str) -> bool {
    let groups: Vec<_> = written.split([' ', '-']).collect();
    let is_standard =
        written.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" -".contains(&byte))
            && groups[..groups.len() - 1].iter().all(|group| group.len() == 4);
    if is_standard {
        return true;
    }
    let is_in_capitals = written.starts_with(char::is_uppercase);
    let could_be_dump = written.split_whitespace().all(|group| matches!(group.len(), 2 | 8));
    let digits = written.bytes().filter(u8::is_ascii_digit).count();
    is_in_capitals && !could_be_dump && digits >= DIGITS_MIN
}
