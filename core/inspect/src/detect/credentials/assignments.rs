//! Secrets that follow a label: in code, configuration, headers, options and query strings.

use std::ops::Range;

use super::format::BASE64;
use super::labels::Label;
use super::lookalikes::{is_lookup_key, is_random_only_in_hex, is_resource_name};
use super::phrases::{Quoted, is_password_phrase};
use super::randomness::is_patterned;
use super::syntax::{NAME, NAME_REACH_BYTES, ValueText, separator_at};
use super::values::{Literal, is_encoded_login, is_generated, is_password};
use super::{Reading, SECRET_BYTES_MIN, after, before, contains};
use crate::detect::rules::BuiltIn;

/// Labels inside a value are read too, but no more than this, since each may read to its end.
const INNER_LABELS_MAX: usize = 8;
/// A shorter random value is not told from a name.
const KEY_BYTES_MIN: usize = 12;
/// Where the label or its join says little, the value must be this long.
const LONG_KEY_BYTES_MIN: usize = 20;

/// How a name and its value are joined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Join {
    /// `NAME=value` as a shell has it, `--name=value`, or a parameter.
    Shell,
    /// Any other assignment, member or element.
    Assignment,
    /// The name and the value are neighbours in a list of arguments or in a sentence.
    Neighbours,
}

/// The place of a value: the name before it, and how the two are written.
pub(super) struct Assignment<'t> {
    pub(super) before_name: &'t [u8],
    pub(super) name: &'t [u8],
    pub(super) join: Join,
    pub(super) is_quoted: bool,
    /// A comma or the like follows the value, as it does an argument or a statement.
    pub(super) ends_as_code: bool,
}

/// Reads the name around the cue, and the value after that.
pub(super) fn read(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let name_end = cue.end + NAME.run_length(after(text, cue.end, NAME_REACH_BYTES));
    let Some(separator) = separator_at(text, name_end) else { return name_end };
    let site = Site { text, cue_start: cue.start, name_end, separator };
    if count_label(site.value_start(), reading) {
        read_word(&site, reading);
        read_phrase(&site, reading);
    }
    name_end
}

/// Reads a label whose cue takes in the `=` after it. Without that sign, the word is too common.
pub(super) fn read_with_sign(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    read(text, cue.start..cue.end - "=".len(), reading)
}

/// A name in a text, and the separator that follows it.
struct Site<'t> {
    text: &'t [u8],
    cue_start: usize,
    name_end: usize,
    separator: &'t [u8],
}

impl<'t> Site<'t> {
    /// A stream may drop what precedes the cue, so only this part decides how far a value is read.
    fn name_from_cue(&self) -> &'t [u8] {
        &self.text[self.cue_start..self.name_end]
    }

    fn value_start(&self) -> usize {
        self.name_end + self.separator.len()
    }

    fn assignment(&self, value: &[u8], is_quoted: bool) -> Assignment<'t> {
        let name_start = name_start(self.text, self.cue_start);
        let name = &self.text[name_start..self.name_end];
        let before_name = before(self.text, name_start, NAME_REACH_BYTES);
        let next = self.text.get(self.value_start() + value.len());
        Assignment {
            before_name,
            name,
            join: join_of(name, self.separator, before_name),
            is_quoted,
            ends_as_code: self.separator != b"=" && matches!(next, Some(b',' | b')' | b';')),
        }
    }
}

/// Counts a label whose value starts here, and says whether that value may be read.
fn count_label(value_start: usize, reading: &mut Reading) -> bool {
    let is_inside_a_value = value_start + NAME_REACH_BYTES < reading.value_end;
    reading.inner_labels = if is_inside_a_value { reading.inner_labels + 1 } else { 0 };
    reading.inner_labels <= INNER_LABELS_MAX
}

/// Reads a value that has no spaces or backslashes.
fn read_word(site: &Site<'_>, reading: &mut Reading) {
    let start = site.value_start();
    let ValueText { value, is_quoted, end } =
        ValueText::read(site.text, site.name_from_cue(), site.separator, start);
    reading.value_end = reading.value_end.max(end);
    // A quote may follow a backslash.
    if site.text[end..].iter().all(|byte| *byte == b'\\') {
        reading.leave_open(start);
    }
    let Some(mut value) = value.filter(|value| value.len() >= SECRET_BYTES_MIN) else { return };

    let assignment = site.assignment(value, is_quoted);
    // In a query string, any `&` begins another parameter.
    let is_in_query = site.separator == b"=" && matches!(assignment.before_name, [.., b'?' | b'&']);
    if is_in_query && let Some(sign) = memchr::memchr(b'&', value) {
        value = &value[..sign];
    }
    if let Some(rule) = assignment.rule(value) {
        reading.add(rule, start..start + value.len());
    }
}

/// Reads a password in quotes that has spaces or backslashes.
fn read_phrase(site: &Site<'_>, reading: &mut Reading) {
    // Only the cues `pass`, `pwd` and `_PW` begin so. A stream need not wait after any other.
    if !matches!(site.name_from_cue(), [b'p' | b'P', ..] | [b'_', b'P', b'W', ..]) {
        return;
    }
    let start = site.value_start();
    match Quoted::read(site.separator, &site.text[start..]) {
        Some(Quoted::Closed(value)) => {
            if let Some(rule) = site.assignment(value, true).rule_for_phrase(value) {
                reading.add(rule, start..start + value.len());
            }
        }
        Some(Quoted::Open) => reading.leave_open(start),
        Some(Quoted::Other) | None => {}
    }
}

