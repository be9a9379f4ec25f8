//! Reads the tree into typed settings. An error gives the line and the whole key and, for an
//! unknown key, the one that was probably meant. It never repeats a value, which may be a secret.

use std::fmt;
use std::path::Path;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, Visitor};

use super::tree::{LocatedValue, Value};
use crate::Problem;

pub(super) fn read<T: DeserializeOwned + JsonSchema>(
    file: &Path,
    root: &LocatedValue,
) -> Result<T, Problem> {
    T::deserialize(ValueAtKey { located: root, key: String::new() }).map_err(|error| {
        let Place { line, key } = error.place.unwrap_or_default();
        let hint = error.unknown.map(|unknown| unknown.hint::<T>()).unwrap_or_default();
        let separator = if key.is_empty() { "" } else { ": " };
        let message = format!("{key}{separator}{}{hint}", error.message);
        Problem { file: file.to_owned(), line, message }
    })
}

/// The JSON Schema of a kind of file, with no references in it.
pub(crate) fn schema_of<T: JsonSchema>() -> Schema {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    settings.into_generator().into_root_schema_for::<T>()
}

/// Where in a file an error is.
#[derive(Debug, Default)]
struct Place {
    line: Option<u64>,
    /// The whole dotted key.
    key: String,
}

#[derive(Debug)]
struct UnknownKey {
    name: String,
    /// The keys that its block may have.
    known: &'static [&'static str],
}

impl UnknownKey {
    /// Says what was probably meant, in a file that is read as `T`.
    fn hint<T: JsonSchema>(&self) -> String {
        let Self { name, known } = self;
        let likeness = |other: &str| strsim::jaro_winkler(&name.to_lowercase(), other);
        let nearest = known.iter().max_by(|left, right| likeness(left).total_cmp(&likeness(right)));
        let mut hint = String::new();
        if let Some(nearest) = nearest {
            hint += &format!("; the nearest known key is `{nearest}`");
        }
        match home_of(name, schema_of::<T>().as_value()) {
            Some(home) if home == *name => hint += &format!("; `{name}` belongs at the top level"),
            Some(home) => hint += &format!("; `{name}` is known as `{home}`"),
            None => {}
        }
        hint
    }
}

/// Where in a schema a key of this name belongs, for one that is indented wrongly.
fn home_of(name: &str, schema: &serde_json::Value) -> Option<String> {
    let properties = schema.get("properties")?.as_object()?;
    if properties.contains_key(name) {
        return Some(name.to_owned());
    }
    properties.iter().find_map(|(key, inner)| Some(format!("{key}.{}", home_of(name, inner)?)))
}

#[derive(Debug)]
struct Error {
    message: String,
    place: Option<Place>,
    unknown: Option<UnknownKey>,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: message.to_string(), place: None, unknown: None }
    }

    fn invalid_type(_: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::custom(format!("expected {expected}"))
    }

    fn invalid_value(found: de::Unexpected<'_>, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format!("expected one of {}", expected.join(", ")))
    }

    fn missing_field(key: &'static str) -> Self {
        Self::custom(format!("the key `{key}` is missing"))
    }
}

fn expected<T>(what: &str) -> Result<T, Error> {
    Err(de::Error::custom(format!("expected {what}")))
}

/// A value with its whole dotted key, as a deserializer.
#[derive(Clone)]
struct ValueAtKey<'a> {
    located: &'a LocatedValue,
    key: String,
}

impl<'a> ValueAtKey<'a> {
    fn below(&self, step: impl fmt::Display, located: &'a LocatedValue) -> Self {
        let dot = if self.key.is_empty() { "" } else { "." };
        Self { located, key: format!("{}{dot}{step}", self.key) }
    }

