//! The form in which a record is digested for the manifest. It is the same however the JSON is spelled, so
//! that a file may be formatted anew. docs/log-format.md describes it.
//!
//! This works on text, because building a tree of values for each record took most of an export's time.

use std::borrow::Cow;
use std::ops::Range;

use serde::Serialize;

/// Most signed records fit in this, so their buffers never grow.
const USUAL_BYTES: usize = 8 * 1024;

/// A value as JSON with no white space.
pub(super) struct CompactJson(Vec<u8>);

impl CompactJson {
    pub(super) fn of(value: &impl Serialize) -> Self {
        let mut text = Vec::with_capacity(USUAL_BYTES);
        serde_json::to_writer(&mut text, value).expect("every key of a record is a string");
        Self(text)
    }

    pub(super) fn into_line(mut self) -> Vec<u8> {
        self.0.push(b'\n');
        self.0
    }

    pub(super) fn canonical_form(&self) -> Vec<u8> {
        let output = Vec::with_capacity(3 * self.0.len());
        let mut writer = Writer { rest: &self.0, output, members: Vec::with_capacity(64) };
        writer.value();
        writer.output
    }
}

/// A member of an object, and where the output has its key and its value.
struct Member<'a> {
    key: Cow<'a, [u8]>,
    written: Range<usize>,
}

/// It relies on its input being what serde_json writes, and so checks nothing.
struct Writer<'a> {
    rest: &'a [u8],
    output: Vec<u8>,
    /// The members so far of each object that is still open, the innermost last.
    members: Vec<Member<'a>>,
}

impl<'a> Writer<'a> {
    fn take(&mut self, bytes: usize) -> &'a [u8] {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    /// Takes the bracket or comma before an item, and says whether there is one. If not, it takes the end.
    fn has_next_item(&mut self) -> bool {
        if matches!(self.rest, [b'{', b'}', ..] | [b'[', b']', ..]) {
            self.take(2);
            return false;
        }
        !matches!(self.take(1), b"}" | b"]")
    }

    fn value(&mut self) {
        match self.rest[0] {
            b'{' => self.object(),
            b'[' => self.array(),
            b'"' => {
                let text = self.take_string();
                self.write_string(&text);
            }
            _ => self.number_or_word(),
        }
    }

    /// Writes the members as they come, and then replaces them with their count and a sorted copy.
    fn object(&mut self) {
        let start = self.output.len();
        let first = self.members.len();
        while self.has_next_item() {
            let member_start = self.output.len();
            let key = self.take_string();
            self.write_string(&key);
            self.take(":".len());
            self.value();
            self.members.push(Member { key, written: member_start..self.output.len() });
        }
        let unsorted = start..self.output.len();
        self.members[first..].sort_unstable_by(|left, right| left.key.iter().cmp(right.key.iter()));
        self.write_count(b'{', self.members.len() - first);
        for member in self.members.drain(first..) {
            self.output.extend_from_within(member.written);
        }
        self.output.drain(unsorted);
    }

    /// The count is known last, and then moves to the front.
    fn array(&mut self) {
        let start = self.output.len();
        let mut count = 0;
        while self.has_next_item() {
            self.value();
            count += 1;
        }
        let end = self.output.len();
        self.write_count(b'[', count);
        let count_bytes = self.output.len() - end;
        self.output[start..].rotate_right(count_bytes);
    }

    fn number_or_word(&mut self) {
        let length = self.rest.iter().position(|byte| matches!(byte, b',' | b'}' | b']'));
        let text = self.take(length.unwrap_or(self.rest.len()));
        if matches!(text, b"true" | b"false" | b"null") {
            self.output.extend_from_slice(text);
            return;
        }
        let number = str::from_utf8(text).ok().and_then(|digits| digits.parse::<f64>().ok());
        let number = number.filter(|number| number.is_finite());
        self.output.push(b'#');
        self.output.extend(number.unwrap_or(f64::NAN).to_be_bytes());
    }

    fn take_string(&mut self) -> Cow<'a, [u8]> {
        let end = 1 + memchr::memchr2(b'"', b'\\', &self.rest[1..]).expect("a string has an end");
        if self.rest[end] == b'"' {
            return Cow::Borrowed(&self.take(end + 1)[1..end]);
        }
        let mut strings = serde_json::Deserializer::from_slice(self.rest).into_iter::<String>();
        let text = strings.next().and_then(Result::ok).expect("serde_json reads what it wrote");
        self.take(strings.byte_offset());
        Cow::Owned(text.into())
    }

    fn write_string(&mut self, text: &[u8]) {
        self.write_count(b'"', text.len());
        self.output.extend_from_slice(text);
    }

    fn write_count(&mut self, mark: u8, count: usize) {
        // Nearly every count is this short, and copying so few bytes is slower than pushing them.
        let digit = |value: usize| b'0' + value as u8;
        match count {
            0..10 => self.output.extend([mark, digit(count), b':']),
            10..100 => self.output.extend([mark, digit(count / 10), digit(count % 10), b':']),
            _ => {
                self.output.push(mark);
                self.output.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
                self.output.push(b':');
            }
        }
    }
}
