//! The part of a walk that reads a request which another holds in base64.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::encoded::Encoding;
use super::{Walk, Walked, invalid};
use crate::json::{Document, Duplicates, Value};
use crate::role::{Role, ToolUse};

impl Walk<'_> {
    pub(super) fn base64_json(&mut self, string: Value<'_>, role: Role) -> Walked {
        let decoded = STANDARD.decode(string.text()).or(Err(invalid(string)))?;
        let text = str::from_utf8(&decoded).or(Err(invalid(string)))?;
        let document = Document::parse(text, self.path.len(), Duplicates::Refused);
        let document = document.or(Err(invalid(string)))?;

        let first_mention = self.tools.mentions.len();
        let lists = self.tools.may_be_empty.len();
        self.string_levels += 1;
        let found =
            self.apart(|walk| walk.visit(document.root(), role)).or(Err(invalid(string)))?;
        self.string_levels -= 1;

        // The ids of these values mean nothing in the body, so no tool can be taken out by them.
        self.tools.may_be_empty.truncate(lists);
        for mention in &mut self.tools.mentions[first_mention..] {
            mention.value_id = string.id;
            if mention.tool_use == ToolUse::Declared {
                mention.tool_use = ToolUse::Forced;
            }
        }
        let inside_quotes = string.span().start + 1..string.span().end - 1;
        let encoding = Encoding::Base64 { is_url_safe: false, is_padded: true };
        self.keep_encoded(inside_quotes, encoding, decoded, found);
        Ok(())
    }
}