    /// Gives an error this place, unless a value further in has already given it one.
    fn placed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        let here = || Some(Place { line: self.located.line, key: self.key.clone() });
        result.map_err(|error| Error { place: error.place.or_else(here), ..error })
    }

    fn parsed<T: std::str::FromStr>(&self, what: &str) -> Result<T, Error> {
        self.located.scalar().and_then(|text| text.parse().ok()).map_or_else(|| expected(what), Ok)
    }

    fn entries(&self) -> Result<&'a [(String, LocatedValue)], Error> {
        match &self.located.value {
            Value::Map(entries) => Ok(entries),
            Value::Null => Ok(&[]),
            Value::Scalar(_) | Value::Literal(_) | Value::List(_) => {
                self.placed(expected("keys with values"))
            }
        }
    }

    fn read<'de, S: DeserializeSeed<'de>>(&self, seed: S) -> Result<S::Value, Error> {
        self.placed(seed.deserialize(self.clone()))
    }
}

struct Items<I>(I);

impl<'de, 'a, I: Iterator<Item = ValueAtKey<'a>>> de::SeqAccess<'de> for Items<I> {
    type Error = Error;

    fn next_element_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        self.0.next().map(|item| item.read(seed)).transpose()
    }
}

struct Entries<'a, I> {
    rest: I,
    current: ValueAtKey<'a>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, ValueAtKey<'a>)>> de::MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<S>(&mut self, seed: S) -> Result<Option<S::Value>, Error>
    where
        S: DeserializeSeed<'de>,
    {
        let Some((key, value)) = self.rest.next() else { return Ok(None) };
        self.current = value;
        self.current.placed(seed.deserialize(key.into_deserializer())).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.current.read(seed)
    }
}

macro_rules! numbers {
    ($($method:ident => $visit:ident, $what:literal;)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.parsed($what)?)
        }
    )*};
}

impl<'de> de::Deserializer<'de> for ValueAtKey<'_> {
    type Error = Error;

    serde::forward_to_deserialize_any! {
        i8 i16 i32 i64 u16 f32 char str string bytes byte_buf unit unit_struct tuple tuple_struct
        identifier
    }

    numbers! {
        deserialize_u8 => visit_u8, "a small whole number";
        deserialize_u32 => visit_u32, "a whole number from 0 to 4294967295";
        deserialize_u64 => visit_u64, "a whole number that is not negative";
        deserialize_f64 => visit_f64, "a plain number, such as 20 or 0.5";
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.located.scalar().map_or_else(|| expected("one value"), |text| visitor.visit_str(text))
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.located.scalar().map(str::to_lowercase).as_deref() {
            Some("true" | "yes" | "on") => visitor.visit_bool(true),
            Some("false" | "no" | "off") => visitor.visit_bool(false),
            _ => expected("true or false"),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V>(self, name: &str, visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        match name {
            "Json" => visitor.visit_newtype_struct(self.located.json().into_deserializer()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_enum<V>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Error>
    where
        V: Visitor<'de>,
    {
        visitor.visit_enum(self.located.scalar().unwrap_or("").to_lowercase().into_deserializer())
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::List(items) = &self.located.value else {
            return expected("a list, such as [a, b]");
        };
        visitor.visit_seq(Items(items.iter().enumerate().map(|(at, item)| self.below(at, item))))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let rest =
            self.entries()?.iter().map(|(key, located)| (key.as_str(), self.below(key, located)));
        visitor.visit_map(Entries { rest, current: self.clone() })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        known: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let entries = self.entries()?;
        if let Some((key, located)) = entries.iter().find(|(key, _)| !known.contains(&key.as_str()))
        {
            let unknown = Some(UnknownKey { name: key.clone(), known });
            let error = Error { unknown, ..de::Error::custom("unknown key") };
            return self.below(key, located).placed(Err(error));
        }
        // A key with nothing after it counts as absent.
        let set = entries.iter().filter(|(_, located)| !matches!(located.value, Value::Null));
        let rest = set.map(|(key, located)| (key.as_str(), self.below(key, located)));
        visitor.visit_map(Entries { rest, current: self.clone() })
    }
}
