//! An action's JSON Schema, compiled with nothing fetched.
//!
//! An operator's schema is strict: each keyword takes effect, or the file is refused. An MCP server's
//! schema cannot be corrected by the operator, and the server checks its own input. Talon therefore
//! pins it as 2020-12, closes its top, and leaves to the server what it cannot check itself.

mod annotations;
mod checked_part;
mod closing;
mod keywords;
mod pinned_text;
mod references;
#[cfg(test)]
mod tests;
mod translation;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::Value;
use talon_domain::action::{Action, Arguments};

use keywords::{LIST, MAP, ONE, is_plain_keyword};

const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";
const VIOLATIONS_SHOWN_MAX: usize = 5;

/// A schema for an action's arguments, closed to properties that it does not name.
pub struct InputSchema {
    validator: Validator,
    schema: Value,
}

impl InputSchema {
    /// Compiles an operator's JSON text. An error says what to change in it, in words for the user.
    pub fn compile(json: &str) -> Result<Self, String> {
        let schema = Arguments::parse(json)
            .map_err(|fault| fault.to_string().replace("the arguments", "its keywords"))?;
        let schema = schema.value().clone();
        check_closed(&schema)?;
        check_keywords(&schema)?;
        Ok(Self { validator: validator_of(&schema)?, schema })
    }

    /// Rewrites an MCP server's schema, of any draft from 04 on, as the text that Talon holds calls
    /// to and shows to clients. That text is JSON Schema 2020-12 in one spelling. It refers to nothing
    /// outside itself, and admits only the top-level properties that the server's schema names.
    ///
    /// Approvals are bound to the text, so a schema that works must keep its text between releases.
    pub fn pin(schema: Value) -> Result<String, String> {
        pinned_text::check_depth(&schema)?;
        pinned_text::write(translation::translate(&schema)?)
    }

    /// Compiles text that [`pin`](Self::pin) gave, in this release or an earlier one. Most formats
    /// and some other keywords are left for the server to check.
    pub fn compile_pinned(json: &str) -> Result<Self, String> {
        let schema = pinned_text::read(json)?;
        check_closed(&schema)?;
        Ok(Self { validator: validator_of(&checked_part::of(&schema))?, schema })
    }

    /// Compiles an action's schema: as pinned text if an MCP server gave it, and strictly otherwise.
    pub fn of_action(action: &Action) -> Result<Self, String> {
        let json = &action.definition.schema;
        if action.mcp_target().is_some() { Self::compile_pinned(json) } else { Self::compile(json) }
    }

    /// Returns pinned text without its descriptions, defaults and other annotations. Two schemas that
    /// differ only in wording give the same text. A `format` counts as shape, and stays. Text that
    /// cannot be read comes back unchanged.
    pub fn without_annotations(pinned: &str) -> String {
        let Ok(mut schema) = pinned_text::read(pinned) else { return pinned.into() };
        annotations::remove(&mut schema);
        schema.to_string()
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

fn validator_of(schema: &Value) -> Result<Validator, String> {
    // Patterns run in linear time, so they have no look-around.
    let options = jsonschema::options()
        .with_draft(Draft::Draft202012)
        .with_pattern_options(PatternOptions::regex());
    let validator = options.should_validate_formats(true).offline().build(schema);
    validator.map_err(|error| format!("{error} (at `{}`)", error.instance_path()))
}

fn check_closed(schema: &Value) -> Result<(), String> {
    if schema["type"] != "object"
        || schema["additionalProperties"] != false
        || schema.get("patternProperties").is_some()
    {
        return Err(
            "it needs `type: object` and `additionalProperties: false`, and no patternProperties"
                .into(),
        );
    }
    Ok(())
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
