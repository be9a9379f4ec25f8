//! Pins schemas in the shapes that servers publish, and checks which arguments pass.

mod dialects;
mod leniency;
mod limits;
mod text;

use serde_json::{Value, json};
use talon_domain::action::Arguments;

use super::InputSchema;

/// Pins a schema, and has the `jsonschema` crate confirm that the text is closed, valid 2020-12.
#[track_caller]
fn pinned(schema: Value) -> String {
    let text = InputSchema::pin(schema).unwrap();
    let parsed: Value = serde_json::from_str(&text).unwrap();
    assert!(jsonschema::draft202012::meta::is_valid(&parsed), "{text}");
    assert_eq!(parsed["type"], "object");
    assert_eq!(parsed["additionalProperties"], false);
    text
}

fn verdict(pinned: &str, arguments: &Value) -> Result<(), String> {
    let arguments = Arguments::parse(&arguments.to_string()).unwrap();
    InputSchema::compile_pinned(pinned).unwrap().check(&arguments)
}

/// Checks Talon's verdicts on two lists of arguments, and returns the pinned text.
#[track_caller]
fn check_leniently(schema: Value, fitting: &Value, refused: &Value) -> String {
    let text = pinned(schema);
    for arguments in fitting.as_array().unwrap() {
        assert_eq!(verdict(&text, arguments), Ok(()), "{arguments} under {text}");
    }
    for arguments in refused.as_array().unwrap() {
        assert!(verdict(&text, arguments).is_err(), "{arguments} passes under {text}");
    }
    text
}

/// Also checks that a client which validates against the pinned text comes to the same verdicts.
#[track_caller]
fn check(schema: Value, fitting: Value, refused: Value) {
    let text = check_leniently(schema, &fitting, &refused);
    let parsed = serde_json::from_str(&text).unwrap();
    let client = jsonschema::draft202012::options().offline().build(&parsed).unwrap();
    for arguments in fitting.as_array().unwrap() {
        assert!(client.is_valid(arguments), "a client refuses {arguments} under {text}");
    }
    for arguments in refused.as_array().unwrap() {
        assert!(!client.is_valid(arguments), "a client passes {arguments} under {text}");
    }
}

/// Like [`check`], for the schema and the values of one property.
#[track_caller]
fn check_property(schema: Value, fitting: Value, refused: Value) {
    check(with_property(schema), as_arguments(fitting), as_arguments(refused));
}

#[track_caller]
fn check_property_leniently(schema: Value, fitting: Value, refused: Value) {
    check_leniently(with_property(schema), &as_arguments(fitting), &as_arguments(refused));
}

/// Returns a tool's schema with the one property `v`.
fn with_property(schema: Value) -> Value {
    json!({ "type": "object", "properties": { "v": schema } })
}

fn as_arguments(values: Value) -> Value {
    values.as_array().unwrap().iter().map(|value| json!({ "v": value })).collect()
}
