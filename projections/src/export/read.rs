//! Reads either signed form one record at a time.

use std::fmt;
use std::io::Read;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

pub(super) type Object = Map<String, Value>;

/// Calls `take` with each element of `records`, and with each outermost object without them. It
/// says whether to go on.
pub(super) fn objects(
    input: impl Read,
    take: &mut dyn FnMut(Object) -> bool,
) -> serde_json::Result<()> {
    let mut input = serde_json::Deserializer::from_reader(input);
    loop {
        input.deserialize_any(Objects(take))?;
        match input.end() {
            Err(more) if more.is_syntax() => {}
            end => return end,
        }
    }
}

struct Objects<'a>(&'a mut dyn FnMut(Object) -> bool);

fn members(value: &Value) -> usize {
    match value {
        Value::Object(it) => it.len() + it.values().map(members).sum::<usize>(),
        Value::Array(it) => it.iter().map(members).sum(),
        _ => 0,
    }
}

/// A reader of the file could take the first of two equal keys, where a parser keeps the last.
fn without_repeats<E: de::Error>(raw: &RawValue) -> Result<Value, E> {
    let (value, unescaped) = (
        serde_json::from_str(raw.get()).map_err(E::custom)?,
        raw.get().replace("\\\\", "").replace("\\\"", ""),
    );
    let colons: usize =
        unescaped.split('"').step_by(2).map(|outside| outside.matches(':').count()).sum();
    if colons == members(&value) { Ok(value) } else { Err(E::custom("a key is repeated")) }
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
                // What stands before them says whose file this is.
                if !(self.0)(std::mem::take(&mut object)) {
                    return Err(de::Error::custom("stopped"));
                }
                members.next_value_seed(&mut self)?;
            } else if object
                .insert(key, without_repeats(&members.next_value::<Box<RawValue>>()?)?)
                .is_some()
            {
                return Err(de::Error::custom("a key is repeated"));
            }
        }
        (self.0)(object).then_some(()).ok_or_else(|| de::Error::custom("stopped"))
    }
}
