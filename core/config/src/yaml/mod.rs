//! A YAML file as a tree that remembers its lines.

mod tree;
mod typed;

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
pub(crate) use tree::{LocatedValue, Value};
pub(crate) use typed::schema_of;

use crate::Problem;

/// This leaves room for about 30,000 bindings in one agent's file.
const FILE_BYTES_MAX: u64 = 4 * 1024 * 1024;

/// A part of a file, of any shape, as JSON text.
#[derive(Debug, serde::Deserialize, JsonSchema)]
#[schemars(extend("type" = "object"))]
pub(crate) struct Json(pub(crate) String);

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
                let root = LocatedValue::root(value.unwrap_or_default(), &text);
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

    /// Whether the file has this dotted key, with any value.
    pub(crate) fn has(&self, key: &str) -> bool {
        key.split('.').try_fold(&self.root, |located, step| located.child(step)).is_some()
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
