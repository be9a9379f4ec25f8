//! The part of a walk that reads a request which another holds in base64.

use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{Walk, Walked, invalid};
use crate::findings::Hit;
use crate::json::{Document, Duplicates, Value};
use crate::role::{Role, ToolUse};
use crate::splice::{self, Edit};

/// JSON that a string of the body holds in base64.
pub(crate) struct EncodedJson {
    /// The string's bytes in the body, with its quotes.
    span: Range<usize>,
    pub(crate) decoded: Vec<u8>,
    /// These lie in `decoded`.
    pub(crate) hits: Vec<Hit>,
}

impl EncodedJson {
    /// The edit of the body that makes these edits of the decoded JSON.
    pub(crate) fn edited(&self, edits: Vec<Edit>) -> Option<Edit> {
        let json = splice::apply(&self.decoded, edits)?;
        Some(Edit { span: self.span.clone(), text: format!("\"{}\"", STANDARD.encode(json)) })
    }
}

impl Walk<'_> {
    pub(super) fn base64_json(&mut self, string: Value<'_>, role: Role) -> Walked {
        let decoded = STANDARD.decode(string.text()).or(Err(invalid(string)))?;
        let text = str::from_utf8(&decoded).or(Err(invalid(string)))?;
        let document = Document::parse(text, self.path.len(), Duplicates::Refused);
        let document = document.or(Err(invalid(string)))?;

        let first_hit = self.hits.len();
        let first_mention = self.tools.mentions.len();
        let lists = self.tools.may_be_empty.len();
        self.string_levels += 1;
        self.visit(document.root(), role).or(Err(invalid(string)))?;
        self.string_levels -= 1;

        // The ids of these values mean nothing in the body, so no tool can be taken out by them.
        self.tools.may_be_empty.truncate(lists);
        for mention in &mut self.tools.mentions[first_mention..] {
            mention.value_id = string.id;
            if mention.tool_use == ToolUse::Declared {
                mention.tool_use = ToolUse::Forced;
            }
        }
        let hits = self.hits.split_off(first_hit);
        if !hits.is_empty() {
            self.encoded.push(EncodedJson { span: string.span(), decoded, hits });
        }
        Ok(())
    }
}
