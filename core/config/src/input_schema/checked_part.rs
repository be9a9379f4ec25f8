//! Cuts a pinned schema down to the part that Talon checks. The server checks its own input, so a part that
//! is left out costs nothing but a later refusal.
//!
//! The result never refuses what the whole schema accepts. It has no reference, so checking it takes time
//! in proportion to its size, where a recursive union would take exponential time.

use jsonschema::{Draft, PatternOptions};
use serde_json::{Map, Value, json};

use super::annotations::is_annotation;
use super::keywords::{LIST, MAP, ONE};
use super::references::local_pointer;

/// Once this much has been copied, further references are left to the server.
const BYTES_COPIED_MAX: usize = 1024 * 1024;
/// So are those that lie deeper than this, and those of a schema to itself beyond these few times.
const DEPTH_MAX: usize = 48;
const RECURSIONS_MAX: usize = 3;
/// Each schema counts for this much besides its values, since compiling one costs more than its text.
const BYTES_PER_SCHEMA: usize = 256;
/// A pattern's compiled size bounds its work for each byte.
const PATTERN_COMPILED_BYTES_MAX: usize = 128 * 1024;
const PATTERNS_MAX: usize = 256;

/// Servers disagree on the other formats. To pydantic, for one, a `date-time` needs no offset.
const CHECKED_FORMATS: [&str; 4] = ["date", "ipv4", "ipv6", "uuid"];
/// Servers disagree on `multipleOf` too. Each of the others could refuse more because a schema
/// inside it was cut down.
const LEFT_TO_THE_SERVER: [&str; 8] = [
    "multipleOf",
    "not",
    "if",
    "then",
    "else",
    "maxContains",
    "unevaluatedItems",
    "unevaluatedProperties",
];
/// These take in all of Unicode in Python, and only ASCII in JavaScript.
const AMBIGUOUS_CLASSES: [&str; 4] = [r"\w", r"\W", r"\b", r"\B"];

pub(super) fn of(pinned: &Value) -> Value {
    let mut cutter = Cutter { root: pinned, entered: Vec::new(), bytes_copied: 0, patterns: 0 };
    cutter.schema(pinned, 0)
}

struct Cutter<'a> {
    root: &'a Value,
    /// The references that lead to the schema at hand.
    entered: Vec<&'a str>,
    bytes_copied: usize,
    patterns: usize,
}

impl<'a> Cutter<'a> {
    fn schema(&mut self, schema: &'a Value, depth: usize) -> Value {
        self.bytes_copied += BYTES_PER_SCHEMA;
        let Some(members) = schema.as_object() else { return Value::Bool(schema != false) };
        let mut kept = Map::new();
        let mut also_required = Vec::new();
        for (keyword, value) in members {
            match keyword.as_str() {
                "$defs" | "definitions" => {}
                "$ref" => also_required.push(self.target_of(value, depth + 1)),
                // Cut down, two branches may both fit.
                "oneOf" => {
                    also_required.push(json!({ "anyOf": self.value(keyword, value, depth + 1) }))
                }
                "format" if !CHECKED_FORMATS.iter().any(|format| value == format) => {}
                "pattern" if !self.can_check(value) => {}
                other if is_annotation(other) || LEFT_TO_THE_SERVER.contains(&other) => {}
                other => {
                    kept.insert(other.into(), self.value(other, value, depth + 1));
                }
            }
        }
        let mut name_patterns =
            schema["patternProperties"].as_object().into_iter().flat_map(Map::keys);
        if !name_patterns.all(|pattern| self.can_check(&pattern.as_str().into())) {
            kept.remove("patternProperties");
            kept.remove("additionalProperties");
        }
        if also_required.is_empty() {
            return kept.into();
        }
        also_required.push(kept.into());
        json!({ "allOf": also_required })
    }

    fn value(&mut self, keyword: &str, value: &'a Value, depth: usize) -> Value {
        match value {
            _ if ONE.contains(&keyword) => self.schema(value, depth),
            Value::Array(schemas) if LIST.contains(&keyword) => {
                schemas.iter().map(|schema| self.schema(schema, depth)).collect()
            }
            Value::Object(schemas) if MAP.contains(&keyword) => {
                self.bytes_copied += schemas.keys().map(String::len).sum::<usize>();
                schemas
                    .iter()
                    .map(|(name, schema)| (name.clone(), self.schema(schema, depth)))
                    .collect()
            }
            _ => {
                self.bytes_copied += value.to_string().len();
                value.clone()
            }
        }
    }

    /// Gives a copy of what a reference names, or the schema that accepts anything.
    fn target_of(&mut self, reference: &'a Value, depth: usize) -> Value {
        let reference = reference.as_str().unwrap_or_default();
        let recursions = self.entered.iter().filter(|entered| **entered == reference).count();
        let has_room = self.bytes_copied < BYTES_COPIED_MAX
            && depth < DEPTH_MAX
            && recursions < RECURSIONS_MAX;
        let target = local_pointer(reference).and_then(|pointer| self.root.pointer(&pointer));
        let Some(target) = target.filter(|_| has_room) else { return true.into() };
        self.entered.push(reference);
        let copy = self.schema(target, depth);
        self.entered.pop();
        copy
    }

    /// A pattern is checked only if it runs in linear time, and means the same to every server.
    fn can_check(&mut self, pattern: &Value) -> bool {
        self.patterns += 1;
        let text = pattern.as_str().unwrap_or_default();
        if self.patterns > PATTERNS_MAX
            || AMBIGUOUS_CLASSES.iter().any(|class| text.contains(class))
        {
            return false;
        }
        let engine = PatternOptions::regex().size_limit(PATTERN_COMPILED_BYTES_MAX);
        let options =
            jsonschema::options().with_draft(Draft::Draft202012).with_pattern_options(engine);
        options.offline().build(&json!({ "pattern": pattern })).is_ok()
    }
}
