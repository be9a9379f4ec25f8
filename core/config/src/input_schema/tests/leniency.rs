//! What is enforced, and what is left to the server.

use super::*;

/// The linear-time engine has no look-around.
const NO_UNDERSCORE_FIRST: &str = "^(?!_)[a-z_]+$";

#[test]
fn a_format_is_shown_and_asserted_only_where_servers_agree() {
    check_property_leniently(json!({ "format": "date" }), json!(["2026-03-01"]), json!(["March"]));
    for (format, value) in [
        ("date-time", "2026-03-01T09:30:00"),
        ("time", "09:30"),
        ("duration", "PT1.5S"),
        ("hostname", "desk.example."),
        ("file-path", "./a"),
    ] {
        let schema = json!({ "type": "string", "format": format });
        assert!(pinned(with_property(schema.clone())).contains(format));
        check_property(schema, json!([value]), json!([1]));
    }
}

#[test]
fn an_operators_schema_stays_strict() {
    let compile = |property: Value| {
        let mut schema = with_property(property);
        schema["additionalProperties"] = false.into();
        InputSchema::compile(&schema.to_string())
    };
    let naive = Arguments::parse(r#"{"v":"2026-03-01T09:30:00"}"#).unwrap();
    assert!(compile(json!({ "format": "date-time" })).unwrap().check(&naive).is_err());
    for property in [
        json!({ "nullable": true }),
        json!({ "items": [{}] }),
        json!({ "pattern": NO_UNDERSCORE_FIRST }),
    ] {
        assert!(compile(property.clone()).is_err(), "{property}");
    }
}

#[test]
fn a_pattern_is_enforced_only_if_it_runs_in_linear_time() {
    check_property(json!({ "pattern": r"^[A-Z]-\d+$" }), json!(["A-1", 1]), json!(["a-1"]));
    for pattern in [NO_UNDERSCORE_FIRST, r"^(a)\1$", "(", "^(a{1000}){1000}$"] {
        let schema = json!({ "type": "string", "pattern": pattern, "maxLength": 2 });
        let text = pinned(with_property(schema.clone()));
        assert!(text.contains(&json!(pattern).to_string()), "{text}");
        check_property_leniently(schema, json!(["_b"]), json!([1, "abc"]));
    }
}

#[test]
fn letters_beyond_ascii_may_be_word_characters() {
    check_property_leniently(json!({ "pattern": r"^\w+$" }), json!(["żółw"]), json!([]));
    check_property(json!({ "pattern": "^[a-z]+$" }), json!(["a"]), json!(["żółw"]));
}

#[test]
fn what_is_not_checked_never_causes_a_refusal() {
    let unchecked = json!({ "pattern": NO_UNDERSCORE_FIRST });
    for (schema, value) in [
        (json!({ "multipleOf": 0.1 }), json!(0.1 + 0.2)),
        (json!({ "not": unchecked }), json!("_a")),
        (json!({ "not": { "anyOf": [false, { "format": "email" }] } }), json!("a")),
        (json!({ "oneOf": [{ "format": "ipv4" }, { "format": "ipv6" }] }), json!("::1")),
        (json!({ "if": unchecked, "then": false }), json!("_a")),
        (json!({ "contains": unchecked, "maxContains": 1 }), json!(["a", "_a"])),
        (json!({ "propertyNames": { "not": unchecked } }), json!({ "_a": 1 })),
        (json!({ "patternProperties": { NO_UNDERSCORE_FIRST: false } }), json!({ "_a": 1 })),
        (
            json!({ "patternProperties": { NO_UNDERSCORE_FIRST: {} }, "additionalProperties": false }),
            json!({ "a": 1 }),
        ),
    ] {
        check_property_leniently(schema, json!([value]), json!([]));
    }
}

#[test]
fn branches_of_one_of_may_overlap() {
    let schema = json!({ "oneOf": [{ "type": "integer" }, { "type": "number" }] });
    check_property_leniently(schema, json!([1, 1.5]), json!(["a"]));
}

#[test]
fn a_refusal_says_where_and_why_without_the_value() {
    let text = pinned(with_property(json!({ "items": [{ "type": "integer" }] })));
    assert_eq!(
        verdict(&text, &json!({ "v": ["secret"] })).unwrap_err(),
        r#"arguments/v/0: value is not of type "integer""#
    );
}

/// Puts a schema under each keyword that can hold one.
fn enclosures(inner: &Value) -> Vec<Value> {
    vec![
        json!({ "not": inner }),
        json!({ "allOf": [inner, { "maxItems": 2 }] }),
        json!({ "anyOf": [inner, { "type": "null" }] }),
        json!({ "oneOf": [{ "allOf": [inner], "type": "object" }, { "type": "array" }] }),
        json!({ "if": inner, "then": { "type": "array" }, "else": { "type": "object" } }),
        json!({ "items": inner }),
        json!({ "prefixItems": [{ "type": "integer" }], "items": inner }),
        json!({ "contains": inner, "maxContains": 1 }),
        json!({ "contains": inner, "minContains": 2 }),
        json!({ "properties": { "a": inner }, "additionalProperties": false }),
        json!({ "patternProperties": { "^a": inner }, "additionalProperties": { "type": "array" } }),
        json!({ "propertyNames": inner }),
        json!({ "dependentSchemas": { "b": inner } }),
    ]
}

#[test]
fn nothing_that_the_whole_schema_accepts_is_refused_and_the_checked_keywords_hold() {
    let values = json!([
        null, true, 1, 1.0, 2.5, -3, "a", "żó", "abc", [], [1], [1, 1.0], [1, "a", "a"],
        [[1], { "a": 1 }], {}, { "a": 1 }, { "a": "a", "b": [1] }, { "ab": { "a": 2.5 } },
        { "b": null },
    ]);
    let assertions = json!([
        { "type": ["null", "boolean", "number"] }, { "type": ["string", "array"] },
        { "const": 1 }, { "enum": [null, "a", [1.0], { "a": "a", "b": [1] }] },
        { "minimum": 1 }, { "maximum": 1 }, { "exclusiveMinimum": 1 }, { "exclusiveMaximum": 2.5 },
        { "minLength": 2 }, { "maxLength": 2.0 }, { "minItems": 2 }, { "maxItems": 1 },
        { "minProperties": 2 }, { "maxProperties": 1 }, { "uniqueItems": true },
        { "uniqueItems": false }, { "dependentRequired": { "b": ["a"] } },
    ]);
    let mut schemas = assertions.as_array().unwrap().clone();
    for innermost in [json!({ "type": "integer" }), json!({ "pattern": "^a", "required": ["a"] })] {
        schemas.extend(enclosures(&innermost).iter().flat_map(enclosures));
    }
    for schema in schemas {
        let oracle = jsonschema::draft202012::new(&schema).unwrap();
        let compiled = InputSchema::compile_pinned(&pinned(with_property(schema.clone()))).unwrap();
        let text = schema.to_string();
        let is_cut_down = ["not", "if", "oneOf", "maxContains"]
            .iter()
            .any(|keyword| text.contains(&format!("\"{keyword}\"")));
        for value in values.as_array().unwrap() {
            let arguments = Arguments::parse(&json!({ "v": value }).to_string()).unwrap();
            let fits = compiled.check(&arguments).is_ok();
            assert!(
                fits == oracle.is_valid(value) || (fits && is_cut_down),
                "{value} under {schema}"
            );
        }
    }
}
