//! Private keys: PEM blocks, PuTTY's files, and PEM blocks encoded in base64.
//!
//! Logs, listings, diffs and string literals each put something of their own between the lines of a
//! key, often different on each line. So the reader knows no prefix. It follows the lines of random
//! base64 after a header, across whatever short text lies between them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::format::BASE64;
use super::randomness::is_random;
use super::values::decode_base64;
use super::{Reading, after, before, contains};
use crate::detect::pattern::pattern;
use crate::detect::rules::BuiltIn::PrivateKey;

/// `-----BEGIN` in base64.
pub(super) const ENCODED_PEM_START: &str = "LS0tLS1CRUdJT";

/// With no line of the key for this long, it has ended. An encrypted key has the widest gap: two
/// lines of settings and an empty one after its header, each with its prefix.
const GAP_BYTES_MAX: usize = 768;
const GAP_LINE_ENDS_MAX: usize = 5;
/// A line is judged by this much of it, which is also more than a header or a footer takes.
const LINE_BYTES: usize = 64;

pub(super) fn read_pem(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    const LABEL: &str = r"[A-Z\d ]{0,24}PRIVATE KEY(?: BLOCK)?-----";
    static HEADER: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^-----BEGIN {LABEL}")));
    static FOOTER: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("^-----END {LABEL}")));
    static UNFINISHED_HEADER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^-----BEGIN[A-Z\d ]{0,48}-{0,4}$"));

    let rest = &text.as_bytes()[cue.start..];
    let Some(header) = HEADER.find(rest) else {
        if UNFINISHED_HEADER.is_match(rest) {
            reading.leave_open(cue.start);
        }
        return cue.end;
    };
    read_block(text.as_bytes(), cue.start..cue.start + header.end(), &FOOTER, reading)
}

/// Reads a key that has lost its header, as `tail` prints it, if the `KEY` of its footer is here.
///
/// A stream has given out the lines before it sees their footer, so this cannot protect a stream.
pub(super) fn read_back_from_footer(text: &[u8], word_start: usize, reading: &mut Reading) {
    const WHOLE_LINE_BYTES_MIN: usize = 60;
    static FOOTER_START: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"-----END [A-Z\d ]{0,24}PRIVATE $"));

    let endings: [&[u8]; 2] = [b"KEY-----", b"KEY BLOCK-----"];
    let Some(ending) = endings.iter().find(|ending| text[word_start..].starts_with(ending)) else {
        return;
    };
    let Some(footer) = FOOTER_START.find(before(text, word_start, LINE_BYTES)) else { return };
    let mut at = word_start - footer.len();
    let mut key_start = None;
    let mut short_lines = 0;
    while let Some(line) = base64_on_previous_line(text, at) {
        if line.len() >= WHOLE_LINE_BYTES_MIN && is_key_material(&text[line.clone()]) {
            key_start = Some(line.start);
        } else if key_start.is_none() && short_lines < 2 {
            // The last line of a key is short, and PGP puts a checksum after that.
            short_lines += 1;
        } else {
            break;
        }
        at = line.start;
    }
    if let Some(start) = key_start {
        reading.add(PrivateKey, start..word_start + ending.len());
    }
}

/// The base64 that ends the line before the one that `at` is on, unless a marker of PEM lies between.
fn base64_on_previous_line(text: &[u8], at: usize) -> Option<Range<usize>> {
    const PREFIX_BYTES_MAX: usize = 128;

    let earlier = before(text, at, PREFIX_BYTES_MAX);
    let prefix = &earlier[memchr::memrchr(b'\n', earlier)?..];
    let previous = text[..at - prefix.len()].trim_ascii_end();
    let run_bytes = BASE64.run_length_back(previous);
    (run_bytes > 0 && !contains(prefix, "-----"))
        .then(|| previous.len() - run_bytes..previous.len())
}

/// The public half of the key stands before the cue, and stays.
pub(super) fn read_putty(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    static FOOTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"^Private-MAC: [\da-f]*"));
    read_block(text.as_bytes(), cue, &FOOTER, reading)
}

