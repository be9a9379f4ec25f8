//! Secrets that follow a label: in code, configuration, headers, options and query strings.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::format::{Alphabet, BASE64, alphanumeric_and};
use super::labels::Label;
use super::lookalikes::{is_lookup_key, is_random_only_in_hex, is_resource_name};
use super::randomness::is_patterned;
use super::values::{Literal, is_encoded_login, is_generated, is_password};
use super::{CUES, Reading, SECRET_BYTES_MIN, Secret, after, before, contains};
use crate::detect::context::Text;
use crate::detect::pattern::pattern;
use crate::detect::rules::BuiltIn;

const NAME: &Alphabet = &alphanumeric_and("_-.");
/// How much of a name is read on each side of its cue.
const NAME_REACH_BYTES: usize = 40;
/// With the name, this fits in what a stream keeps.
const SEPARATOR_BYTES_MAX: usize = 112;
/// The search goes back into no more than this of a value, since more would be quadratic.
const RETRIED_BYTES_MAX: usize = 48;

/// A shorter random value is not told from a name.
const KEY_BYTES_MIN: usize = 12;
/// Where the label or its join says little, the value must be this long.
const LONG_KEY_BYTES_MIN: usize = 20;

/// The word before the credential in an `Authorization` header.
const SCHEME: &str = r"(?:(?i:bearer|basic|token|bot|ssws|oauth|splunk|(?:api-?|genie)?key) )";

/// What can stand between a name and its value, with the value's opening quote.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    let quote = r#"(?:\\*["'`])"#;
    let opening = format!(r"(?:[bru@]?{quote})");
    let next_line = r"(?:\r?\n[ \t]*)";
    let forms = [
        // `name: DB_PASSWORD` and then `value:`, in YAML, JSON or the attributes of an element.
        format!(r"{quote}?,?(?:\s|\\n)+{quote}?[Vv]alue{quote}? ?[:=] ?{opening}?"),
        // `</key><string>` in a property list, `</name><value>`, and `<Password><Value>`.
        r"(?:</key|</name)?>\s*<(?:string|[Vv]alue)>".to_owned(),
        // A declaration with a type: `: &str = "`, or Go's ` string = "`.
        format!(r"(?:: ?[A-Za-z&'?\[\] ]+| string|\[\]) = {opening}"),
        // A YAML block, or a string that a formatter has moved to the next line.
        format!(r"{quote}?(?:: [|>]-?{next_line}| ?[:=]{next_line}{opening})"),
        format!(
            r"{quote}?(?:\]| \d|\*\*)?[ \t]*(?:=>|:=|:-|\?=|\|\|=?|[:=])(?:\*\*)?[ \t]*{opening}?"
        ),
        // An argument: `("X-Api-Key", "`, or `setPassword("`.
        format!(r"(?:{quote} ?, ?|\(){opening}"),
        format!(r#"(?:{quote}| [a-z]+="[a-z\d]+")?>"#),
        format!(r"(?: is:?)?[ \t]+{opening}?"),
    ];
    pattern(&format!("^(?:{}){SCHEME}?", forms.join("|")))
});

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
    if name_end < reading.next_label_from {
        return name_end;
    }
    let following = after(text, name_end, SEPARATOR_BYTES_MAX);
    // Most names in code are followed by something that needs no pattern to rule it out.
    if matches!(following, [] | [b',' | b')' | b';', ..] | [b':', b':', ..]) {
        return name_end;
    }
    let Some(separator) = SEPARATOR.find(following) else { return name_end };
    let separator = separator.as_bytes();
    let start = name_end + separator.len();
    let closer = closer_of(separator);
    let is_tight = separator == b"=";
    let is_environment = is_tight && !text[cue.start..name_end].iter().any(u8::is_ascii_lowercase);
    let end = start + value_bytes(&text[start..], closer, is_tight, is_environment);
    // A quote may follow a backslash.
    if text[end..].iter().all(|byte| *byte == b'\\') {
        reading.leave_open(start);
    }

    let value = match closer {
        Some(closer) => quoted_value(text, start..end, closer),
        None => bare_value(text, start..end),
    };
    if let Some(value) = value.filter(|value| value.len() >= SECRET_BYTES_MIN) {
        let name = name_start(text, cue.start)..name_end;
        let before_name = before(text, name.start, NAME_REACH_BYTES);
        let name = &text[name];
        let next = text.get(start + value.len());
        let assignment = Assignment {
            before_name,
            name,
            join: join_of(name, separator, before_name),
            is_quoted: closer.is_some(),
            ends_as_code: !is_tight && matches!(next, Some(b',' | b')' | b';')),
        };
        // In a query string, any `&` begins another parameter.
        let is_in_query = is_tight && matches!(before_name, [.., b'?' | b'&']);
        let sign = memchr::memchr(b'&', value).filter(|_| is_in_query);
        let value = &value[..sign.unwrap_or(value.len())];
        if let Some(rule) = assignment.rule(value) {
            reading.add(rule, start..start + value.len());
        }
    }
    reading.next_label_from = end.saturating_sub(RETRIED_BYTES_MAX);
    name_end
}

