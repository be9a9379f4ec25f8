//! Converts between JSON and protobuf's own form of it, in which the gateway sends its calls.

use prost_types::value::Kind;
use prost_types::{ListValue, Struct};
use serde_json::Value;

/// Converts an object. prost refuses a message that nests deeper than 100 levels, which bounds the recursion here.
pub fn json_of(object: Struct) -> Value {
    object.fields.into_iter().map(|(key, value)| (key, json_of_value(value))).collect()
}

/// Converts any value. Every number arrives as a float. A whole one becomes an integer again.
pub fn json_of_value(value: prost_types::Value) -> Value {
    match value.kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number)) if f64::from(number as i32) == number => {
            (number as i32).into()
        }
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => list.values.into_iter().map(json_of_value).collect(),
        Some(Kind::StructValue(object)) => json_of(object),
    }
}

/// Converts JSON to protobuf's form.
pub fn protobuf_of(value: Value) -> prost_types::Value {
    let kind = match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64().unwrap_or_default()),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(items) => {
            Kind::ListValue(ListValue { values: items.into_iter().map(protobuf_of).collect() })
        }
        Value::Object(members) => {
            let fields = members.into_iter().map(|(key, value)| (key, protobuf_of(value)));
            Kind::StructValue(Struct { fields: fields.collect() })
        }
    };
    kind.into()
}