/// A key that was cut short ends with its last line. A header with no key under it, as in code that
/// parses PEM, is no match.
fn read_block(text: &[u8], header: Range<usize>, footer: &Regex, reading: &mut Reading) -> usize {
    let mut end = header.end;
    loop {
        match next_part(text, end, footer) {
            Some(Part::Line { end: line_end }) => end = line_end,
            Some(Part::Footer { end: footer_end }) => {
                if footer_end == text.len() {
                    reading.leave_open(header.start);
                }
                if end > header.end {
                    end = footer_end;
                }
                break;
            }
            None => {
                if text.len() - end <= GAP_BYTES_MAX + LINE_BYTES {
                    reading.leave_open(header.start);
                }
                break;
            }
        }
    }
    if end > header.end {
        reading.add(PrivateKey, header.start..end);
    }
    end
}

enum Part {
    Line { end: usize },
    Footer { end: usize },
}

/// The key's next line or its footer, if one starts close enough after `from`.
fn next_part(text: &[u8], from: usize, footer: &Regex) -> Option<Part> {
    /// Where only marks and numbers lie between its lines, a key may be wrapped this narrowly.
    const NARROW_LINE_BYTES_MIN: usize = 16;
    const LINE_BYTES_MIN: usize = 32;

    let mut at = from;
    let mut line_ends = 0;
    let mut has_passed_words = false;
    while at < text.len().min(from + GAP_BYTES_MAX) && line_ends <= GAP_LINE_ENDS_MAX {
        let rest = &text[at..];
        if matches!(rest[0], b'-' | b'P')
            && let Some(footer) = footer.find(rest)
        {
            return Some(Part::Footer { end: at + footer.end() });
        }
        if rest.starts_with(b"-----BEGIN") || rest.starts_with(b"Private-Lines:") {
            return None;
        }
        if let [b'\\', b'n' | b'r' | b't', ..] = rest {
            at += 2;
            continue;
        }
        let run = &rest[..BASE64.run_length(rest)];
        let is_a_line = if has_passed_words {
            run.len() >= LINE_BYTES_MIN && is_key_material(run)
        } else {
            run.len() >= NARROW_LINE_BYTES_MIN
        };
        if is_a_line {
            return Some(Part::Line { end: at + run.len() });
        }
        has_passed_words |= run.iter().any(u8::is_ascii_alphabetic);
        line_ends += usize::from(rest[0] == b'\n');
        at += run.len().max(1);
    }
    None
}

/// A prefix may hold a path, which is not random, or a container's id, which has no capitals. A
/// line of full width counts even if it is not random, as the first of an OpenSSH key is not.
fn is_key_material(run: &[u8]) -> bool {
    let line = after(run, 0, LINE_BYTES);
    line.iter().any(u8::is_ascii_uppercase) && (line.len() == LINE_BYTES || is_random(line))
}

/// Reads a whole PEM file in base64, as in a kubeconfig or a Kubernetes Secret.
pub(super) fn read_encoded_pem(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    /// The widths at which `openssl` and `base64` wrap their output.
    const WRAPPED_BYTES: [usize; 2] = [64, 76];
    const INDENT_BYTES_MAX: usize = 32;

    let text = text.as_bytes();
    let mut line_bytes = BASE64.run_length(&text[cue.start..]);
    let mut end = cue.start + line_bytes;
    let mut read_to = end;
    while WRAPPED_BYTES.contains(&line_bytes) {
        let gap = after(text, end, INDENT_BYTES_MAX);
        let line_start = end + gap.len() - gap.trim_ascii_start().len();
        line_bytes = BASE64.run_length(&text[line_start..]);
        read_to = line_start + line_bytes;
        if line_bytes == 0 || text.get(read_to).is_some_and(|next| !next.is_ascii_whitespace()) {
            break;
        }
        end = read_to;
    }
    if read_to == text.len() {
        reading.leave_open(cue.start);
    }
    let header = decode_base64(after(text, cue.start, LINE_BYTES));
    if end - cue.start > LINE_BYTES && header.is_some_and(|line| contains(&line, "PRIVATE KEY")) {
        reading.add(PrivateKey, cue.start..end);
    }
    end
}
