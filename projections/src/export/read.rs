//! Reads either signed form one record at a time.

use std::fmt;
use std::io::Read;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(super) type Object = Map<String, Value>;

/// Calls `take` with each element of `records`, and with each outermost object without them. `take`
/// returns whether to go on.
pub(super) fn for_each_object(
    input: impl Read,
    take: &mut dyn FnMut(Object) -> bool,
) -> serde_json::Result<()> {
    let mut input = serde_json::Deserializer::from_reader(input);
    loop {
        input.deserialize_any(Objects(take))?;
        match input.end() {
            // What the parser takes for trailing characters is the next line's object.
            Err(more) if more.is_syntax() => {}
            end => return end,
        }
    }
}

/// The visitor that hands each object to a callback instead of keeping it.
struct Objects<'a>(&'a mut dyn FnMut(Object) -> bool);

/// How many members the objects in a value have, at any depth.
fn count_members(value: &Value) -> usize {
    match value {
        Value::Object(object) => object.len() + object.values().map(count_members).sum::<usize>(),
        Value::Array(items) => items.iter().map(count_members).sum(),
        _ => 0,
    }
}

/// Parses a value, and refuses one that has a key twice. A person who reads the file could take the
/// first of two equal keys, where a parser keeps the last.
fn without_repeats<E: de::Error>(raw: &RawValue) -> Result<Value, E> {
    let value = serde_json::from_str(raw.get()).map_err(E::custom)?;
    // Each member that was written has exactly one colon outside the strings.
    let without_escapes = raw.get().replace("\\\\", "").replace("\\\"", "");
    let outside_strings = without_escapes.split('"').step_by(2);
    let written: usize = outside_strings.map(|text| text.matches(':').count()).sum();
    if written != count_members(&value) {
        return Err(E::custom("a key is repeated"));
    }
    Ok(value)
}

impl Objects<'_> {
    fn hand_over<E: de::Error>(&mut self, object: Object) -> Result<(), E> {
        let goes_on = (self.0)(object);
        if goes_on { Ok(()) } else { Err(E::custom("stopped")) }
    }
}

impl<'de> DeserializeSeed<'de> for &mut Objects<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_any(Objects(self.0))
    }
}

impl<'de> Visitor<'de> for Objects<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a signed export")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut records: A) -> Result<(), A::Error> {
        while records.next_element_seed(&mut self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        let mut object = Object::new();
        while let Some(key) = members.next_key::<String>()? {
            if key == "records" {
                // What stands before the records says whose file this is, so it goes first.
                self.hand_over(std::mem::take(&mut object))?;
                members.next_value_seed(&mut self)?;
                continue;
            }
            let raw: Box<RawValue> = members.next_value()?;
            if object.insert(key, without_repeats(&raw)?).is_some() {
                return Err(de::Error::custom("a key is repeated"));
            }
        }
        self.hand_over(object)
    }
}