fn name_start(text: &[u8], cue_start: usize) -> usize {
    let start = cue_start - NAME.run_length_back(before(text, cue_start, NAME_REACH_BYTES));
    let is_escape_letter = matches!(text[..=start], [.., b'\\', b'n' | b'r' | b't']);
    start + usize::from(is_escape_letter)
}

impl Assignment<'_> {
    /// The rule that a value without spaces matches in this place.
    pub(super) fn rule(&self, value: &[u8]) -> Option<BuiltIn> {
        /// The length of an AWS secret key. Azure's are longer.
        const CLOUD_KEY_BYTES_MIN: usize = 40;

        // Nearly every value in code is a plain name, which is quicker to see than what its label is.
        let is_plain = |byte: &u8| byte.is_ascii_lowercase() || b"_.".contains(byte);
        if self.join != Join::Shell && !self.is_quoted && value.iter().all(is_plain) {
            return None;
        }
        let is_secret = match Label::in_sentence(self.before_name, self.name)? {
            Label::CloudKey
                if BASE64.run_length(value) == value.len()
                    && is_generated(value, CLOUD_KEY_BYTES_MIN) =>
            {
                return Some(BuiltIn::CloudKey);
            }
            Label::Secret if is_resource_name(value) => false,
            Label::Password | Label::Secret => {
                self.is_key(value, KEY_BYTES_MIN)
                    || self.literal().is_some_and(|literal| is_password(value, literal))
            }
            Label::Credential | Label::CloudKey => {
                let is_chosen = || {
                    self.join == Join::Shell
                        && value.len() >= KEY_BYTES_MIN
                        && is_password(value, Literal::Maybe)
                };
                self.is_key(value, KEY_BYTES_MIN) || is_chosen() || is_encoded_login(value)
            }
            Label::Doubtful => self.is_key(value, LONG_KEY_BYTES_MIN) && !is_lookup_key(value),
            Label::Vague => {
                let is_command = self.join == Join::Shell || self.name.starts_with(b"--");
                let may_be_id = !is_command && is_random_only_in_hex(value);
                self.is_key(value, LONG_KEY_BYTES_MIN) && !is_lookup_key(value) && !may_be_id
            }
        };
        is_secret.then_some(BuiltIn::LabelledSecret)
    }

    /// The rule that a value with spaces or backslashes matches in this place.
    pub(super) fn rule_for_phrase(&self, value: &[u8]) -> Option<BuiltIn> {
        // Tests and build tools give their results under `pass`, in words.
        let is_secret = is_password_phrase(value, self.literal()?)
            && !self.name.eq_ignore_ascii_case(b"pass")
            && Label::in_sentence(self.before_name, self.name)? == Label::Password;
        is_secret.then_some(BuiltIn::LabelledSecret)
    }

    /// `None` where the value is more likely code or prose than a literal.
    fn literal(&self) -> Option<Literal> {
        match self.join {
            Join::Shell => Some(Literal::Surely),
            Join::Assignment if self.is_quoted => Some(Literal::Quoted),
            Join::Assignment if !self.ends_as_code => Some(Literal::Maybe),
            Join::Assignment | Join::Neighbours => None,
        }
    }

    /// Whether the value is random, and long enough for this place.
    fn is_key(&self, value: &[u8], bytes_min: usize) -> bool {
        let bytes_min = if self.literal().is_some() { bytes_min } else { LONG_KEY_BYTES_MIN };
        // Whatever an environment holds is in use, even if it looks made up.
        let is_made_up = || is_patterned(value) || contains(value, "EXAMPLE");
        is_generated(value, bytes_min) && (self.join == Join::Shell || !is_made_up())
    }
}

fn join_of(name: &[u8], separator: &[u8], before_name: &[u8]) -> Join {
    let is_constant = !name.iter().any(u8::is_ascii_lowercase);
    let is_option = name.starts_with(b"-");
    // A query string has `&name=`, and a connection string has `;Name=`.
    let is_parameter =
        matches!((before_name, name), ([.., b'?' | b'&'], _) | ([.., b';'], [b'A'..=b'Z', ..]));
    let is_quote = |byte: &u8| b"\\\"'".contains(byte);
    let unquoted: Vec<u8> = separator.iter().copied().filter(|byte| !is_quote(byte)).collect();
    // Ruby, Gradle and SQL have `password 'value'`, but messages have `secret "name"`.
    let is_command = unquoted.len() < separator.len() && (is_constant || name.ends_with(b"word"));
    match unquoted[..] {
        [b'='] if is_constant || is_option || is_parameter => Join::Shell,
        // An ARN has `:secret:name`.
        [b':'] if before_name.ends_with(b":") => Join::Neighbours,
        // A .netrc file has `login NAME password VALUE`.
        [b' '] if is_option || contains(before_name, "login ") => Join::Assignment,
        // Cisco's devices have `enable password VALUE`.
        [b' '] if before_name.ends_with(b"enable ") => Join::Assignment,
        [b',', ..] if !is_constant => Join::Neighbours,
        _ if matches!(unquoted.trim_ascii(), b"" | b"`") && !is_command => Join::Neighbours,
        _ => Join::Assignment,
    }
}
