//! Closes the top of a server's schema to the properties that it does not name.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::references::References;

/// The keywords that attach more names, or a further schema, to the presence of a property.
const DEPENDENCIES: [&str; 3] = ["dependencies", "dependentRequired", "dependentSchemas"];

/// Closes `top`, which is the translation of `original`.
pub(super) fn close<'a>(
    top: &mut Map<String, Value>,
    original: &'a Value,
    references: &References<'a>,
) -> Result<(), String> {
    let may_be_object = match top.get("type") {
        Some(Value::Array(types)) => types.iter().any(|name| name == "object"),
        Some(name) => name == "object",
        None => true,
    };
    if !may_be_object {
        return Err("its type is not `object`".into());
    }
    top.insert("type".into(), "object".into());
    top.remove("patternProperties");
    top.insert("additionalProperties".into(), false.into());

    let is_closed_already = original["additionalProperties"] == false
        && original["properties"].is_object()
        && original.get("patternProperties").is_none();
    if is_closed_already {
        return Ok(());
    }
    // `additionalProperties` sees only the `properties` beside it, so each name must be there. Its
    // constraints stay where the server wrote them.
    for name in named_properties(original, references) {
        let properties = top.entry("properties").or_insert_with(|| json!({}));
        if let Some(properties) = properties.as_object_mut() {
            properties.entry(name).or_insert_with(|| json!({}));
        }
    }
    Ok(())
}

/// Collects the names in every schema that describes the arguments' own object.
fn named_properties<'a>(root: &'a Value, references: &References<'a>) -> BTreeSet<&'a str> {
    let mut names = BTreeSet::new();
    let mut seen = BTreeSet::new();
    let mut waiting = vec![root];
    while let Some(schema) = waiting.pop() {
        if seen.insert(std::ptr::from_ref(schema)) {
            names.extend(names_in(schema));
            waiting.extend(schemas_of_the_same_object(schema));
            waiting.extend(references.target_of(schema));
        }
    }
    names
}

fn names_in(schema: &Value) -> Vec<&str> {
    let mut names = Vec::new();
    for (name, _) in members(&schema["properties"]) {
        names.push(name.as_str());
    }
    names.extend(strings(&schema["required"]));
    names.extend(strings(&schema["propertyNames"]["enum"]));
    for keyword in DEPENDENCIES {
        for (name, dependents) in members(&schema[keyword]) {
            names.push(name.as_str());
            names.extend(strings(dependents));
        }
    }
    names
}

/// `not` is left out, since it names a property only to forbid it.
fn schemas_of_the_same_object(schema: &Value) -> Vec<&Value> {
    let mut schemas = Vec::new();
    for keyword in ["allOf", "anyOf", "oneOf"] {
        schemas.extend(schema[keyword].as_array().into_iter().flatten());
    }
    for keyword in ["if", "then", "else"] {
        schemas.extend(schema.get(keyword));
    }
    for keyword in DEPENDENCIES {
        schemas.extend(members(&schema[keyword]).map(|(_, dependent)| dependent));
    }
    schemas
}

fn members(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
