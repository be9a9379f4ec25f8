//! Tells a format's own words and settings from people's text, so that a model or a scanner reads only
//! the latter. The patterns read both.

use super::Walk;
use crate::Lookups;
use crate::findings::Step;
use crate::json::Value;
use crate::role::FREE_TEXT_FIELDS;

/// The fields, in any provider's format, that hold schemas, names of tools and other settings. A model finds
/// places in an `enum` and people among voices, and a request in which those are replaced is not valid.
const SETTINGS: [&str; 23] = [
    "additionalModelRequestFields",
    "context_management",
    "format",
    "generationConfig",
    "generation_config",
    "guided_choice",
    "guided_json",
    "inferenceConfig",
    "json_schema",
    "mcp_servers",
    "namespace",
    "outputConfig",
    "output_config",
    "output_format",
    "response_format",
    "server_label",
    "server_name",
    "stop",
    "stop_sequences",
    "toolConfig",
    "tool_choice",
    "voice",
    "web_search_options",
];

/// Whether a field of one of the format's own objects is left to the patterns. In Responses, the object
/// under `text` has the reply's schema.
pub(super) fn is_a_setting(key: &str, value: Value<'_>) -> bool {
    SETTINGS.contains(&key) || (key == "text" && value.get("format").is_some())
}

impl<'w> Walk<'w> {
    /// Gives `None` where a model or a scanner must change nothing, whatever zones policy gives it.
    pub(super) fn lookups_for(&self, text: &str) -> Option<&'w dyn Lookups> {
        let lookups = self.lookups.filter(|lookups| lookups.has_detectors())?;
        let is_of_the_format = is_a_keyword(text) || (is_a_code(text) && !self.is_in_free_text());
        (!is_of_the_format).then_some(lookups)
    }

    /// Walks a part of the body with these lookups in the place of its own. With `None`, only the patterns
    /// read that part.
    #[inline]
    pub(super) fn with_lookups<T>(
        &mut self,
        lookups: Option<&'w dyn Lookups>,
        walk_part: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let outer_lookups = std::mem::replace(&mut self.lookups, lookups);
        let result = walk_part(self);
        self.lookups = outer_lookups;
        result
    }

    /// Whether the walk is in a message, a tool's content or a file, and not among the format's settings.
    fn is_in_free_text(&self) -> bool {
        let field = self.path.iter().rev().find_map(Step::defined_name);
        self.is_in_a_file
            || self.string_levels > 0
            || field.is_some_and(|field| FREE_TEXT_FIELDS.contains(&field))
    }
}

/// Whether the text is like `assistant` or `tool_result`. The formats have such words everywhere, and a
/// request or a reply in which one is replaced is no longer valid.
fn is_a_keyword(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

/// Whether the text is like `STOP`, `gpt-5` or `42`, and unlike `Anna`.
fn is_a_code(text: &str) -> bool {
    let is_one_word = text.bytes().all(|byte| byte.is_ascii_graphic());
    let is_capitalised = text.starts_with(|first: char| first.is_ascii_uppercase())
        && text.bytes().any(|byte| byte.is_ascii_lowercase())
        && !text.bytes().any(|byte| byte.is_ascii_digit() || byte == b'_');
    is_one_word && !is_capitalised
}
