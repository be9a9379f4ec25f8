//! A YAML file as a tree that remembers its lines.

mod typed;

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_saphyr::Spanned;

use crate::Problem;

/// Room for about 30,000 bindings in one agent's file.
const FILE_BYTES_MAX: u64 = 4 * 1024 * 1024;

#[derive(Debug, Clone, Default)]
pub(crate) enum Value {
    #[default]
    Null,
    /// The key's type decides what a scalar is, so the region `NO` is not `false`.
    Scalar(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Node {
    /// Of its key, if it has one.
    pub(crate) line: Option<u64>,
    pub(crate) value: Value,
}

impl Node {
    pub(crate) fn scalar(&self) -> Option<&str> {
        if let Value::Scalar(text) = &self.value { Some(text) } else { None }
    }

    /// `step` is a key, or an index into a list.
    pub(crate) fn child(&self, step: &str) -> Option<&Node> {
        match &self.value {
            Value::Map(entries) => entries.iter().find(|(key, _)| key == step).map(|(_, it)| it),
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            Value::Null | Value::Scalar(_) => None,
        }
    }

    fn at<T>(place: &Spanned<T>, value: Value) -> Self {
        Self { line: Some(place.referenced.line()).filter(|line| *line > 0), value }
    }
}

struct AnyValue;

macro_rules! scalars {
    ($($visit:ident: $kind:ty),*) => {$(
        fn $visit<E>(self, scalar: $kind) -> Result<Value, E> {
            Ok(Value::Scalar(scalar.to_string()))
        }
    )*};
}

impl<'de> de::Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a YAML value")
    }

    scalars!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64, visit_str: &str);

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(mut item) = list.next_element::<Spanned<Value>>()? {
            let value = std::mem::take(&mut item.value);
            items.push(Node::at(&item, value));
        }
        Ok(Value::List(items))
    }

    fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let mut entries = Vec::new();
        while let Some((key, value)) = map.next_entry::<Spanned<String>, Value>()? {
            let node = Node::at(&key, value);
            entries.push((key.value, node));
        }
        Ok(Value::Map(entries))
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(AnyValue)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Document {
    pub(crate) path: PathBuf,
    pub(crate) root: Node,
}

impl Document {
    pub(crate) fn empty(path: &Path) -> Self {
        Self { path: path.to_owned(), root: Node::default() }
    }

    pub(crate) fn read(path: &Path) -> Result<Self, Problem> {
        let unreadable = |cause| Problem::in_file(path, format!("cannot read the file: {cause}"));
        let file = path.metadata().map_err(unreadable)?;
        if !file.is_file() || file.len() > FILE_BYTES_MAX {
            return Err(Problem::in_file(path, "expected a file of at most 4 MiB"));
        }
        // What a failed save leaves. Taken as a policy, it would drop every rule in the file.
        if file.len() == 0 {
            return Err(Problem::in_file(path, "the file is empty"));
        }
        let bytes = std::fs::read(path).map_err(unreadable)?;
        Self::parse(path, &bytes[..]).map_err(|mut problem| {
            if String::from_utf8_lossy(&bytes).contains('\u{a0}') {
                problem.message +=
                    "; the file holds a non-breaking space, which YAML takes as text";
            }
            problem
        })
    }

    pub(crate) fn parse(path: &Path, text: impl Read) -> Result<Self, Problem> {
        // A snippet of the file could put a key on the terminal.
        let options = serde_saphyr::options! {
            strict_booleans: true,
            leading_zero_numbers_as_strings: true,
            with_snippet: false,
        };
        match serde_saphyr::from_reader_with_options::<_, Option<Value>>(text, options) {
            Ok(value) => {
                let root = Node { line: None, value: value.unwrap_or_default() };
                Ok(Self { path: path.to_owned(), root })
            }
            Err(error) => {
                let message = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
                let line = error.location().map(|place| place.line());
                Err(Problem { line, ..Problem::in_file(path, message) })
            }
        }
    }

    pub(crate) fn typed<T: DeserializeOwned + JsonSchema>(&self) -> Result<T, Problem> {
        typed::read(&self.root)
            .map_err(|(line, message)| Problem { line, ..Problem::in_file(&self.path, message) })
    }

    /// A problem with a dotted key, at the line of as much of that key as the file has.
    pub(crate) fn problem(&self, key: &str, message: impl fmt::Display) -> Problem {
        let nodes = key.split('.').scan(&self.root, |node, step| {
            *node = node.child(step)?;
            Some(*node)
        });
        let line = nodes.last().and_then(|node| node.line);
        Problem { line, ..Problem::in_file(&self.path, format!("{key}: {message}")) }
    }
}
