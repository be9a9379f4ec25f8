//! The pinned text itself, to which approvals are bound.

use super::*;

#[test]
fn a_schema_that_needs_no_translation_keeps_its_released_text() {
    let published = r##"{
        "$schema": "http://json-schema.org/draft-07/schema#", "$id": "ticket", "type": "object",
        "required": ["id"], "anyOf": [{"required": ["id"]}], "dependencies": {"note": ["id"]},
        "properties": {
            "id": {"type": "number", "minimum": 1.50, "nullable": false, "x-order": {"b": 1, "a": 2}},
            "note": {"anyOf": [{"type": "string"}, {"type": "null"}], "nullable": true},
            "owner": {"$ref": "#/definitions/A%20B", "description": "Zoë", "discriminator": {}},
            "parent": {"$ref": "#", "examples": [{"$ref": "elsewhere"}]}
        },
        "definitions": {"A B": {"oneOf": [{"format": "email"}, {"$ref": "#/properties/id"}]}},
        "additionalProperties": true
    }"##;
    let released = concat!(
        r#"{"additionalProperties":false,"anyOf":[{"required":["id"]}],"#,
        r##""definitions":{"A B":{"oneOf":[{"format":"email"},{"$ref":"#/properties/id"}]}},"##,
        r#""properties":{"id":{"minimum":1.50,"type":"number","x-order":{"a":2,"b":1}},"#,
        r#""note":{"anyOf":[{"type":"string"},{"type":"null"}]},"#,
        r##""owner":{"$ref":"#/definitions/A%20B","description":"Zoë"},"##,
        r##""parent":{"$ref":"#","examples":[{"$ref":"elsewhere"}]}},"##,
        r#""required":["id"],"type":"object"}"#,
    );
    assert_eq!(pinned(serde_json::from_str(published).unwrap()), released);
    assert_eq!(verdict(released, &json!({ "id": 2, "parent": { "id": 3 } })), Ok(()));
}

#[test]
fn a_nullable_reference_keeps_its_description_where_clients_look() {
    let mut schema =
        with_property(json!({ "$ref": "#/$defs/id", "nullable": true, "description": "Owner" }));
    schema["$defs"]["id"] = json!({ "type": "integer" });
    let text: Value = serde_json::from_str(&pinned(schema)).unwrap();
    assert_eq!(
        text["properties"]["v"],
        json!({ "description": "Owner", "anyOf": [{ "$ref": "#/$defs/id" }, { "type": "null" }] })
    );
}

#[test]
fn annotations_go_at_every_level_and_properties_of_their_names_stay() {
    let worded = json!({
        "title": "Ticket",
        "x-updated": "09:30",
        "properties": {
            "description": { "type": "string", "description": "Why", "format": "uri", "default": "" },
            "x-id": { "items": [{ "const": { "title": "kept" }, "$comment": "a", "examples": [] }] },
        },
        "$defs": { "title": { "not": { "deprecated": true, "readOnly": true } } },
    });
    let bare = json!({
        "properties": {
            "description": { "type": "string", "format": "uri" },
            "x-id": { "items": [{ "const": { "title": "kept" } }] },
        },
        "$defs": { "title": { "not": {} } },
    });
    assert_eq!(InputSchema::without_annotations(&pinned(worded)), pinned(bare));
    assert_eq!(InputSchema::without_annotations(""), "");
}

#[test]
fn an_extension_that_a_reference_points_into_is_shape() {
    let shape = |type_name: &str| {
        let mut schema = with_property(json!({ "$ref": "#/x-types/id" }));
        schema["x-types"]["id"]["type"] = type_name.into();
        InputSchema::without_annotations(&pinned(schema))
    };
    assert_ne!(shape("string"), shape("integer"));
}
