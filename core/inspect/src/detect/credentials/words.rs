//! Splits names into their words, and looks words up in lists.

use std::sync::OnceLock;

/// The runs of letters in a name: `aws_SecretKey2` has `aws`, `Secret` and `Key`.
pub(super) fn words(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        rest = &rest[rest.iter().position(u8::is_ascii_alphabetic)?..];
        let capitals = rest.iter().take_while(|byte| byte.is_ascii_uppercase()).count();
        let small = rest[capitals..].iter().take_while(|byte| byte.is_ascii_lowercase()).count();
        // In `APIKey`, the last capital begins the next word.
        let length = if capitals > 1 && small > 0 { capitals - 1 } else { capitals + small };
        rest.split_off(..length)
    })
}

/// Words in small letters, written with spaces between them.
pub(super) struct WordList {
    written: &'static str,
    sorted: OnceLock<Vec<&'static [u8]>>,
}

impl WordList {
    pub(super) const fn new(written: &'static str) -> Self {
        Self { written, sorted: OnceLock::new() }
    }

    /// Letter case is ignored, here and below.
    pub(super) fn has(&self, word: &[u8]) -> bool {
        let small = || word.iter().map(u8::to_ascii_lowercase);
        self.sorted().binary_search_by(|listed| listed.iter().copied().cmp(small())).is_ok()
    }

    /// Whether the letters are nothing but listed words run together, as in `mytestpassword`.
    pub(super) fn spells(&self, mut letters: &[u8]) -> bool {
        const WORD_BYTES_MAX: usize = 12;
        while !letters.is_empty() {
            let lengths = 1..=letters.len().min(WORD_BYTES_MAX);
            let Some(longest) = lengths.rev().find(|length| self.has(&letters[..*length])) else {
                return false;
            };
            letters = &letters[longest..];
        }
        true
    }

    fn sorted(&self) -> &[&'static [u8]] {
        self.sorted.get_or_init(|| {
            let mut sorted: Vec<_> = self.written.split(' ').map(str::as_bytes).collect();
            sorted.sort_unstable();
            sorted
        })
    }
}