fn name_start(text: &[u8], cue_start: usize) -> usize {
    let start = cue_start - NAME.run_length_back(before(text, cue_start, NAME_REACH_BYTES));
    let is_escape_letter = matches!(text[..=start], [.., b'\\', b'n' | b'r' | b't']);
    start + usize::from(is_escape_letter)
}

/// Judges a whole string of a JSON document by its key.
pub(super) fn under_json_key(text: Text<'_>) -> Option<Secret> {
    static LEADING_SCHEME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^{SCHEME}")));
    let name = before(text.key.as_bytes(), text.key.len(), 2 * NAME_REACH_BYTES);
    if !CUES.finder.is_match(name) {
        return None;
    }
    let start = LEADING_SCHEME.find(text.bytes()).map_or(0, |scheme| scheme.end());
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

/// Accented letters count. Scripts without spaces do not, or a value would swallow its sentence.
fn is_in_value(byte: u8) -> bool {
    byte.is_ascii_graphic() || matches!(byte, 0x80..=0xDF)
}

/// The byte that ends the value, if the separator opens a string or an element.
fn closer_of(separator: &[u8]) -> Option<u8> {
    // A scheme may stand between the quote and the value.
    let scheme_bytes = match separator {
        [rest @ .., b' '] if rest.last().is_some_and(u8::is_ascii_alphabetic) => {
            NAME.run_length_back(rest) + 1
        }
        _ => 0,
    };
    match separator[..separator.len() - scheme_bytes] {
        [.., quote @ (b'"' | b'\'' | b'`')] => Some(quote),
        [.., b'=', b'>'] => None,
        [.., b'>'] => Some(b'<'),
        _ => None,
    }
}

/// How many bytes at the start of `rest` could belong to the value.
fn value_bytes(
    rest: &[u8],
    closer: Option<u8>,
    may_be_parameter: bool,
    may_hold_brackets: bool,
) -> usize {
    let ends_at = |at: usize| match (rest[at], closer) {
        (byte, _) if !is_in_value(byte) || byte == b'\\' => true,
        (byte, Some(closer)) => byte == closer || byte == b'"',
        (b'"' | b'\'' | b'`' | b'<' | b';', None) => true,
        (b'(' | b'[' | b'{', None) => !may_hold_brackets,
        // `&` and `,` can be part of a password, unless the next parameter follows them.
        (b'&' | b',', None) if may_be_parameter => {
            let name_bytes = NAME.run_length(after(rest, at + 1, NAME_REACH_BYTES));
            let is_parameter = name_bytes > 0 && rest.get(at + 1 + name_bytes) == Some(&b'=');
            is_parameter || rest[at..].starts_with(b"&amp;")
        }
        _ => false,
    };
    (0..rest.len()).find(|at| ends_at(*at)).unwrap_or(rest.len())
}

/// The value, if it is all that the string holds. A string with spaces is a message.
fn quoted_value(text: &[u8], span: Range<usize>, closer: u8) -> Option<&[u8]> {
    let next = text[span.end..].iter().find(|byte| **byte != b'\\');
    next.is_none_or(|next| *next == closer).then(|| &text[span])
}

/// The value without the punctuation after it, unless it is called, indexed or has type arguments.
fn bare_value(text: &[u8], span: Range<usize>) -> Option<&[u8]> {
    if matches!(text.get(span.end), Some(b'(' | b'[' | b'{')) {
        return None;
    }
    let value = &text[span];
    let punctuation = value.iter().rev().take_while(|byte| b".,:)]}>&".contains(byte)).count();
    Some(&value[..value.len() - punctuation])
}
