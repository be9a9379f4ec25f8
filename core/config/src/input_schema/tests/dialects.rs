//! Older drafts, OpenAPI's habits, references, and schemas that combine others at the top.

use super::*;

#[test]
fn a_draft_07_tuple_keeps_its_positions_and_its_rest() {
    let pair = json!([{ "type": "string" }, { "type": "number" }]);
    check_property(
        json!({ "type": "array", "items": pair, "additionalItems": false, "minItems": 2 }),
        json!([["a", 1]]),
        json!([[1, "a"], ["a"], ["a", 1, 2]]),
    );
    check_property(
        json!({ "type": "array", "items": pair, "additionalItems": { "type": "boolean" } }),
        json!([["a", 1], ["a", 1, true]]),
        json!([["a", 1, 2]]),
    );
    check_property(json!({ "items": pair }), json!([["a", 1, null]]), json!([[1]]));
}

#[test]
fn an_empty_tuple_holds_nothing() {
    check_property(json!({ "items": [], "additionalItems": false }), json!([[]]), json!([[1]]));
    check_property(json!({ "prefixItems": [], "items": false }), json!([[]]), json!([[1]]));
}

#[test]
fn additional_items_mean_nothing_without_a_tuple() {
    let schema = json!({ "items": { "type": "integer" }, "additionalItems": false });
    check_property(schema, json!([[1, 2]]), json!([["a"]]));
}

#[test]
fn a_draft_04_flag_makes_its_bound_exclusive() {
    check_property(
        json!({ "minimum": 0, "exclusiveMinimum": true, "exclusiveMaximum": false, "maximum": 5 }),
        json!([0.5, 5]),
        json!([0, 6]),
    );
    check_property(json!({ "exclusiveMaximum": true, "maximum": 5 }), json!([4]), json!([5]));
}

#[test]
fn nullable_admits_null_and_nothing_else() {
    for mut schema in [
        json!({ "type": "string" }),
        json!({ "type": ["string", "boolean"] }),
        json!({ "type": "string", "enum": ["a"] }),
        json!({ "const": "a" }),
        json!({ "allOf": [{ "type": "string" }] }),
        json!({ "oneOf": [{ "type": "string" }, { "type": "array" }] }),
    ] {
        schema["nullable"] = false.into();
        check_property(schema.clone(), json!(["a"]), json!([null, 1]));
        schema["nullable"] = true.into();
        check_property(schema, json!(["a", null]), json!([1]));
    }
}

#[test]
fn a_malformed_keyword_is_dropped_and_its_neighbours_hold() {
    let schema = json!({
        "type": "object",
        "required": null,
        "properties": {
            "a": { "type": "string", "required": true, "description": null, "examples": "x" },
            "b": { "type": "int", "maximum": 3, "minimum": "1", "anyOf": [] },
            "c": "string",
            "d": { "type": "object", "properties": [], "items": null, "$ref": 0 },
        },
    });
    let refused = json!([{ "a": 1 }, { "b": 4 }, { "d": 1 }, { "e": 1 }]);
    check(schema, json!([{ "a": "x", "b": 0, "c": 1, "d": {} }]), refused);
}

#[test]
fn a_tool_without_parameters_takes_none() {
    for schema in [json!({}), json!({ "type": "object" }), json!({ "type": ["object", "null"] })] {
        check(schema, json!([{}]), json!([{ "a": 1 }]));
    }
    assert_eq!(
        InputSchema::pin(json!({ "type": "array" })).unwrap_err(),
        "its type is not `object`"
    );
    assert_eq!(InputSchema::pin(json!([])).unwrap_err(), "it is no object");
}

#[test]
fn a_union_at_the_top_is_closed_to_what_no_branch_names() {
    let by_id = json!({ "properties": { "id": { "type": "integer" } }, "required": ["id"] });
    let by_name = json!({ "properties": { "name": { "type": "string" } }, "required": ["name"] });
    for keyword in ["anyOf", "oneOf"] {
        check(
            json!({ keyword: [by_id, by_name] }),
            json!([{ "id": 1 }, { "name": "a" }]),
            json!([{}, { "id": "a" }, { "id": 1, "sudo": true }]),
        );
    }
    check(
        json!({ "allOf": [by_id, { "$ref": "#/$defs/named" }], "$defs": { "named": by_name } }),
        json!([{ "id": 1, "name": "a" }]),
        json!([{ "id": 1 }, { "id": 1, "name": 2 }, { "id": 1, "name": "a", "sudo": true }]),
    );
}

