//! The form in which a record is digested for the manifest. It is the same however the JSON is spelled, so
//! that a file may be formatted anew. docs/log-format.md describes it.
//!
//! This works on text, because building a tree of values for each record took most of an export's time.

use std::borrow::Cow;
use std::ops::Range;

use serde::Serialize;

/// A value as JSON with no white space.
pub(super) struct CompactJson(String);

impl CompactJson {
    pub(super) fn of(value: &impl Serialize) -> Self {
        Self(serde_json::to_string(value).expect("every key of a record is a string"))
    }

    pub(super) fn into_text(self) -> String {
        self.0
    }

    pub(super) fn canonical_form(&self) -> Vec<u8> {
        let mut writer = Writer { rest: &self.0, output: Vec::with_capacity(2 * self.0.len()) };
        writer.value();
        writer.output
    }
}

/// It relies on its input being what serde_json writes, and so checks nothing.
struct Writer<'a> {
    rest: &'a str,
    output: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    /// Takes the bracket or comma before an item, and says whether there is one. If not, it takes the end.
    fn has_next_item(&mut self) -> bool {
        if self.rest.starts_with("{}") || self.rest.starts_with("[]") {
            self.take(2);
            return false;
        }
        !matches!(self.take(1), "}" | "]")
    }

    fn value(&mut self) {
        match self.rest.as_bytes()[0] {
            b'{' => self.object(),
            b'[' => self.array(),
            b'"' => {
                let text = self.take_string();
                self.write_string(&text);
            }
            _ => self.number_or_word(),
        }
    }

    fn object(&mut self) {
        let start = self.output.len();
        let mut members: Vec<(Cow<'a, str>, Range<usize>)> = Vec::new();
        while self.has_next_item() {
            let key = self.take_string();
            self.take(":".len());
            let value_start = self.output.len() - start;
            self.value();
            members.push((key, value_start..self.output.len() - start));
        }
        members.sort_unstable_by(|(left, _), (right, _)| left.cmp(right));
        let values = self.output.split_off(start);
        self.write_count(b'{', members.len());
        for (key, value) in members {
            self.write_string(&key);
            self.output.extend_from_slice(&values[value]);
        }
    }

    fn array(&mut self) {
        let start = self.output.len();
        let mut count = 0;
        while self.has_next_item() {
            self.value();
            count += 1;
        }
        let items = self.output.split_off(start);
        self.write_count(b'[', count);
        self.output.extend_from_slice(&items);
    }

    fn number_or_word(&mut self) {
        let length = self.rest.bytes().position(|byte| matches!(byte, b',' | b'}' | b']'));
        let text = self.take(length.unwrap_or(self.rest.len()));
        if matches!(text, "true" | "false" | "null") {
            self.output.extend_from_slice(text.as_bytes());
            return;
        }
        let number = text.parse().ok().filter(|number: &f64| number.is_finite());
        self.output.push(b'#');
        self.output.extend(number.unwrap_or(f64::NAN).to_be_bytes());
    }

    fn take_string(&mut self) -> Cow<'a, str> {
        let bytes = self.rest.as_bytes();
        let end = 1 + memchr::memchr2(b'"', b'\\', &bytes[1..]).expect("a string has an end");
        if bytes[end] == b'"' {
            return Cow::Borrowed(&self.take(end + 1)[1..end]);
        }
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let text = strings.next().and_then(Result::ok).expect("serde_json reads what it wrote");
        self.take(strings.byte_offset());
        Cow::Owned(text)
    }

    fn write_string(&mut self, text: &str) {
        self.write_count(b'"', text.len());
        self.output.extend_from_slice(text.as_bytes());
    }

    fn write_count(&mut self, mark: u8, count: usize) {
        self.output.push(mark);
        self.output.extend_from_slice(itoa::Buffer::new().format(count).as_bytes());
        self.output.push(b':');
    }
}
