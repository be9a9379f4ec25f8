//! An action's arguments in their one spelling: keys sorted by byte, no white space, and numbers as
//! they were written. These bytes are what is digested, shown and sent.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{self, Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::Decimal;

const BYTES_MAX: usize = 256 * 1024;
const DEPTH_MAX: usize = 32;

/// Why some JSON cannot be an action's arguments.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ArgumentsFault {
    #[error("the arguments are not a JSON object")]
    NotAnObject,
    #[error("the arguments have more than 256 KiB")]
    TooLarge,
    #[error("the arguments are nested more than 32 levels deep")]
    TooDeep,
    #[error("the arguments cannot be read: {0}")]
    Malformed(String),
}

impl From<serde_json::Error> for ArgumentsFault {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.to_string())
    }
}

/// An object's members as they are written, with no key twice.
struct Members<'a>(BTreeMap<String, &'a RawValue>);

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(BTreeMap::new()))
    }
}

impl<'de> de::Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = map.next_entry()? {
            if self.0.insert(key, value).is_some() {
                return Err(de::Error::custom("an object has one key twice"));
            }
        }
        Ok(self)
    }
}

/// A JSON object in normal form. The type has no `Debug`, so that no log line can hold it.
#[derive(Clone)]
pub struct Arguments {
    text: String,
    value: Value,
}

impl Arguments {
    /// Reads a JSON object. A repeated key is an error, since readers would disagree on its value.
    pub fn parse(json: &str) -> Result<Self, ArgumentsFault> {
        let raw: &RawValue = serde_json::from_str(json)?;
        if !raw.get().starts_with('{') {
            return Err(ArgumentsFault::NotAnObject);
        }
        let mut text = String::with_capacity(json.len());
        let value = normalise(raw, 1, &mut text)?;
        if text.len() > BYTES_MAX {
            return Err(ArgumentsFault::TooLarge);
        }
        Ok(Self { text, value })
    }

    /// The normal form, which is what is digested and sent.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The same object as a tree, with numbers of any precision.
    pub fn value(&self) -> &Value {
        &self.value
    }

    /// The whole object, ready to be embedded in other JSON.
    pub fn to_raw(&self) -> Box<RawValue> {
        self.only(|_| true)
    }

    /// An object of some of the members, each exactly as it is bound.
    pub fn only(&self, keep: impl Fn(&str) -> bool) -> Box<RawValue> {
        let Members(mut members) = serde_json::from_str(&self.text).expect("normal form parses");
        members.retain(|key, _| keep(key));
        serde_json::value::to_raw_value(&members).expect("strings and raw values serialise")
    }
}

/// Appends the normal form of a value to `out`, and returns the value.
fn normalise(raw: &RawValue, depth: usize, out: &mut String) -> Result<Value, ArgumentsFault> {
    let written = raw.get();
    match written.as_bytes().first() {
        Some(b'{' | b'[') if depth > DEPTH_MAX => Err(ArgumentsFault::TooDeep),
        Some(b'{') => normalise_object(written, depth, out),
        Some(b'[') => normalise_array(written, depth, out),
        Some(b'"') => {
            let text = Value::String(serde_json::from_str(written)?);
            out.push_str(&text.to_string());
            Ok(text)
        }
        first => {
            let is_a_number = !matches!(first, Some(b't' | b'f' | b'n'));
            if is_a_number && let Err(reason) = written.parse::<Decimal>() {
                return Err(ArgumentsFault::Malformed(reason.into()));
            }
            out.push_str(written);
            Ok(serde_json::from_str(written)?)
        }
    }
}

fn normalise_object(
    written: &str,
    depth: usize,
    out: &mut String,
) -> Result<Value, ArgumentsFault> {
    let Members(members) = serde_json::from_str(written)?;
    let mut object = serde_json::Map::new();
    out.push('{');
    for (key, value) in members {
        if !object.is_empty() {
            out.push(',');
        }
        out.push_str(&format!("{}:", Value::from(key.as_str())));
        object.insert(key, normalise(value, depth + 1, out)?);
    }
    out.push('}');
    Ok(object.into())
}

fn normalise_array(written: &str, depth: usize, out: &mut String) -> Result<Value, ArgumentsFault> {
    let mut items = Vec::new();
    out.push('[');
    for item in serde_json::from_str::<Vec<&RawValue>>(written)? {
        if !items.is_empty() {
            out.push(',');
        }
        items.push(normalise(item, depth + 1, out)?);
    }
    out.push(']');
    Ok(items.into())
}
