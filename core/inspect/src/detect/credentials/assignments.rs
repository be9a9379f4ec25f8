//! Secrets that follow a label: in code, configuration, headers, options and query strings.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::format::{Alphabet, BASE64, alphanumeric_and};
use super::labels::Label;
use super::randomness::is_patterned;
use super::values::{Literal, is_encoded_login, is_generated, is_hex, is_password};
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
        // `</key><string>` in a property list, and `</name><value>`.
        r"</(?:key|name)>\s*<(?:string|value)>".to_owned(),
        // A declaration with a type: `: &str = "`, or Go's ` string = "`.
        format!(r"(?:: ?[A-Za-z&'?\[\] ]+| string|\[\]) = {opening}"),
        // A YAML block, or a string that a formatter has moved to the next line.
        format!(r"{quote}?(?:: [|>]-?{next_line}| ?[:=]{next_line}{opening})"),
        format!(r"{quote}?\]?(?:\*\*)?[ \t]*(?:=>|:=|:-|\?=|\|\|=?|[:=])(?:\*\*)?[ \t]*{opening}?"),
        // An argument: `("X-Api-Key", "`, or `setPassword("`.
        format!(r"(?:{quote}, ?|\(){opening}"),
        format!(r#"(?:{quote}| [a-z]+="[a-z\d]+")?>"#),
        format!(r"(?: is:?)?[ \t]+{opening}?"),
    ];
    pattern(&format!("^(?:{}){SCHEME}?", forms.join("|")))
});

/// How a name and its value are joined.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Join {
    /// `NAME=value` as a shell has it, or `--name=value`.
    Shell,
    /// Any other assignment, member or element.
    Assignment,
    /// The name and the value are neighbours in a list of arguments or in a sentence.
    Neighbours,
}

/// A value with the name before it.
struct Assignment<'t> {
    name: &'t [u8],
    join: Join,
    is_quoted: bool,
    value: &'t [u8],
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
    let end = start + value_bytes(&text[start..], closer, separator == b"=");
    // A quote may follow a backslash.
    if text[end..].iter().all(|byte| *byte == b'\\') {
        reading.leave_open(start);
    }

    let value = match closer {
        Some(closer) => quoted_value(text, start..end, closer),
        None => bare_value(text, start..end),
    };
    if let Some(value) = value.filter(|value| value.len() >= SECRET_BYTES_MIN) {
        let name_start =
            cue.start - NAME.run_length_back(before(text, cue.start, NAME_REACH_BYTES));
        let is_after_escape = matches!(text[..=name_start], [.., b'\\', b'n' | b'r' | b't']);
        let name = &text[name_start + usize::from(is_after_escape)..name_end];
        let join = join_of(name, separator, before(text, name_start, NAME_REACH_BYTES));
        let assignment = Assignment { name, join, is_quoted: closer.is_some(), value };
        let is_argument_or_statement =
            matches!(text.get(start + value.len()), Some(b',' | b')' | b';'));
        if let Some(rule) = assignment.rule(is_argument_or_statement && separator != b"=") {
            reading.add(rule, start..start + value.len());
        }
    }
    reading.next_label_from = end.saturating_sub(RETRIED_BYTES_MAX);
    name_end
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
    let assignment = Assignment { name, join: Join::Assignment, is_quoted: true, value };
    Some(Secret { rule: assignment.rule(false)?, span: start..text.text.len() })
}

impl Assignment<'_> {
    /// The rule that the value matches. `ends_as_code` says that a comma or the like follows it.
    fn rule(&self, ends_as_code: bool) -> Option<BuiltIn> {
        /// The length of an AWS secret key. Azure's are longer.
        const CLOUD_KEY_BYTES_MIN: usize = 40;
        let value = self.value;
        let literal = match (self.join, self.is_quoted) {
            (Join::Shell, _) => Some(Literal::Surely),
            (Join::Assignment, true) => Some(Literal::Quoted),
            (Join::Assignment, false) if !ends_as_code => Some(Literal::Maybe),
            _ => None,
        };
        // Nearly every value in code is a plain name, which is quicker to see than what its label is.
        let is_plain = |byte: &u8| byte.is_ascii_lowercase() || b"_.".contains(byte);
        if self.join != Join::Shell && !self.is_quoted && value.iter().all(is_plain) {
            return None;
        }
        let is_random = |bytes_min: usize| {
            let bytes_min = if literal.is_some() { bytes_min } else { bytes_min.max(20) };
            // Whatever an environment holds is in use, even if it looks made up.
            let is_made_up = || is_patterned(value) || contains(value, "EXAMPLE");
            is_generated(value, bytes_min) && (self.join == Join::Shell || !is_made_up())
        };
        let is_secret = match Label::of(self.name)? {
            Label::CloudKey
                if BASE64.run_length(value) == value.len()
                    && is_generated(value, CLOUD_KEY_BYTES_MIN) =>
            {
                return Some(BuiltIn::CloudKey);
            }
            Label::Password => {
                is_random(12) || literal.is_some_and(|literal| is_password(value, literal))
            }
            Label::Credential | Label::CloudKey => {
                let is_chosen = || self.join == Join::Shell && is_password(value, Literal::Maybe);
                is_random(12) || is_chosen() || is_encoded_login(value)
            }
            Label::Doubtful => is_random(20),
            Label::BareKey => is_random(20) && !is_hex(value),
        };
        is_secret.then_some(BuiltIn::LabelledSecret)
    }
}

fn join_of(name: &[u8], separator: &[u8], before_name: &[u8]) -> Join {
    let is_constant = !name.iter().any(u8::is_ascii_lowercase);
    let is_option = name.starts_with(b"-");
    let is_quote = |byte: &u8| b"\\\"'".contains(byte);
    let unquoted: Vec<u8> = separator.iter().copied().filter(|byte| !is_quote(byte)).collect();
    // Ruby, Gradle and SQL have `password 'value'`, but messages have `secret "name"`.
    let is_command = unquoted.len() < separator.len() && (is_constant || name.ends_with(b"word"));
    match unquoted[..] {
        [b'='] if is_constant || is_option => Join::Shell,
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
fn value_bytes(rest: &[u8], closer: Option<u8>, may_be_parameter: bool) -> usize {
    let ends_at = |at: usize| match (rest[at], closer) {
        (byte, _) if !is_in_value(byte) || byte == b'\\' => true,
        (byte, Some(closer)) => byte == closer || byte == b'"',
        (b'"' | b'\'' | b'`' | b'<' | b'(' | b'[' | b'{' | b';', None) => true,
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
