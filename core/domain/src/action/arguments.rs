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

/// Has no `Debug`, so that no log line can hold it.
#[derive(Clone)]
pub struct Arguments {
    text: String,
    value: Value,
}

impl Arguments {
    pub fn parse(json: &str) -> Result<Self, ArgumentsFault> {
        let raw: &RawValue = serde_json::from_str(json)?;
        if !raw.get().starts_with('{') {
            return Err(ArgumentsFault::NotAnObject);
        }
        let mut text = String::with_capacity(json.len());
        let value = normalise(raw, 1, &mut text)?;
        if text.len() > BYTES_MAX {
            Err(ArgumentsFault::TooLarge)
        } else {
            Ok(Self { text, value })
        }
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// With numbers of any precision.
    pub fn value(&self) -> &Value {
        &self.value
    }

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

fn normalise(raw: &RawValue, depth: usize, out: &mut String) -> Result<Value, ArgumentsFault> {
    let written = raw.get();
    let separate = |out: &mut String, is_first: bool| out.push_str(if is_first { "" } else { "," });
    match written.as_bytes().first() {
        Some(b'{' | b'[') if depth > DEPTH_MAX => Err(ArgumentsFault::TooDeep),
        Some(b'{') => {
            let mut object = serde_json::Map::new();
            out.push('{');
            for (key, value) in serde_json::from_str::<Members<'_>>(written)?.0 {
                separate(out, object.is_empty());
                out.push_str(&format!("{}:", Value::from(key.as_str())));
                object.insert(key, normalise(value, depth + 1, out)?);
            }
            out.push('}');
            Ok(object.into())
        }
        Some(b'[') => {
            let mut items = Vec::new();
            out.push('[');
            for item in serde_json::from_str::<Vec<&RawValue>>(written)? {
                separate(out, items.is_empty());
                items.push(normalise(item, depth + 1, out)?);
            }
            out.push(']');
            Ok(items.into())
        }
        Some(b'"') => {
            let text = Value::String(serde_json::from_str(written)?);
            out.push_str(&text.to_string());
            Ok(text)
        }
        first => {
            if !matches!(first, Some(b't' | b'f' | b'n')) {
                written.parse::<Decimal>().map_err(|it| ArgumentsFault::Malformed(it.into()))?;
            }
            out.push_str(written);
            Ok(serde_json::from_str(written)?)
        }
    }
}
