//! Rewrites a server's schema as closed JSON Schema 2020-12 that refers only to itself.
//!
//! What is valid 2020-12 already is copied as it is, because a changed text invalidates approvals.
//! For the same reason `dependencies` and `$dynamicRef` are dropped like any unknown keyword: a tool
//! is callable without them, and its server still enforces them.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::annotations::is_annotation;
use super::closing::close;
use super::keywords::{LIST, MAP, ONE, has_any, is_plain_keyword, visit_schemas};
use super::pinned_text::{TOO_LARGE, check_numbers};
use super::references::{References, local_pointer};

/// Each target of a reference is translated once more, and targets can lie inside each other.
const BYTES_COPIED_MAX: usize = 8 * 1024 * 1024;

/// The keywords that can refuse more when a schema inside them accepts more, with their companions.
const INVERTING: [&str; 6] = ["else", "if", "maxContains", "not", "oneOf", "then"];
/// The keywords besides `type` and `enum` that can refuse `null`.
const MAY_REFUSE_NULL: [&str; 7] = ["$ref", "allOf", "anyOf", "const", "if", "not", "oneOf"];

pub(super) fn translate(original: &Value) -> Result<Value, String> {
    if !original.is_object() {
        return Err("it is no object".into());
    }
    let references = References::index(original);
    let mut first_try = Translation::new(original, &references);
    let translated = first_try.run()?;
    if !first_try.has_lost_a_reference {
        return Ok(translated);
    }
    // A reference that leads nowhere now accepts anything. Under `not` it would refuse everything.
    let mut second_try = Translation::new(original, &references);
    second_try.drops_inverting_keywords = true;
    second_try.run()
}

struct Translation<'a> {
    original: &'a Value,
    references: &'a References<'a>,
    /// Until [`Self::link`] has run, each translated `$ref` holds an index into this list.
    links: Vec<Link<'a>>,
    link_indexes: BTreeMap<(&'a str, *const Value), usize>,
    bytes_copied: usize,
    has_lost_a_reference: bool,
    drops_inverting_keywords: bool,
}

/// A reference as the server wrote it, and the part of the original schema that it means.
#[derive(Clone, Copy)]
struct Link<'a> {
    written: &'a str,
    target: &'a Value,
}

impl<'a> Translation<'a> {
    fn new(original: &'a Value, references: &'a References<'a>) -> Self {
        Self {
            original,
            references,
            links: Vec::new(),
            link_indexes: BTreeMap::new(),
            bytes_copied: 0,
            has_lost_a_reference: false,
            drops_inverting_keywords: false,
        }
    }

    fn run(&mut self) -> Result<Value, String> {
        let mut top = self.keywords(self.original)?;
        close(&mut top, self.original, self.references)?;
        let mut translated = Value::Object(top);
        self.link(&mut translated)?;
        Ok(translated)
    }

    /// Translates a schema below the top. What is no schema becomes one that accepts anything.
    fn schema(&mut self, schema: &'a Value) -> Result<Value, String> {
        self.count_copied(2)?;
        if schema.is_boolean() {
            return Ok(schema.clone());
        }
        let translated = Value::Object(self.keywords(schema)?);
        if schema["nullable"] == true {
            return Ok(admit_null(translated));
        }
        Ok(translated)
    }

    fn keywords(&mut self, schema: &'a Value) -> Result<Map<String, Value>, String> {
        let mut translated = Map::new();
        for (keyword, value) in schema.as_object().into_iter().flatten() {
            self.count_copied(keyword.len())?;
            let Some(keyword) = self.new_name(schema, keyword) else { continue };
            let value = if keyword == "$ref" {
                self.reference(schema)
            } else {
                self.value(keyword, value)?
            };
            if let Some(value) = value {
                translated.insert(keyword.into(), value);
            }
        }
        Ok(translated)
    }

