//! Takes a secret that Talon itself has sent out of what comes back.
//!
//! It acts only on the whole secret. If a part of it changed a reply in any way, an agent could have
//! a model repeat guesses, and so learn the secret one character at a time.

use std::borrow::Cow;
use std::ops::Range;

use crate::blocks;

const REPLACEMENT: &str = "[CREDENTIAL]";
/// JSON inside a JSON string doubles the backslash of an escape, and may do so more than once.
const BACKSLASHES_MAX: usize = 8;

/// Finds a secret as it is written, and with any of its characters escaped for JSON or for a URL.
#[derive(Clone, Copy)]
pub struct SecretMask<'a> {
    secret: &'a [u8],
}

impl<'a> SecretMask<'a> {
    /// An empty secret matches nothing.
    pub fn new(secret: &'a str) -> Self {
        Self { secret: secret.as_bytes() }
    }

    /// Replaces each spelling of the secret with `[CREDENTIAL]`. The bytes need not be text, and are
    /// borrowed if they hold none.
    pub fn apply<'b>(&self, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        let mut masked = Vec::new();
        let mut copied = 0;
        while let Some(Range { start, end }) = self.find(bytes, copied) {
            masked.extend_from_slice(&bytes[copied..start]);
            masked.extend_from_slice(REPLACEMENT.as_bytes());
            copied = end;
        }
        if copied == 0 {
            return bytes.into();
        }
        masked.extend_from_slice(&bytes[copied..]);
        masked.into()
    }

    /// Like [`apply`](Self::apply), for text.
    pub fn apply_to_text<'b>(&self, text: &'b str) -> Cow<'b, str> {
        match self.apply(text.as_bytes()) {
            Cow::Borrowed(_) => text.into(),
            Cow::Owned(masked) => String::from_utf8_lossy(&masked).into_owned().into(),
        }
    }

    /// Masks a text that comes in pieces. If this piece completes a secret that began in an earlier one,
    /// gives the piece without its part of that secret. `tail` is the end of the earlier pieces, and
    /// is brought up to date.
    pub(crate) fn apply_to_piece(&self, tail: &mut Vec<u8>, piece: &str) -> Option<String> {
        let earlier = tail.len();
        tail.extend_from_slice(piece.as_bytes());
        let found = self.find(tail, 0).filter(|found| found.start < earlier);
        let kept_from = tail.len().saturating_sub(self.secret.len());
        tail.drain(..found.as_ref().map_or(kept_from, |found| found.end.max(kept_from)));
        let rest = piece.get(found?.end.checked_sub(earlier)?..)?;
        Some([REPLACEMENT, rest].concat())
    }

    /// The first match from `from` on.
    fn find(&self, bytes: &[u8], from: usize) -> Option<Range<usize>> {
        let first = *self.secret.first()?;
        // Only the first search is spared, or text with many matches would be read once for each.
        if from == 0 && !self.may_be_in(bytes) {
            return None;
        }
        memchr::memchr3_iter(first, b'\\', b'%', &bytes[from..]).find_map(|offset| {
            let start = from + offset;
            let mut end = start;
            for wanted in self.secret {
                end += length_of(*wanted, &bytes[end..])?;
            }
            Some(start..end)
        })
    }

    /// Rules out most text at a glance. A spelling begins with the secret's own first two bytes, unless
    /// one of them is escaped, and is never shorter than the secret.
    fn may_be_in(&self, bytes: &[u8]) -> bool {
        let [first, second, ..] = *self.secret else { return true };
        let Some(last_start) = bytes.len().checked_sub(self.secret.len()) else { return false };
        let is_escape = |byte: u8| (byte == b'\\') | (byte == b'%');
        is_escape(bytes[0])
            || blocks::any_pair(&bytes[..last_start + 2], |byte, next| {
                is_escape(next) | ((byte == first) & (next == second))
            })
    }
}

/// How many bytes at the start of `bytes` spell the wanted one, if they do.
fn length_of(wanted: u8, bytes: &[u8]) -> Option<usize> {
    let is_hex_of_wanted = |digits: Option<&[u8]>| {
        let digits = digits.and_then(|digits| str::from_utf8(digits).ok());
        digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) == Some(wanted)
    };
    let backslashes = bytes.iter().take(BACKSLASHES_MAX).take_while(|byte| **byte == b'\\').count();
    let escape = &bytes[backslashes..];
    match *bytes.first()? {
        b'%' if is_hex_of_wanted(bytes.get(1..3)) => Some(3),
        b'\\' if escape.starts_with(b"u") && is_hex_of_wanted(escape.get(1..5)) => {
            Some(backslashes + 5)
        }
        b'\\' if wanted == b'\\' => Some(backslashes),
        b'\\' if matches!(wanted, b'/' | b'"') && escape.first() == Some(&wanted) => {
            Some(backslashes + 1)
        }
        byte => (byte == wanted).then_some(1),
    }
}
