//! A parsed JSON text that remembers where each value lies, so that edits can be spliced in.

mod parse;
mod string;

use std::iter;
use std::ops::Range;

pub(crate) use parse::Duplicates;
pub(crate) use string::{escaped, string_length, string_text, unescaped, write_string};

use crate::offsets::OffsetMap;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

/// What the parser found of one JSON value.
///
/// Values are stored in the order in which they begin, and a member is its key and then its value.
struct ParsedValue {
    kind: Kind,
    span: Range<u32>,
    /// The id of the first value that is not inside this one.
    after: u32,
    /// Where a string that has escapes lies in `Document::decoded`. It is empty for any other value.
    decoded: Range<u32>,
}

/// A JSON text, and where each of its values lies.
pub(crate) struct Document<'a> {
    source: &'a str,
    values: Vec<ParsedValue>,
    /// The text of every string that has escapes, end to end.
    decoded: String,
}

/// A value's place in its document. A value that begins later has a greater id.
pub(crate) type ValueId = usize;

impl<'a> Document<'a> {
    pub(crate) fn root(&self) -> Value<'_> {
        self.value(0)
    }

    pub(crate) fn value(&self, id: ValueId) -> Value<'_> {
        Value { document: self, id }
    }

    /// The array or object that holds each value. The root holds itself.
    pub(crate) fn parents(&self) -> Vec<ValueId> {
        let mut parents = vec![0; self.values.len()];
        for id in 0..parents.len() {
            for child in self.value(id).children() {
                parents[child.id] = id;
            }
        }
        parents
    }
}

/// One value of a document.
#[derive(Clone, Copy)]
pub(crate) struct Value<'d> {
    document: &'d Document<'d>,
    pub(crate) id: ValueId,
}

impl<'d> Value<'d> {
    fn parsed(self) -> &'d ParsedValue {
        &self.document.values[self.id]
    }

    pub(crate) fn kind(self) -> Kind {
        self.parsed().kind
    }

    /// The value's bytes in the source, with a string's quotes.
    pub(crate) fn span(self) -> Range<usize> {
        widen(&self.parsed().span)
    }

    /// Whether the value with that id is this one, or is inside it.
    pub(crate) fn holds(self, id: ValueId) -> bool {
        (self.id..self.parsed().after as usize).contains(&id)
    }

    /// The innermost object that is, or holds, the value with that id.
    pub(crate) fn object_around(self, id: ValueId) -> Option<Value<'d>> {
        let inner = self.children().find(|child| child.holds(id));
        let deeper = inner.and_then(|child| child.object_around(id));
        deeper.or((self.kind() == Kind::Object && self.holds(id)).then_some(self))
    }

    /// A string decoded, or any other value as it is written.
    #[inline]
    pub(crate) fn text(self) -> &'d str {
        let parsed = self.parsed();
        let span = self.span();
        match parsed.kind {
            Kind::String if parsed.decoded.is_empty() => {
                &self.document.source[span.start + 1..span.end - 1]
            }
            Kind::String => &self.document.decoded[widen(&parsed.decoded)],
            _ => &self.document.source[span],
        }
    }

    /// Whether this is a string with that text. It is quicker than comparing [`text`](Self::text).
    #[inline]
    fn is_string(self, text: &str) -> bool {
        let parsed = self.parsed();
        if !parsed.decoded.is_empty() {
            return self.text() == text;
        }
        // Keys are short and mostly differ in their first byte, so a loop is quicker than `memcmp`.
        let written = || &self.document.source.as_bytes()[self.span().start + 1..];
        parsed.span.len() == text.len() + 2
            && text.bytes().zip(written()).all(|(wanted, byte)| wanted == *byte)
    }

    /// Leads from a string's `text`, up to the offset `end` in it, to the source.
    pub(crate) fn source_offsets(self, end: usize) -> OffsetMap {
        if self.parsed().decoded.is_empty() {
            let mut offsets = OffsetMap::default();
            offsets.align(0, self.span().start + 1);
            return offsets;
        }
        string::offsets(self.document.source, self.span(), end)
    }

    /// An array's elements, or an object's keys and values in turn.
    pub(crate) fn children(self) -> impl Iterator<Item = Value<'d>> {
        let mut next = self.id + 1;
        iter::from_fn(move || {
            let child = self.holds(next).then(|| self.document.value(next))?;
            next = child.parsed().after as usize;
            Some(child)
        })
    }

    /// An object's keys with their values. Any other value has none.
    pub(crate) fn members(self) -> impl Iterator<Item = (Value<'d>, Value<'d>)> {
        let is_object = self.kind() == Kind::Object;
        let mut children = self.children();
        iter::from_fn(move || if is_object { children.next().zip(children.next()) } else { None })
    }

    /// A member's value, unless it is absent or null.
    pub(crate) fn get(self, name: &str) -> Option<Value<'d>> {
        if self.kind() != Kind::Object {
            return None;
        }
        let end = self.parsed().after as usize;
        let mut key_id = self.id + 1;
        while key_id < end {
            let value = self.document.value(key_id + 1);
            if self.document.value(key_id).is_string(name) {
                return (value.kind() != Kind::Null).then_some(value);
            }
            key_id = value.parsed().after as usize;
        }
        None
    }

    /// A member that is a string, or else the empty string.
    pub(crate) fn string(self, name: &str) -> &'d str {
        self.get(name).filter(|value| value.kind() == Kind::String).map_or("", Value::text)
    }

    /// A member that is a whole number.
    pub(crate) fn count(self, name: &str) -> Option<u64> {
        let number = self.get(name).filter(|value| value.kind() == Kind::Number)?;
        number.text().parse::<f64>().ok().map(|number| number as u64)
    }

    /// A whole number in a member that is an object.
    pub(crate) fn count_in(self, object: &str, name: &str) -> Option<u64> {
        self.get(object)?.count(name)
    }

    /// The value that these keys lead to, through nested objects.
    pub(crate) fn at(self, keys: &[&str]) -> Option<Value<'d>> {
        keys.iter().try_fold(self, |object, key| object.get(key))
    }

    /// The elements of a member that is an array.
    pub(crate) fn list(self, name: &str) -> impl Iterator<Item = Value<'d>> + use<'d> {
        let array = self.get(name).filter(|value| value.kind() == Kind::Array);
        array.into_iter().flat_map(Value::children)
    }

    /// The value as it is written.
    pub(crate) fn source(self) -> &'d str {
        &self.document.source[self.span()]
    }
}

fn widen(span: &Range<u32>) -> Range<usize> {
    span.start as usize..span.end as usize
}
