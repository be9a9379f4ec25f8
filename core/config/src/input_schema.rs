//! An action's JSON Schema, compiled with nothing fetched.

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;
use talon_domain::action::Arguments;

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";
const VIOLATIONS_SHOWN_MAX: usize = 5;

/// The keywords that hold one schema.
const ONE: [&str; 11] = [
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
const LIST: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
/// The keywords that hold a map of schemas.
const MAP: [&str; 5] =
    ["$defs", "definitions", "dependentSchemas", "patternProperties", "properties"];
/// The keywords that hold no schema, separated by spaces.
const OTHERS: &str = "$comment $ref $schema const contentEncoding contentMediaType default dependentRequired \
    deprecated description enum examples exclusiveMaximum exclusiveMinimum format maxContains maxItems maxLength \
    maxProperties maximum minContains minItems minLength minProperties minimum multipleOf pattern readOnly required \
    title type uniqueItems writeOnly";

/// A closed schema for an action's arguments, in which every keyword takes effect.
pub struct InputSchema {
    validator: Validator,
    schema: Value,
}

impl InputSchema {
    /// Compiles JSON text. An error says what to change in it, in words for the user.
    pub fn compile(json: &str) -> Result<Self, String> {
        let schema = Arguments::parse(json)
            .map_err(|fault| fault.to_string().replace("the arguments", "its keywords"))?;
        let schema = schema.value().clone();
        if schema["type"] != "object"
            || schema["additionalProperties"] != false
            || schema.get("patternProperties").is_some()
        {
            return Err("it needs `type: object` and `additionalProperties: false`, and no patternProperties".into());
        }
        check_keywords(&schema)?;
        // Patterns run in linear time, so they have no look-around.
        let options = jsonschema::options()
            .with_draft(Draft::Draft202012)
            .with_pattern_options(PatternOptions::regex());
        let validator = options.should_validate_formats(true).offline().build(&schema);
        let validator =
            validator.map_err(|error| format!("{error} (at `{}`)", error.instance_path()))?;
        Ok(Self { validator, schema })
    }

    /// An MCP server's schema as Talon holds calls to it: closed, in one spelling, and without the
    /// keywords that JSON Schema would ignore.
    pub fn pin(mut schema: Value) -> Result<String, String> {
        drop_unknown(&mut schema);
        let members = schema.as_object_mut().ok_or("it is no object")?;
        members.remove("patternProperties");
        members.insert("additionalProperties".into(), false.into());
        let json = schema.to_string();
        Self::compile(&json)?;
        Ok(Arguments::parse(&json).map_or(json, |sorted| sorted.as_str().into()))
    }

    /// Says where and why the arguments do not fit, without their values.
    pub fn check(&self, arguments: &Arguments) -> Result<(), String> {
        if self.validator.is_valid(arguments.value()) {
            return Ok(());
        }
        let errors = self.validator.iter_errors(arguments.value()).take(VIOLATIONS_SHOWN_MAX);
        Err(errors
            .map(|error| format!("arguments{}: {}", error.instance_path(), error.masked()))
            .collect::<Vec<_>>()
            .join("; "))
    }

    pub(crate) fn properties(&self) -> Vec<&str> {
        self.schema["properties"]
            .as_object()
            .into_iter()
            .flatten()
            .map(|(name, _)| name.as_str())
            .collect()
    }

    pub(crate) fn requires(&self, property: &str) -> bool {
        self.schema["required"]
            .as_array()
            .is_some_and(|names| names.iter().any(|name| name == property))
    }
}

/// JSON Schema ignores a keyword that it does not know, so `maximun` would lift a bound.
fn check_keywords(schema: &Value) -> Result<(), String> {
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let keyword = keyword.as_str();
        let text = value.as_str().unwrap_or_default();
        match keyword {
            "$schema" if text.trim_end_matches('#') != DIALECT => {
                return Err("the dialect must be 2020-12".into());
            }
            "$ref" if !text.starts_with('#') => {
                return Err("a $ref must point inside this schema".into());
            }
            _ if ONE.contains(&keyword) => check_keywords(value)?,
            _ if LIST.contains(&keyword) => {
                for inner in value.as_array().into_iter().flatten() {
                    check_keywords(inner)?;
                }
            }
            _ if MAP.contains(&keyword) => {
                for (_, inner) in value.as_object().into_iter().flatten() {
                    check_keywords(inner)?;
                }
            }
            _ if is_plain_keyword(keyword) => {}
            _ => return Err(format!("`{keyword}` is not a keyword that Talon accepts")),
        }
    }
    Ok(())
}

/// Whether Talon accepts the keyword, and it holds no schema.
fn is_plain_keyword(keyword: &str) -> bool {
    keyword.starts_with("x-") || OTHERS.split(' ').any(|known| known == keyword)
}

/// Takes out, at every level, `$schema` and the keywords that Talon does not know.
fn drop_unknown(schema: &mut Value) {
    let Some(members) = schema.as_object_mut() else { return };
    members.retain(|keyword, value| {
        let keyword = keyword.as_str();
        if ONE.contains(&keyword) {
            drop_unknown(value);
        } else if LIST.contains(&keyword) {
            for inner in value.as_array_mut().into_iter().flatten() {
                drop_unknown(inner);
            }
        } else if MAP.contains(&keyword) {
            for (_, inner) in value.as_object_mut().into_iter().flatten() {
                drop_unknown(inner);
            }
        } else {
            return keyword != "$schema" && is_plain_keyword(keyword);
        }
        true
    });
}
