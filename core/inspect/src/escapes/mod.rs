//! Reads the sequences in text that stand for other characters, or for none.
//!
//! Each reader takes a [`Cursor`], which notes whether it looked past the end of the text. That tells
//! a stream exactly when more text could change what was read.

pub(crate) mod html;
pub(crate) mod percent;
pub(crate) mod terminal;

/// A place in some text.
pub(crate) struct Cursor<'t> {
    text: &'t str,
    /// A reader may put this back to try another way.
    pub(crate) at: usize,
    /// Something was looked for that the text ended too early to rule out.
    pub(crate) ran_out: bool,
}

impl<'t> Cursor<'t> {
    pub(crate) fn new(text: &'t str, at: usize) -> Self {
        Self { text, at, ran_out: false }
    }

    /// The text that has been passed.
    pub(crate) fn before(&self) -> &'t str {
        &self.text[..self.at]
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'t str {
        &self.text[self.at..]
    }

    #[inline]
    pub(crate) fn peek(&mut self) -> Option<char> {
        let next = self.rest().chars().next();
        self.ran_out |= next.is_none();
        next
    }

    pub(crate) fn take_char(&mut self) -> Option<char> {
        let next = self.peek()?;
        self.at += next.len_utf8();
        Some(next)
    }

    /// Passes this text if it comes next, and says whether it did.
    #[inline]
    pub(crate) fn skip(&mut self, expected: &str) -> bool {
        let rest = self.rest();
        if rest.starts_with(expected) {
            self.at += expected.len();
            return true;
        }
        self.ran_out |= expected.starts_with(rest);
        false
    }

    pub(crate) fn skip_any(&mut self, choices: &[&str]) -> bool {
        choices.iter().any(|choice| self.skip(choice))
    }

    /// Takes up to `most` ASCII characters that pass the test.
    #[inline]
    pub(crate) fn take_while(&mut self, most: usize, test: impl Fn(&u8) -> bool) -> &'t str {
        let rest = self.rest();
        let length = rest.bytes().take(most).take_while(test).count();
        self.ran_out |= length == rest.len() && length < most;
        self.at += length;
        &rest[..length]
    }

    /// Takes a hexadecimal number of exactly this many digits.
    pub(crate) fn take_hex(&mut self, digits: usize) -> Option<u32> {
        let taken = self.take_while(digits, u8::is_ascii_hexdigit);
        u32::from_str_radix(taken, 16).ok().filter(|_| taken.len() == digits)
    }

    /// Runs a reader, and stays in place if it finds nothing.
    #[inline]
    pub(crate) fn attempt<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let start = self.at;
        let found = read(self);
        if found.is_none() {
            self.at = start;
        }
        found
    }
}
