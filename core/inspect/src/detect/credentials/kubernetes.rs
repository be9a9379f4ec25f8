//! The values of a Kubernetes Secret in a text, whatever their names are.
//!
//! `kubectl` prints `kind: Secret` after the data, and an excerpt may lack it. So the values under
//! `data:` speak for themselves: only a Secret has text in base64 there.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::format::BASE64;
use super::scrambled::{has_placeholder, is_in_password, is_scrambled};
use super::values::{Literal, decode_base64, is_generated, is_password, is_printable};
use super::{Reading, after, before, contains};
use crate::detect::pattern::pattern;
use crate::detect::rules::BuiltIn::LabelledSecret;

/// How far before `data:` the kind is looked for.
const KIND_REACH_BYTES: usize = 200;
const INDENT_BYTES_MAX: usize = 32;

/// Reads the indented lines under `data:` or `stringData:`.
pub(super) fn read_data(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    /// A name and a value, which has no spaces, quotes or backslashes inside it.
    static ENTRY: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^[\w.-]+: +["']?([[:graph:]&&[^"'\\]]+)["']?\s*$"#));

    let text = text.as_bytes();
    if !matches!(text.get(cue.end), Some(b'\n' | b'\r')) {
        return cue.end;
    }
    let cue = cue.start..cue.end + 1;
    let earlier = before(text, cue.start, KIND_REACH_BYTES);
    let is_plain_text = earlier.ends_with(b"stringD");
    let Some(indent) = indent_of_key(earlier) else { return cue.end };
    let is_known_secret = contains(earlier, "kind: Secret");

    let mut at = cue.end;
    for line in text[cue.end..].split_inclusive(|byte| *byte == b'\n') {
        let entry = line.trim_ascii_start();
        let entry_start = at + line.len() - entry.len();
        if !entry.is_empty() && line.len() - entry.len() <= indent {
            return cue.end;
        }
        // A block inside this one is read when its own cue is reached.
        if entry.trim_ascii_end().ends_with(b"ata:") {
            return cue.end;
        }
        if let Some(value) = ENTRY.captures(entry).and_then(|parts| parts.get(1)) {
            let is_secret = if is_plain_text {
                is_plain_secret(value.as_bytes())
            } else {
                is_encoded_secret(value.as_bytes(), is_known_secret)
            };
            if is_secret {
                reading.add(LabelledSecret, entry_start + value.start()..entry_start + value.end());
            }
        }
        at += line.len();
    }
    reading.leave_open(cue.end);
    cue.end
}

/// Reads the members of `"data": {` or `"stringData": {` in JSON that is not a whole document.
///
/// Many APIs have ids in base64 under `data`, so here the object must show that it is Kubernetes'.
pub(super) fn read_json_data(text: &str, cue: Range<usize>, reading: &mut Reading) -> usize {
    /// This has room for `immutable`, which `kubectl` prints between the data and the kind.
    const FOLLOWING_KIND_REACH_BYTES: usize = 96;
    static MEMBER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^\s*[{,]\s*\\?"[\w.-]+\\?": ?\\?"((?:[^"\\\n]|\\[^"\n])*)\\?""#)
    });
    static UNFINISHED_MEMBER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r#"^\s*(?:[{,]\s*\\?(?:"[\w.-]*\\?(?:"(?:: ?\\?(?:"[^"\n]*)?)?)?)?)?$"#)
    });
    static KIND: LazyLock<Regex> = LazyLock::new(|| pattern(r#""kind\\?": ?\\?"Secret\\?""#));
    static VERSION: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#""apiVersion\\?": ?\\?"v1\\?",\s*\\?"d$"#));

    let text = text.as_bytes();
    let earlier = before(text, cue.start, KIND_REACH_BYTES);
    let is_plain_text = earlier.ends_with(b"\"stringD");
    if !is_plain_text && !earlier.ends_with(b"\"d") {
        return cue.end;
    }
    let mut values = Vec::new();
    let mut end = cue.end;
    while let Some(parts) = MEMBER.captures(&text[end..]) {
        let value = parts.get(1).expect("the group is not optional");
        if !is_plain_text && BASE64.run_length(value.as_bytes()) < value.len() {
            return cue.end;
        }
        values.push(end + value.start()..end + value.end());
        end += parts.get_match().end();
    }
    let following = after(text, end, FOLLOWING_KIND_REACH_BYTES);
    let kind_may_follow = !values.is_empty() && following.len() < FOLLOWING_KIND_REACH_BYTES;
    if kind_may_follow || UNFINISHED_MEMBER.is_match(&text[end..]) {
        reading.leave_open(cue.end);
    }
    if values.is_empty() {
        return cue.end;
    }
    let is_known_secret = KIND.is_match(earlier) || KIND.is_match(following);
    let may_be_secret = is_known_secret || VERSION.is_match(earlier);
    for span in values {
        let value = &text[span.clone()];
        let is_secret = if is_plain_text {
            value.iter().copied().all(is_in_password)
                && !has_placeholder(value)
                && is_plain_secret(value)
        } else {
            may_be_secret && is_encoded_secret(value, is_known_secret)
        };
        if is_secret {
            reading.add(LabelledSecret, span);
        }
    }
    cue.end
}

/// The indentation of `data:` or `stringData:`, given the text before their last four bytes. Gives
/// `None` for any other key, such as `metadata:`.
fn indent_of_key(earlier: &[u8]) -> Option<usize> {
    let before_key = earlier.strip_suffix(b"stringD").or(earlier.strip_suffix(b"d"))?;
    let indent = before_key.iter().rev().take_while(|byte| **byte == b' ').count();
    let begins_line = matches!(before_key[..before_key.len() - indent], [] | [.., b'\n']);
    (begins_line && indent <= INDENT_BYTES_MAX).then_some(indent)
}

/// Whether a value under `stringData` is more than a setting or a sample.
pub(super) fn is_plain_secret(value: &[u8]) -> bool {
    is_password(value, Literal::Surely) || is_generated(value, 12) || is_scrambled(value)
}

/// The same for a value under `data`. Bytes that are not text count only in a known Secret.
pub(super) fn is_encoded_secret(value: &[u8], is_known_secret: bool) -> bool {
    if value.len() < 8 || !value.len().is_multiple_of(4) {
        return false;
    }
    let Some(decoded) = decode_base64(value) else { return false };
    // A certificate is public, and a private key has a rule of its own.
    if decoded.starts_with(b"-----BEGIN") {
        return false;
    }
    if !is_printable(&decoded) {
        return is_known_secret && is_generated(value, 16);
    }
    let is_long = decoded.len() >= 24;
    is_long || is_plain_secret(decoded.trim_ascii())
}
