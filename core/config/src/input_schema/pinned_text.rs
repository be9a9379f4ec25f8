//! Writes and reads a pinned schema's text, within its limits.

use serde_json::Value;
use talon_domain::action::Decimal;

const BYTES_MAX: usize = 256 * 1024;
/// A schema takes up to four levels for each level of its arguments. This leaves room for the
/// message around it, since JSON parsers commonly stop at 128.
const DEPTH_MAX: usize = 96;

pub(super) const TOO_LARGE: &str = "its keywords have more than 256 KiB";

/// Returns the schema's one spelling: keys sorted by byte, no white space, and numbers as written.
pub(super) fn write(mut schema: Value) -> Result<String, String> {
    schema.sort_all_objects();
    let json = schema.to_string();
    read(&json)?;
    Ok(json)
}

pub(super) fn read(json: &str) -> Result<Value, String> {
    if json.len() > BYTES_MAX {
        return Err(TOO_LARGE.into());
    }
    let schema = serde_json::from_str(json)
        .map_err(|error| format!("its keywords cannot be read: {error}"))?;
    check_depth(&schema)?;
    check_numbers(&schema)?;
    Ok(schema)
}

/// Refuses a schema that is too deep for the functions that recurse through it.
pub(super) fn check_depth(schema: &Value) -> Result<(), String> {
    if is_deeper_than(schema, DEPTH_MAX) {
        return Err(format!("its keywords are nested more than {DEPTH_MAX} levels deep"));
    }
    Ok(())
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let is_too_deep = |inner| is_deeper_than(inner, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(is_too_deep),
        Value::Object(members) => levels == 0 || members.values().any(is_too_deep),
        _ => false,
    }
}

/// Numbers are compared exactly, so one with a huge exponent would take a huge amount of memory.
pub(super) fn check_numbers(value: &Value) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter().try_for_each(check_numbers),
        Value::Object(members) => members.values().try_for_each(check_numbers),
        Value::Number(number) => match number.as_str().parse::<Decimal>() {
            Ok(_) => Ok(()),
            Err(reason) => Err(format!("its keywords cannot be read: {reason}")),
        },
        _ => Ok(()),
    }
}
