//! Finds the texts in a sealed value, whatever its shape.

use ciborium::Value as Cbor;
use serde_json::Value as Json;

/// Whether any key or value passes the test. A number is tested as it is written.
pub(crate) fn json_has_text(value: &Json, test: &dyn Fn(&str) -> bool) -> bool {
    match value {
        Json::Array(items) => items.iter().any(|item| json_has_text(item, test)),
        Json::Object(members) => {
            members.iter().any(|(key, member)| test(key) || json_has_text(member, test))
        }
        Json::String(text) => test(text),
        other => test(&other.to_string()),
    }
}

/// Whether any string in an item of CBOR passes the test. Keys are the names of Talon's own fields, and are
/// not tested.
pub(crate) fn cbor_has_text(bytes: &[u8], test: &dyn Fn(&str) -> bool) -> bool {
    ciborium::from_reader(bytes).is_ok_and(|item| item_has_text(&item, test))
}

fn item_has_text(item: &Cbor, test: &dyn Fn(&str) -> bool) -> bool {
    match item {
        Cbor::Array(items) => items.iter().any(|item| item_has_text(item, test)),
        Cbor::Map(members) => members.iter().any(|(_, member)| item_has_text(member, test)),
        Cbor::Text(text) => test(text),
        _ => false,
    }
}