#[test]
fn a_reference_at_the_top_names_its_properties_but_not_nested_ones() {
    let query = with_property(json!({ "type": "object", "properties": { "inner": {} } }));
    check(
        json!({ "$ref": "#/definitions/Query", "definitions": { "Query": query } }),
        json!([{ "v": { "inner": 1, "other": 2 } }]),
        json!([{ "v": 1 }, { "inner": 1 }]),
    );
}

#[test]
fn conditions_and_dependencies_name_properties_and_not_does_not() {
    let schema = json!({
        "required": ["a"],
        "if": { "required": ["b"] },
        "then": { "properties": { "c": { "type": "integer" } } },
        "dependencies": { "d": ["e"], "e": { "properties": { "f": {} } } },
        "not": { "required": ["g", "h"] },
        "patternProperties": { "^x": {} },
    });
    check(
        schema,
        json!([{ "a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1 }, { "a": 1, "c": "x" }]),
        json!([{ "a": 1, "g": 1 }, { "a": 1, "x": 1 }]),
    );
    let record = json!({ "propertyNames": { "enum": ["a"] }, "additionalProperties": {} });
    check(record, json!([{ "a": 1 }]), json!([{ "b": 1 }]));
}

#[test]
fn a_top_that_the_server_closed_is_not_opened() {
    let schema = json!({
        "properties": { "a": {} },
        "additionalProperties": false,
        "anyOf": [{ "properties": { "b": {} } }],
    });
    check(schema, json!([{ "a": 1 }]), json!([{ "b": 1 }]));
}

#[test]
fn a_reference_finds_its_target_wherever_that_went() {
    let count = json!({ "type": "integer" });
    let mut schema = json!({
        "$id": "https://desk.example/tool.json",
        "type": "object",
        "properties": {
            "same": count,
            "tuple": { "items": [count], "additionalItems": count },
            "wrapped": { "nullable": true, "allOf": [count] },
        },
        "additionalProperties": count,
        "components": { "schemas": { "A": { "$ref": "#/components/schemas/B" }, "B": count } },
        "$defs": {
            "ref1": { "type": "string" },
            "List<a b/c>": count,
            "100%": count,
            "anchored": { "$anchor": "new", "type": "integer" },
            "old": { "id": "#old", "type": "integer" },
            "named": { "$id": "Count", "type": "integer" },
            "bundled": { "$id": "other.json", "$ref": "#/$defs/ref1", "$defs": { "ref1": count } },
        },
    });
    for reference in [
        "#/properties/same",
        "#/properties/tuple/items/0",
        "#/properties/tuple/additionalItems",
        "#/properties/wrapped/allOf/0",
        "#/additionalProperties",
        "#/components/schemas/A",
        "#/$defs/List<a b~1c>",
        "#/$defs/List%3Ca%20b~1c%3E",
        "#/$defs/100%",
        "#new",
        "#old",
        "Count",
        "other.json",
        "https://desk.example/tool.json#/properties/same",
    ] {
        schema["properties"]["v"] = json!({ "$ref": reference, "maximum": 5 });
        check(schema.clone(), json!([{ "v": 1 }]), json!([{ "v": "a" }, { "v": 6 }]));
    }
}

#[test]
fn a_schema_may_refer_to_itself() {
    for reference in ["#", "Tree"] {
        let mut schema = with_property(json!({ "type": "array", "items": { "$ref": reference } }));
        schema["$id"] = "Tree".into();
        check(schema, json!([{ "v": [{ "v": [{}] }] }]), json!([{ "v": [{ "v": [1] }] }]));
    }
}

#[test]
fn a_reference_that_leads_outside_or_nowhere_accepts_anything() {
    for reference in ["https://schemas.invalid/a.json", "file:///a.json", "#/$defs/none", "#none"] {
        let lost = json!({ "$ref": reference });
        let schema = json!({ "type": "integer", "oneOf": [lost, lost], "not": lost });
        assert!(!pinned(with_property(schema.clone())).contains("$ref"));
        check_property(schema, json!([1]), json!(["a"]));
    }
}
