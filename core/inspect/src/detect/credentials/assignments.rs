//! Secrets that follow a label: in code, configuration, headers, options and query strings.

use std::ops::Range;

use super::lookalikes::is_plain_name;
use super::phrases::Quoted;
use super::places::{Assignment, Join};
use super::scrambled::{self, Surroundings, has_placeholder, is_scrambled};
use super::syntax::{NAME, NAME_REACH_BYTES, ValueText, closer_of, separator_at};
use super::{Reading, SECRET_BYTES_MIN, after, before, contains};
use crate::detect::rules::BuiltIn;

/// Labels inside a value are read too, but no more than this, since each may read to its end.
const INNER_LABELS_MAX: usize = 8;

/// Reads the name around the cue, and the value after that.
pub(super) fn read(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    let text = text.as_bytes();
    let name_end = cue.end + NAME.run_length(after(text, cue.end, NAME_REACH_BYTES));
    let Some(separator) = separator_at(text, name_end) else { return name_end };
    let site = Site { text, cue_start: cue.start, name_end, separator };
    if count_label(site.value_start(), reading) {
        read_value(&site, reading);
        read_changed_value(&site, reading);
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

    fn surroundings(&self) -> Surroundings {
        let name_start = name_start(self.text, self.cue_start);
        let before_name = before(self.text, name_start, NAME_REACH_BYTES);
        match (before_name, self.separator) {
            ([.., b'?' | b'&'], b"=") => Surroundings::Parameters { delimiter: b'&' },
            ([.., b';'] | [.., b';' | b':', b' '], b"=") if !self.is_constant() => {
                Surroundings::Parameters { delimiter: b';' }
            }
            ([.., b'(' | b'[' | b'{' | b','] | [.., b'{' | b',', b' '], _) => Surroundings::List,
            (_, [b'"', ..]) => Surroundings::List,
            _ => Surroundings::Line,
        }
    }

    fn is_constant(&self) -> bool {
        !self.name_from_cue().iter().any(u8::is_ascii_lowercase)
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
            ends_line: matches!(next, None | Some(b'\n' | b'\r' | b'"' | b'\'')),
        }
    }
}

/// Counts a label whose value starts here, and says whether that value may be read.
fn count_label(value_start: usize, reading: &mut Reading) -> bool {
    let is_inside_a_value = value_start + NAME_REACH_BYTES < reading.value_end;
    reading.inner_labels = if is_inside_a_value { reading.inner_labels + 1 } else { 0 };
    reading.inner_labels <= INNER_LABELS_MAX
}

fn read_value(site: &Site<'_>, reading: &mut Reading) {
    read_word(site, reading);
    read_phrase(site, reading);
    read_scrambled(site, reading);
}

/// Reads the second value in `password = "old" -> "new"`, as Terraform prints a change.
fn read_changed_value(site: &Site<'_>, reading: &mut Reading) {
    const ARROW: &[u8] = b"\" -> \"";

    if !site.separator.ends_with(b" = \"") {
        return;
    }
    let start = site.value_start();
    let old_end = match Quoted::read(site.separator, &site.text[start..]) {
        Some(Quoted::Closed(old)) => start + old.len(),
        _ => ValueText::read(site.text, site.name_from_cue(), site.separator, start).end,
    };
    let following = after(site.text, old_end, ARROW.len());
    if !ARROW.starts_with(following) {
        return;
    }
    let new_start = old_end + following.len();
    let separator = &site.text[site.name_end..new_start];
    let mut of_new = Reading::default();
    if following == ARROW {
        read_value(&Site { separator, ..*site }, &mut of_new);
    }
    // The old value waits for the new one, or a stream could drop the label of both.
    if following != ARROW || of_new.open_from.is_some() {
        reading.leave_open(start);
    }
    reading.secrets.append(&mut of_new.secrets);
}

/// Reads a generated password, whose symbols may end it early for the other readers.
fn read_scrambled(site: &Site<'_>, reading: &mut Reading) {
    // In `NAME=>…`, the `>` is the value's first symbol.
    let start = site.value_start() - usize::from(site.separator == b"=>");
    let run = scrambled::run_at(site.text, start, scrambled::BYTES_MAX + 1);
    let following = &site.text[start + run.len()..];
    if following.iter().all(|byte| *byte == b'\\') {
        reading.leave_open(start);
    }
    // Most expressions in code have neither a capital nor a digit, which is quick to see.
    let is_telling = |byte: &u8| byte.is_ascii_uppercase() || byte.is_ascii_digit();
    if run.len() < scrambled::BYTES_MIN || !run.iter().any(is_telling) {
        return;
    }
    let closer = closer_of(site.separator);
    let value = match closer {
        Some(b'<') => &run[..memchr::memchr(b'<', run).unwrap_or(run.len())],
        Some(quote) => {
            let next = following.iter().find(|byte| **byte != b'\\');
            if next.is_some_and(|next| *next != quote) {
                return;
            }
            run
        }
        None => scrambled::without_syntax(run, site.surroundings()),
    };
    if is_scrambled(value)
        && !has_placeholder(run)
        && site.assignment(value, closer.is_some()).takes_scrambled(value)
    {
        reading.add(BuiltIn::LabelledSecret, start..start + value.len());
    }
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

    // Nearly every value in code is a plain name, which counts only as the value of a variable.
    let may_be_variable = site.separator.ends_with(b"=") || site.is_constant();
    if !is_quoted && !may_be_variable && is_plain_name(value) {
        return;
    }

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
        // A Dockerfile has `ENV NAME VALUE`.
        [b' ', ..] if before_name.ends_with(b"ENV ") && unquoted.trim_ascii().is_empty() => {
            Join::Shell
        }
        // A table, such as Vault prints, has the name at the start of a row.
        [b' ', b' ', ..] if matches!(before_name, [] | [.., b'\n']) => Join::Assignment,
        // Cisco's devices have `enable password VALUE`.
        [b' '] if before_name.ends_with(b"enable ") => Join::Assignment,
        [b',', ..] if !is_constant => Join::Neighbours,
        _ if matches!(unquoted.trim_ascii(), b"" | b"`") && !is_command => Join::Neighbours,
        _ => Join::Assignment,
    }
}
