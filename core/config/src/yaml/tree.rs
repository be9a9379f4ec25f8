//! The values of a YAML file, each with its line, before any key has given them a type.

use std::fmt;
use std::ops::Range;

use serde::de::{self, Deserialize, Deserializer};
use serde_saphyr::Spanned;

/// A YAML value, before any key has given it a type.
#[derive(Debug, Clone, Default)]
pub(crate) enum Value {
    #[default]
    Null,
    /// The key's type decides what a scalar is, so the region `NO` is not `false`.
    Scalar(String),
    /// A number or a boolean, where that matters: in a JSON Schema. A number is as it was written.
    Literal(String),
    List(Vec<LocatedValue>),
    Map(Vec<(String, LocatedValue)>),
}

/// A value, and where it is in its file.
#[derive(Debug, Clone, Default)]
pub(crate) struct LocatedValue {
    /// The line of its key if it has one, or else its own.
    pub(crate) line: Option<u64>,
    pub(crate) value: Value,
    /// Where the value is written.
    bytes: Range<usize>,
}

impl LocatedValue {
    /// The root of a file, given the value that was parsed from `source`.
    pub(super) fn root(value: Value, source: &str) -> Self {
        let mut root = Self { value, ..Self::default() };
        root.restore_numbers(source);
        root
    }

    pub(crate) fn scalar(&self) -> Option<&str> {
        if let Value::Scalar(text) | Value::Literal(text) = &self.value { Some(text) } else { None }
    }

    /// The scalar under a key, unless it is empty.
    pub(crate) fn text(&self, key: &str) -> Option<&str> {
        self.child(key)?.scalar().filter(|text| !text.is_empty())
    }

    /// `step` is a key, or an index into a list.
    pub(crate) fn child(&self, step: &str) -> Option<&LocatedValue> {
        match &self.value {
            Value::Map(entries) => {
                entries.iter().find(|(key, _)| key == step).map(|(_, child)| child)
            }
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            Value::Null | Value::Scalar(_) | Value::Literal(_) => None,
        }
    }

    fn new(line: u64, Spanned { value, defined, .. }: Spanned<Value>) -> Self {
        let start = defined.span().byte_offset().unwrap_or(0) as usize;
        let length = defined.span().byte_len().unwrap_or(0) as usize;
        Self { line: Some(line).filter(|line| *line > 0), value, bytes: start..start + length }
    }

    /// The parser reads a decimal as a float, which would round a bound on money.
    fn restore_numbers(&mut self, source: &str) {
        match &mut self.value {
            Value::Literal(number) => {
                let written = source.get(self.bytes.clone()).unwrap_or_default();
                if written.parse::<serde_json::Number>().is_ok() {
                    written.clone_into(number);
                }
            }
            Value::List(items) => {
                for item in items {
                    item.restore_numbers(source);
                }
            }
            Value::Map(entries) => {
                for (_, child) in entries {
                    child.restore_numbers(source);
                }
            }
            Value::Null | Value::Scalar(_) => {}
        }
    }

    pub(super) fn json(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        match &self.value {
            Value::Null => "null".into(),
            Value::Scalar(text) => quoted(text),
            Value::Literal(text) => text.clone(),
            Value::List(items) => {
                format!("[{}]", items.iter().map(Self::json).collect::<Vec<_>>().join(","))
            }
            Value::Map(entries) => {
                let members: Vec<_> = entries
                    .iter()
                    .map(|(key, child)| format!("{}:{}", quoted(key), child.json()))
                    .collect();
                format!("{{{}}}", members.join(","))
            }
        }
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, scalar: $kind) -> Result<Value, E> {
            Ok(Value::Literal(scalar.to_string()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(Value::Scalar(text.into()))
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element::<Spanned<Value>>()? {
            items.push(LocatedValue::new(item.referenced.line(), item));
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Spanned<Value>>()? {
            entries.push((key.value, LocatedValue::new(key.referenced.line(), value)));
        }
        Ok(Value::Map(entries))
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyValue)
    }
}
