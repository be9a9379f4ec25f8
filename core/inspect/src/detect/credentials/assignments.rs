//! Secrets that follow a label: in code, configuration, headers, options and query strings.

use std::ops::Range;

use super::format::BASE64;
use super::labels::Label;
use super::lookalikes::{is_lookup_key, is_random_only_in_hex, is_resource_name};
use super::randomness::is_patterned;
use super::syntax::{NAME, NAME_REACH_BYTES, Written, is_in_value, scheme_bytes, separator_at};
use super::values::{Literal, is_encoded_login, is_generated, is_password};
use super::{CUES, Reading, SECRET_BYTES_MIN, Secret, after, before, contains};
use crate::detect::context::Text;
use crate::detect::rules::BuiltIn;

/// Labels inside a value are read too, but no more than this, since each may read to its end.
const INNER_LABELS_MAX: usize = 8;
/// A shorter random value is not told from a name.
const KEY_BYTES_MIN: usize = 12;
/// Where the label or its join says little, the value must be this long.
const LONG_KEY_BYTES_MIN: usize = 20;

/// How a name and its value are joined.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Join {
    /// `NAME=value` as a shell has it, `--name=value`, or a parameter.
    Shell,
    /// Any other assignment, member or element.
    Assignment,
    /// The name and the value are neighbours in a list of arguments or in a sentence.
    Neighbours,
}

/// The place of a value: the name before it, and how the two are written.
struct Assignment<'t> {
    before_name: &'t [u8],
    name: &'t [u8],
    join: Join,
    is_quoted: bool,
    /// A comma or the like follows the value, as it does an argument or a statement.
    ends_as_code: bool,
}

/// Reads the name around the cue, and the value after that.
pub(super) fn read(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let name_end = cue.end + NAME.run_length(after(text, cue.end, NAME_REACH_BYTES));
    let Some(separator) = separator_at(text, name_end) else { return name_end };
    let start = name_end + separator.len();
    if start + NAME_REACH_BYTES >= reading.value_end {
        reading.inner_labels = 0;
    } else if reading.inner_labels == INNER_LABELS_MAX {
        return name_end;
    } else {
        reading.inner_labels += 1;
    }

    let Written { value, is_quoted, end } =
        Written::read(text, &text[cue.start..name_end], separator, start);
    reading.value_end = reading.value_end.max(end);
    // A quote may follow a backslash.
    if text[end..].iter().all(|byte| *byte == b'\\') {
        reading.leave_open(start);
    }
    let Some(value) = value.filter(|value| value.len() >= SECRET_BYTES_MIN) else {
        return name_end;
    };

    let name_start = name_start(text, cue.start);
    let name = &text[name_start..name_end];
    let before_name = before(text, name_start, NAME_REACH_BYTES);
    let is_tight = separator == b"=";
    let assignment = Assignment {
        before_name,
        name,
        join: join_of(name, separator, before_name),
        is_quoted,
        ends_as_code: !is_tight
            && matches!(text.get(start + value.len()), Some(b',' | b')' | b';')),
    };
    // In a query string, any `&` begins another parameter.
    let is_in_query = is_tight && matches!(before_name, [.., b'?' | b'&']);
    let sign = memchr::memchr(b'&', value).filter(|_| is_in_query);
    let value = &value[..sign.unwrap_or(value.len())];
    if let Some(rule) = assignment.rule(value) {
        reading.add(rule, start..start + value.len());
    }
    name_end
}

fn name_start(text: &[u8], cue_start: usize) -> usize {
    let start = cue_start - NAME.run_length_back(before(text, cue_start, NAME_REACH_BYTES));
    let is_escape_letter = matches!(text[..=start], [.., b'\\', b'n' | b'r' | b't']);
    start + usize::from(is_escape_letter)
}

/// Judges a whole string of a JSON document by its key.
pub(super) fn under_json_key(text: Text<'_>) -> Option<Secret> {
    let name = before(text.key.as_bytes(), text.key.len(), 2 * NAME_REACH_BYTES);
    if !CUES.finder.is_match(name) {
        return None;
    }
    let start = scheme_bytes(text.bytes());
    let value = &text.bytes()[start..];
    if !value.iter().copied().all(is_in_value) {
        return None;
    }
    let assignment = Assignment {
        before_name: b"",
        name,
        join: Join::Assignment,
        is_quoted: true,
        ends_as_code: false,
    };
    Some(Secret { rule: assignment.rule(value)?, span: start..text.text.len() })
}

impl Assignment<'_> {
    /// The rule that the value matches in this place.
    fn rule(&self, value: &[u8]) -> Option<BuiltIn> {
        /// The length of an AWS secret key. Azure's are longer.
        const CLOUD_KEY_BYTES_MIN: usize = 40;

        let literal = match (self.join, self.is_quoted) {
            (Join::Shell, _) => Some(Literal::Surely),
            (Join::Assignment, true) => Some(Literal::Quoted),
            (Join::Assignment, false) if !self.ends_as_code => Some(Literal::Maybe),
            _ => None,
        };
        // Nearly every value in code is a plain name, which is quicker to see than what its label is.
        let is_plain = |byte: &u8| byte.is_ascii_lowercase() || b"_.".contains(byte);
        if self.join != Join::Shell && !self.is_quoted && value.iter().all(is_plain) {
            return None;
        }
        let is_random = |bytes_min: usize| {
            let bytes_min =
                if literal.is_some() { bytes_min } else { bytes_min.max(LONG_KEY_BYTES_MIN) };
            // Whatever an environment holds is in use, even if it looks made up.
            let is_made_up = || is_patterned(value) || contains(value, "EXAMPLE");
            is_generated(value, bytes_min) && (self.join == Join::Shell || !is_made_up())
        };
        let is_secret = match Label::in_sentence(self.before_name, self.name)? {
            Label::CloudKey
                if BASE64.run_length(value) == value.len()
                    && is_generated(value, CLOUD_KEY_BYTES_MIN) =>
            {
                return Some(BuiltIn::CloudKey);
            }
            Label::Secret if is_resource_name(value) => false,
            Label::Password | Label::Secret => {
                is_random(KEY_BYTES_MIN)
                    || literal.is_some_and(|literal| is_password(value, literal))
            }
            Label::Credential | Label::CloudKey => {
                let is_chosen = || {
                    self.join == Join::Shell
                        && value.len() >= KEY_BYTES_MIN
                        && is_password(value, Literal::Maybe)
                };
                is_random(KEY_BYTES_MIN) || is_chosen() || is_encoded_login(value)
            }
            Label::Doubtful => is_random(LONG_KEY_BYTES_MIN) && !is_lookup_key(value),
            Label::Vague => {
                let is_command = self.join == Join::Shell || self.name.starts_with(b"--");
                let may_be_id = !is_command && is_random_only_in_hex(value);
                is_random(LONG_KEY_BYTES_MIN) && !is_lookup_key(value) && !may_be_id
            }
        };
        is_secret.then_some(BuiltIn::LabelledSecret)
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
        [b',', ..] if !is_constant => Join::Neighbours,
        _ if matches!(unquoted.trim_ascii(), b"" | b"`") && !is_command => Join::Neighbours,
        _ => Join::Assignment,
    }
}
