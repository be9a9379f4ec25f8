//! The keywords of JSON Schema 2020-12 that Talon accepts, by what they hold.

use serde_json::Value;

/// The keywords that hold one schema.
pub(super) const ONE: [&str; 11] = [
    "additionalProperties",
    "contains",
    "contentSchema",
    "else",
    "if",
    "items",
    "not",
    "propertyNames",
    "then",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// The keywords that hold a list of schemas.
pub(super) const LIST: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
/// The keywords that hold a map of schemas.
pub(super) const MAP: [&str; 5] =
    ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];
/// The keywords that hold no schema, separated by spaces.
const OTHERS: &str = "$comment $ref $schema const contentEncoding contentMediaType default dependentRequired \
    deprecated description enum examples exclusiveMaximum exclusiveMinimum format maxContains maxItems maxLength \
    maxProperties maximum minContains minItems minLength minProperties minimum multipleOf pattern readOnly required \
    title type uniqueItems writeOnly";

/// Whether Talon accepts the keyword, and it holds no schema.
pub(super) fn is_plain_keyword(keyword: &str) -> bool {
    keyword.starts_with("x-") || OTHERS.split(' ').any(|known| known == keyword)
}

pub(super) fn has_any(schema: &Value, keywords: &[&str]) -> bool {
    keywords.iter().any(|keyword| schema.get(keyword).is_some())
}

/// Calls `visit` on a schema and then on each schema that is left inside it, at every level.
pub(super) fn visit_schemas(schema: &mut Value, visit: &mut impl FnMut(&mut Value)) {
    visit(schema);
    for (keyword, value) in schema.as_object_mut().into_iter().flatten() {
        let keyword = keyword.as_str();
        if ONE.contains(&keyword) {
            visit_schemas(value, visit);
        } else if LIST.contains(&keyword) {
            for inner in value.as_array_mut().into_iter().flatten() {
                visit_schemas(inner, visit);
            }
        } else if MAP.contains(&keyword) {
            for (_, inner) in value.as_object_mut().into_iter().flatten() {
                visit_schemas(inner, visit);
            }
        }
    }
}
