//! Schemas and arguments that would take unbounded time, memory or stack.

use super::*;

/// Returns a schema whose property leads through `count` definitions to an integer.
fn chain(count: usize, link: impl Fn(Value) -> Value) -> Value {
    let mut schema = with_property(json!({ "$ref": "#/$defs/0" }));
    for position in 0..count {
        let next = json!({ "$ref": format!("#/$defs/{}", position + 1) });
        schema["$defs"][position.to_string()] = link(next);
    }
    schema["$defs"][count.to_string()] = json!({ "type": "integer" });
    schema
}

#[test]
fn a_cycle_without_progress_is_left_to_the_server() {
    let itself = json!({ "$ref": "#/properties/v" });
    for mut schema in [json!({ "anyOf": [itself, itself] }), json!({ "not": itself }), itself] {
        schema["type"] = "integer".into();
        check_property_leniently(schema, json!([1]), json!([{}]));
    }
}

#[test]
fn references_are_followed_only_so_deep_and_so_often() {
    check(chain(40, |next| next), json!([{ "v": 1 }]), json!([{ "v": "a" }]));
    let doubling = chain(40, |next| json!({ "anyOf": [next, next] }));
    for schema in [chain(5000, |next| next), doubling] {
        check_leniently(schema, &json!([{ "v": "a" }]), &json!([{ "other": 1 }]));
    }
}

#[test]
fn a_recursive_union_is_checked_near_the_top_only() {
    let branch = |operator: &str| {
        let properties = json!({ "of": { "$ref": "#/properties/v" }, "op": { "const": operator } });
        json!({ "type": "object", "properties": properties })
    };
    let schema = json!({ "oneOf": [branch("abs"), branch("neg"), { "type": "integer" }] });
    let nested = |leaf: Value| (0..31).fold(leaf, |inner, _| json!({ "of": inner, "op": "neg" }));
    let text = pinned(with_property(schema));
    assert_eq!(verdict(&text, &json!({ "v": nested(json!(1)) })), Ok(()));
    assert_eq!(verdict(&text, &json!({ "v": nested(json!("a")) })), Ok(()));
    assert!(verdict(&text, &json!({ "v": { "of": { "of": "a" } } })).is_err());
}

#[test]
fn the_largest_arguments_fit_a_schema_of_any_json() {
    let any = json!({ "$ref": "#/properties/v" });
    let schema = json!({ "anyOf": [
        { "type": "string" }, { "type": "boolean" }, { "type": "null" },
        { "type": "array", "items": any }, { "type": "object", "additionalProperties": any },
        { "type": "number" },
    ] });
    let text = pinned(with_property(schema));
    for list in [vec![json!(0); 131_000], vec![json!(0.5); 65_000], vec![json!({}); 87_000]] {
        assert_eq!(verdict(&text, &json!({ "v": list })), Ok(()));
    }
}

#[test]
fn a_schema_has_a_limited_depth_size_and_numbers() {
    let nested = |levels| (0..levels).fold(json!({}), |inner, _| with_property(inner));
    check(nested(47), json!([{ "v": { "v": {} } }]), json!([{ "v": { "v": 1 } }]));
    let huge: Value = serde_json::from_str(r#"{"maxLength":1e999999999}"#).unwrap();
    for (schema, words) in [
        (nested(48), "more than 96 levels"),
        (json!({ "description": "a".repeat(256 * 1024) }), "more than 256 KiB"),
        (with_property(huge), "an exponent within 400"),
    ] {
        let refusal = InputSchema::pin(schema).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn text_that_is_not_closed_is_not_compiled() {
    let by_pattern = r#"{"type":"object","additionalProperties":false,"patternProperties":{}}"#;
    for text in ["", "7", r#"{"type":"object"}"#, by_pattern, &"[".repeat(100_000)] {
        assert!(InputSchema::compile_pinned(text).is_err(), "{text:.80}");
    }
}
