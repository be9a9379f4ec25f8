//! A YAML file as a tree that remembers its lines.

mod typed;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_saphyr::Spanned;

use crate::Problem;

/// This leaves room for about 30,000 bindings in one agent's file.
const FILE_BYTES_MAX: u64 = 4 * 1024 * 1024;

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

    fn json(&self) -> String {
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

/// A part of a file, of any shape, as JSON text.
#[derive(Debug, serde::Deserialize, JsonSchema)]
#[schemars(extend("type" = "object"))]
pub(crate) struct Json(pub(crate) String);

/// The JSON Schema of a kind of file, with no references in it.
pub(crate) fn schema_of<T: JsonSchema>() -> Schema {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    settings.into_generator().into_root_schema_for::<T>()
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

/// One parsed file.
#[derive(Debug, Clone)]
pub(crate) struct Document {
    pub(crate) path: PathBuf,
    pub(crate) root: LocatedValue,
}

impl Document {
    pub(crate) fn empty(path: &Path) -> Self {
        Self { path: path.to_owned(), root: LocatedValue::default() }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        let unreadable = |cause| Problem::in_file(path, format!("cannot read the file: {cause}"));
        let file = path.metadata().map_err(unreadable)?;
        if !file.is_file() || file.len() > FILE_BYTES_MAX {
            return Err(Problem::in_file(path, "expected a file of at most 4 MiB"));
        }
        // A failed save leaves an empty file. Taken as a policy, it would drop every rule in the file.
        if file.len() == 0 {
            return Err(Problem::in_file(path, "the file is empty"));
        }
        Self::parse(path, &std::fs::read(path).map_err(unreadable)?)
    }

    pub(crate) fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Problem> {
        // A byte order mark can select UTF-16 instead.
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        if is_malformed {
            return Err(Problem::in_file(path, "save the file as UTF-8"));
        }
        // A snippet of the file could put a key on the terminal.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
        };
        match serde_saphyr::from_str_with_options::<Option<Value>>(&text, options) {
            Ok(value) => {
                let mut root =
                    LocatedValue { value: value.unwrap_or_default(), ..LocatedValue::default() };
                root.restore_numbers(&text);
                Ok(Self { path: path.to_owned(), root })
            }
            Err(error) => {
                let mut message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                if text.contains('\u{a0}') {
                    message += "; the file holds a non-breaking space, which YAML takes as text";
                }
                let line = error.location().map(|place| place.line());
                Err(Problem { line, ..Problem::in_file(path, message) })
            }
        }
    }

    /// Reads the whole file as `T`, stopping at the first mistake.
    pub(crate) fn typed<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, Problem> {
        typed::read(&self.path, &self.root)
    }

    /// A problem with a dotted key, at the line of as much of that key as the file has.
    pub(crate) fn problem(&self, key: &str, message: impl fmt::Display) -> Problem {
        let mut located = &self.root;
        for step in key.split('.') {
            let Some(child) = located.child(step) else { break };
            located = child;
        }
        let line = located.line;
        Problem { line, ..Problem::in_file(&self.path, format!("{key}: {message}")) }
    }
}
