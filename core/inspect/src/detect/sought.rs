//! Looks for one known value in a text, under the spellings through which the detectors see too.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use unicode_normalization::UnicodeNormalization;

use super::encoded::LAYERS_MAX;
use super::normalise::normalised;

/// A value with so many digits is taken for a number that people group as they like, such as an IBAN.
const GROUPED_DIGITS_MIN: usize = 6;
/// What people put between the groups of such a number.
const GROUP_MARKS: [char; 7] = [' ', '-', '.', '/', '(', ')', '+'];

/// A value to look for.
///
/// It is found in any letter case or Unicode form, with invisible characters in it, and under the escapes
/// of HTML, URLs and JSON. A long number is also found however it is grouped.
#[derive(Clone)]
pub struct SoughtValue {
    folded: String,
    /// The value without its marks, if it is such a number.
    ungrouped: Option<String>,
}

impl SoughtValue {
    /// It is `None` if nothing of the value can be seen, since that would match every text.
    pub fn new(value: &str) -> Option<Self> {
        let folded = folded(value);
        let is_an_address = folded.contains('@') || folded.parse::<std::net::IpAddr>().is_ok();
        let digits = folded.bytes().filter(u8::is_ascii_digit).count();
        let is_grouped = digits >= GROUPED_DIGITS_MIN && !is_an_address;
        let ungrouped = is_grouped.then(|| folded.replace(GROUP_MARKS, ""));
        (!folded.is_empty()).then_some(Self { folded, ungrouped })
    }

    /// Whether the text holds the value.
    pub fn is_in(&self, text: &str) -> bool {
        let mut reading = Cow::Borrowed(text);
        for _ in 0..=LAYERS_MAX {
            if self.is_in_as_it_stands(&reading) {
                return true;
            }
            // A form writes a space as a plus sign.
            if reading.contains('+') && self.is_in_as_it_stands(&reading.replace('+', " ")) {
                return true;
            }
            let decoded = without_json_escapes(&percent_decode_str(&reading).decode_utf8_lossy());
            if decoded == reading {
                break;
            }
            reading = Cow::Owned(decoded);
        }
        false
    }

    fn is_in_as_it_stands(&self, text: &str) -> bool {
        let text = folded(text);
        text.contains(&self.folded)
            || self.ungrouped.as_ref().is_some_and(|number| holds_in_groups(&text, number))
    }
}

/// The one spelling in which texts are compared. Any run of white space becomes one space.
fn folded(text: &str) -> String {
    let normal = normalised(text).map_or(Cow::Borrowed(text), |normal| normal.text.into());
    // Going through upper case also makes `ß` and `ss`, and the two small sigmas, the same.
    let in_one_case = normal.nfkc().flat_map(char::to_uppercase).flat_map(char::to_lowercase);
    let in_one_form: String = in_one_case.nfkc().collect();
    in_one_form.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Whether some neighbouring groups of the text spell the number. It must begin and end with a group, so
/// that the digits of two other numbers do not make it up.
fn holds_in_groups(text: &str, number: &str) -> bool {
    let is_a_break = |letter: char| !letter.is_alphanumeric() && !GROUP_MARKS.contains(&letter);
    text.split(is_a_break).any(|stretch| {
        let groups: Vec<_> = stretch.split(GROUP_MARKS).filter(|group| !group.is_empty()).collect();
        (0..groups.len()).any(|first| begins_with_groups(number, &groups[first..]))
    })
}

fn begins_with_groups(mut number: &str, groups: &[&str]) -> bool {
    for group in groups {
        match number.strip_prefix(group) {
            Some("") => return true,
            Some(rest) => number = rest,
            None => break,
        }
    }
    false
}

/// Decodes the escapes of JSON's strings, wherever they stand. A model's arguments and a tool's result are
/// often JSON inside a string.
fn without_json_escapes(text: &str) -> String {
    /// The lengths of a pair of `\u` escapes, of one, and of any other escape.
    const ESCAPE_BYTES: [usize; 3] = [12, 6, 2];
    let mut decoded = String::new();
    let mut rest = text;
    while let Some(start) = rest.find('\\') {
        decoded.push_str(&rest[..start]);
        rest = &rest[start..];
        let escape = ESCAPE_BYTES.into_iter().find_map(|length| {
            let meant: char = serde_json::from_str(&format!("\"{}\"", rest.get(..length)?)).ok()?;
            Some((meant, length))
        });
        let (meant, length) = escape.unwrap_or(('\\', 1));
        decoded.push(meant);
        rest = &rest[length..];
    }
    decoded + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    const IBAN: &str = "DE89370400440532013000";

    fn finds(value: &str, text: &str) -> bool {
        SoughtValue::new(value).unwrap().is_in(text)
    }

    #[test]
    fn a_value_is_found_in_every_spelling() {
        let cases = [
            (IBAN, "pay DE89 3704 0044 0532 0130 00 today"),
            (IBAN, "iban=de89-3704-0044-0532-0130-00"),
            (IBAN, "DE89\u{a0}3704\u{202f}0044\n0532 0130 00"),
            ("DE89 3704 0044 0532 0130 00", IBAN),
            ("+49 30 901820", "call (49) 30/901-820."),
            ("Müller", "Herr MU\u{308}LLER"),
            ("Mu\u{308}ller", "müller"),
            ("Müller", "M&uuml;ller or M&#252;ller"),
            ("Müller", r#"{"name":"M\\u00fcller"}"#),
            ("Müller", "Mül\u{200b}ler"),
            ("Straße", "STRASSE"),
            ("ana@example.org", "?to=ana%2540example.org"),
            ("Ana Lima", "q=Ana+Lima"),
            ("Ana Lima", "Ana\r\n  Lima"),
            ("a😀", r"a\ud83d\ude00"),
            ("100%25", "is 100%25 done"),
        ];
        for (value, text) in cases {
            assert!(finds(value, text), "{value} in {text}");
        }
    }

    #[test]
    fn other_values_are_left_alone() {
        let cases = [
            (IBAN, "DE89 3704 0044 0532 0130 01"),
            ("123456", "9123 4567"),
            ("123456", "123, 456"),
            ("1234", "12.34"),
            ("11.1.1.100", "1.11.1.100"),
            ("Müller", "Muller"),
            ("Ana Lima", "AnaLima"),
        ];
        for (value, text) in cases {
            assert!(!finds(value, text), "{value} in {text}");
        }
        assert!(SoughtValue::new(" \u{200b} ").is_none());
    }
}