    /// Returns the name under which a keyword of this schema is kept, or nothing if it is dropped.
    fn new_name(&self, schema: &Value, keyword: &'a str) -> Option<&'a str> {
        if self.drops_inverting_keywords && INVERTING.contains(&keyword) {
            let becomes_any_of = keyword == "oneOf" && schema.get("anyOf").is_none();
            return becomes_any_of.then_some("anyOf");
        }
        match keyword {
            "$schema" => None,
            // Before 2020-12, a tuple was a list under `items`.
            "items" if schema["items"].is_array() => Some("prefixItems"),
            "additionalItems" if schema["items"].is_array() => Some("items"),
            // In draft 04, a flag beside a bound made it exclusive.
            "minimum" if schema["exclusiveMinimum"] == true => Some("exclusiveMinimum"),
            "maximum" if schema["exclusiveMaximum"] == true => Some("exclusiveMaximum"),
            _ => Some(keyword),
        }
    }

    /// Translates a keyword's value. Returns nothing if the keyword is unknown or its value malformed.
    fn value(&mut self, keyword: &str, value: &'a Value) -> Result<Option<Value>, String> {
        match value {
            Value::Object(_) | Value::Bool(_) if ONE.contains(&keyword) => {
                Ok(Some(self.schema(value)?))
            }
            Value::Array(schemas) if LIST.contains(&keyword) && !schemas.is_empty() => {
                let mut translated = Vec::new();
                for schema in schemas {
                    translated.push(self.schema(schema)?);
                }
                Ok(Some(translated.into()))
            }
            Value::Object(schemas) if MAP.contains(&keyword) => {
                let mut translated = Map::new();
                for (name, schema) in schemas {
                    self.count_copied(name.len())?;
                    translated.insert(name.clone(), self.schema(schema)?);
                }
                Ok(Some(translated.into()))
            }
            _ if is_plain_keyword(keyword) => {
                self.count_copied(value.to_string().len())?;
                check_numbers(value)?;
                Ok(is_well_formed(keyword, value).then(|| value.clone()))
            }
            _ => Ok(None),
        }
    }

    /// Returns the index that stands for this schema's `$ref`, unless it leads nowhere.
    fn reference(&mut self, schema: &'a Value) -> Option<Value> {
        let written = schema["$ref"].as_str()?;
        let Some(target) = self.references.target_of(schema) else {
            self.has_lost_a_reference = true;
            return None;
        };
        let next_index = self.links.len();
        let index = *self.link_indexes.entry((written, target)).or_insert(next_index);
        if index == next_index {
            self.links.push(Link { written, target });
        }
        Some(index.into())
    }

    /// Gives each `$ref` its text. A reference stays as it was written if it still finds its target.
    /// If the target was moved or dropped, or was named by an id, a copy of it goes under `$defs`.
    fn link(&mut self, translated: &mut Value) -> Result<(), String> {
        let mut texts: Vec<String> = Vec::new();
        let mut copies = Map::new();
        // Translating a target can add links, so the list grows while it is read.
        while let Some(&Link { written, target }) = self.links.get(texts.len()) {
            if std::ptr::eq(target, self.original) {
                texts.push("#".into());
                continue;
            }
            let target = self.schema(target)?;
            let found = local_pointer(written).and_then(|pointer| translated.pointer(&pointer));
            if found == Some(&target) {
                texts.push(written.into());
                continue;
            }
            let mut name = format!("ref{}", copies.len() + 1);
            while translated["$defs"].get(&name).is_some() {
                name.push('_');
            }
            texts.push(format!("#/$defs/{name}"));
            copies.insert(name, target);
        }

        for (name, copy) in copies {
            translated["$defs"][name] = copy;
        }
        visit_schemas(translated, &mut |schema| {
            let index = schema["$ref"].as_u64().and_then(|index| usize::try_from(index).ok());
            if let Some(text) = index.and_then(|index| texts.get(index)) {
                schema["$ref"] = text.as_str().into();
            }
        });
        Ok(())
    }

    fn count_copied(&mut self, bytes: usize) -> Result<(), String> {
        self.bytes_copied += bytes;
        if self.bytes_copied > BYTES_COPIED_MAX {
            return Err(TOO_LARGE.into());
        }
        Ok(())
    }
}

/// Whether JSON Schema 2020-12 allows this value for a keyword that holds no schema.
fn is_well_formed(keyword: &str, value: &Value) -> bool {
    // These lists may not repeat an item. Among long numbers, the search for one takes quadratic time.
    let lists_names = ["dependentRequired", "required", "type"].contains(&keyword);
    if lists_names && holds_a_number(value) {
        return false;
    }
    jsonschema::draft202012::meta::is_valid(&json!({ keyword: value }))
}

fn holds_a_number(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_a_number),
        Value::Object(members) => members.values().any(holds_a_number),
        other => other.is_number(),
    }
}

/// Says OpenAPI's `nullable: true` in the words of JSON Schema.
fn admit_null(mut schema: Value) -> Value {
    if plainly_admits_null(&schema) {
        return schema;
    }
    if has_any(&schema, &MAY_REFUSE_NULL) {
        return or_null(schema);
    }
    if !type_admits_null(&schema) {
        let mut types = match schema["type"].take() {
            Value::Array(types) => types,
            one_type => vec![one_type],
        };
        types.push("null".into());
        schema["type"] = types.into();
    }
    if let Some(Value::Array(choices)) = schema.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
    schema
}

/// Makes `null` an alternative to the whole schema. The annotations stay outside, where clients look.
fn or_null(schema: Value) -> Value {
    let Value::Object(members) = schema else { return schema };
    let (mut outer, inner): (Map<_, _>, Map<_, _>) =
        members.into_iter().partition(|(keyword, _)| is_annotation(keyword));
    outer.insert("anyOf".into(), json!([inner, { "type": "null" }]));
    outer.into()
}

/// Whether a translated schema can be seen to accept `null` without following a reference.
fn plainly_admits_null(schema: &Value) -> bool {
    let Some(members) = schema.as_object() else { return schema == true };
    members.iter().all(|(keyword, value)| {
        let mut items = value.as_array().into_iter().flatten();
        match keyword.as_str() {
            "type" => type_admits_null(schema),
            "const" => value.is_null(),
            "enum" => items.any(Value::is_null),
            "allOf" => items.all(plainly_admits_null),
            "anyOf" | "oneOf" => items.any(plainly_admits_null),
            other => !MAY_REFUSE_NULL.contains(&other),
        }
    })
}

fn type_admits_null(schema: &Value) -> bool {
    match schema.get("type") {
        Some(Value::Array(types)) => types.iter().any(|name| name == "null"),
        Some(name) => name == "null",
        None => true,
    }
}
