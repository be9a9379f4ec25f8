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

#[track_caller]
fn assert_over_budget(schema: Value, value: Value) {
    let refusal = verdict(&pinned(schema), &json!({ "v": value })).unwrap_err();
    assert!(refusal.contains("too many steps"), "{refusal}");
}

#[test]
fn a_cycle_without_progress_is_refused() {
    let itself = json!({ "$ref": "#/properties/v" });
    for schema in [json!({ "anyOf": [itself, itself] }), json!({ "not": itself }), itself] {
        assert_over_budget(with_property(schema.clone()), json!(1));
        assert_over_budget(with_property(schema), json!({}));
    }
    assert_over_budget(json!({ "properties": { "v": {} }, "allOf": [{ "$ref": "#" }] }), json!(1));
}

#[test]
fn a_long_chain_of_references_does_not_overflow_the_stack() {
    check(chain(100, |next| next), json!([{ "v": 1 }]), json!([{ "v": "a" }]));
    assert_over_budget(chain(5000, |next| next), json!(1));
}

#[test]
fn references_that_double_at_each_step_run_out_of_steps() {
    assert_over_budget(chain(60, |next| json!({ "anyOf": [next, next] })), json!("a"));
}

#[test]
fn a_recursive_union_is_checked_to_the_arguments_full_depth() {
    let branch = |operator: &str| {
        let properties = json!({ "of": { "$ref": "#/properties/v" }, "op": { "const": operator } });
        json!({ "type": "object", "properties": properties })
    };
    let schema = json!({ "oneOf": [branch("abs"), branch("neg"), { "type": "integer" }] });
    let nested = |leaf: Value| (0..31).fold(leaf, |inner, _| json!({ "of": inner, "op": "neg" }));
    let text = pinned(with_property(schema));
    assert_eq!(verdict(&text, &json!({ "v": nested(json!(1)) })), Ok(()));
    assert!(verdict(&text, &json!({ "v": nested(json!("a")) })).unwrap_err().contains("oneOf"));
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
fn a_long_enum_can_be_looked_up_for_each_item_of_a_long_list() {
    let choices: Vec<_> = (0..20_000).map(|whole| f64::from(whole) + 0.5).collect();
    let schema = json!({ "uniqueItems": true, "items": { "enum": choices } });
    let text = pinned(with_property(schema));
    assert_eq!(verdict(&text, &json!({ "v": choices })), Ok(()));
    let refusal = verdict(&text, &json!({ "v": [0.25] })).unwrap_err();
    assert!(refusal.contains("`enum: [0.5,") && refusal.len() < 600, "{refusal}");
}

#[test]
fn patterns_read_a_limited_amount_of_text() {
    let schema = json!({ "pattern": "^a*$" });
    check_property_leniently(schema, json!(["b".repeat(65_537)]), json!(["b".repeat(65_536)]));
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
