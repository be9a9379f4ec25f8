//! What must hold for any input. The seed is fixed, so a failure repeats.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use talon_domain::content::BodyFault;
use talon_domain::route::Route;

use crate::{detectors, read, redact, removing};

/// Values and near misses, run together with the marks that decide where a value ends.
pub(crate) fn text() -> impl Strategy<Value = String> {
    let mark = r#"[ \n"\\.,:@+(\[\]_/0-9ané\u{200B}😀-]{0,2}"#;
    vec((select(detectors::samples()), mark), 0..4)
        .prop_map(|parts| parts.into_iter().map(|(sample, mark)| sample + &mark).collect())
}

/// JSON with the keys and types that the formats give a meaning, in any arrangement.
pub(crate) fn value() -> impl Strategy<Value = Value> {
    let words =
        |words: &'static str| select(words.split(' ').map(String::from).collect::<Vec<_>>());
    let keys = words("type name tools content input tool_choice function output source data tool");
    let kinds = words("a b function namespace mcp tool_addition tool_result image allowed_tools");
    let leaf = prop_oneof![
        text().prop_map(Value::from),
        kinds.prop_map(Value::from),
        select(vec![json!(null), json!(true), json!(-1.5), json!(4111111111111111u64)]),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        let key = prop_oneof![3 => keys.clone(), 1 => text()];
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Value::from),
            vec((key, inner.clone()), 0..4).prop_map(Value::from_iter),
            inner.prop_map(|held| json!([held]).to_string().into()),
        ]
    })
}

/// The structure of a value and of the JSON in its strings, without the text.
fn outline(value: &Value) -> Value {
    match value {
        Value::Array(elements) => elements.iter().map(outline).collect(),
        Value::Object(members) => {
            json!({ "members": members.values().map(outline).collect::<Value>() })
        }
        Value::String(text) => match serde_json::from_str(text) {
            Ok(held @ Value::Array(_)) => json!({ "held": outline(&held) }),
            _ => Value::Null,
        },
        _ => Value::Null,
    }
}

proptest! {
    #![proptest_config(crate::seeded(1))]

    #[test]
    fn the_parser_agrees_with_serde_json(
        value in value(),
        damage in vec((any::<Index>(), r#"[\]\[{}",:\\ue0-9.+\t -]?"#), 0..3),
    ) {
        let mut body = json!({ "x": value }).to_string();
        for (at, text) in damage {
            let at = body.floor_char_boundary(at.index(body.len()));
            body.replace_range(at..body.ceil_char_boundary(at + 1), &text);
        }
        // Skipping a value checks its syntax and, like us, takes lone surrogates and huge numbers.
        let is_json = serde_json::from_str::<IgnoredAny>(&body).is_ok();
        match read(Route::Embeddings, &body) {
            Err(BodyFault::DuplicateKey { .. }) => {}
            Err(BodyFault::MalformedJson { .. }) => prop_assert!(!is_json, "{body}"),
            _ => prop_assert!(is_json, "{body}"),
        }
    }

    #[test]
    fn redaction_keeps_the_structure_and_is_idempotent(value in value()) {
        let body = json!({ "x": value });
        let once = redact(Route::Embeddings, &body.to_string());
        prop_assert_eq!(outline(&serde_json::from_str(&once)?), outline(&body));
        prop_assert_eq!(redact(Route::Embeddings, &once), once);
    }

    #[test]
    fn a_removed_tool_is_gone_and_the_body_still_parses(
        route in select(vec![Route::ChatCompletions, Route::Responses, Route::Messages]),
        (items, choice, schema) in (value(), value(), value()),
    ) {
        let body = json!({
            "input": items, "tools": [{ "name": "a", "parameters": schema }, { "name": "b" }],
            "tool_choice": choice, "messages": items,
        })
        .to_string();
        let inspection = read(route, &body);
        prop_assume!(inspection.is_ok());
        let removed = ["a".parse()?];
        let rewritten = String::from_utf8(inspection.unwrap().rewrite(|_| true, removing(&removed)).unwrap())?;
        prop_assert!(!read(route, &rewritten).unwrap().content().tools.contains(&removed[0]));
    }
}
