//! Separates a schema's wording from its shape.

use std::collections::BTreeSet;

use serde_json::Value;

use super::keywords::visit_schemas;
use super::references::local_pointer;

/// The keywords that only inform a reader. So do those that start with `x-`.
const ANNOTATIONS: [&str; 8] = [
    "$comment",
    "default",
    "deprecated",
    "description",
    "examples",
    "readOnly",
    "title",
    "writeOnly",
];

pub(super) fn is_annotation(keyword: &str) -> bool {
    keyword.starts_with("x-") || ANNOTATIONS.contains(&keyword)
}

/// Takes the annotations out of a pinned schema, at every level.
pub(super) fn remove(schema: &mut Value) {
    let holding_schemas = extensions_that_hold_schemas(schema);
    visit_schemas(schema, &mut |inner| {
        if let Some(members) = inner.as_object_mut() {
            members
                .retain(|keyword, _| !is_annotation(keyword) || holding_schemas.contains(keyword));
        }
    });
}

/// An `x-` keyword that a `$ref` points into is part of the shape.
fn extensions_that_hold_schemas(schema: &mut Value) -> BTreeSet<String> {
    let mut extensions = BTreeSet::new();
    visit_schemas(schema, &mut |inner| {
        if let Some(pointer) = inner["$ref"].as_str().and_then(local_pointer) {
            let segments = pointer.split('/').filter(|segment| segment.starts_with("x-"));
            extensions.extend(segments.map(String::from));
        }
    });
    extensions
}
