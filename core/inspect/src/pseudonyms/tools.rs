//! Pseudonyms between a tool's result and a later call that is made to Talon itself. The text may be a file
//! that is read and written back, so each pseudonym must give back the very bytes that it replaced.

use std::collections::{BTreeMap, BTreeSet};

use aho_corasick::{AhoCorasick, MatchKind};
use serde_json::Value;
use talon_domain::content::Zone;

use super::Pseudonyms;
use crate::json::escaped;
use crate::walk::{InReply, Walk};
use crate::{Detectors, splice};

/// A shorter value would be found in ordinary words.
const ECHO_BYTES_MIN: usize = 6;

/// A call's arguments once their pseudonyms have been replaced.
pub struct RestoredArguments {
    /// This is `None` if they name none of the pseudonyms.
    pub json: Option<String>,
    /// They still hold a placeholder, or a pseudonym that is unknown or misspelt.
    pub has_placeholder: bool,
}

/// The values that were put into one call, which its tool may repeat where no detector would know them.
pub struct Echoes {
    values: AhoCorasick,
    /// There is one for each of the automaton's patterns.
    pseudonyms: Vec<String>,
}

impl Pseudonyms {
    /// An empty set for tools' results. A value has the same pseudonym as under [`new`](Self::new), unless
    /// the result spells it with JSON's escapes.
    pub fn for_tools(key: [u8; 32]) -> Self {
        Self { is_for_tools: true, ..Self::new(key) }
    }

    /// Replaces each pseudonym in a JSON object by its value. One that is not spelt as it was issued is read
    /// as in a tool call of a model's reply.
    pub fn restore_in_arguments(&self, detectors: &Detectors, json: &str) -> RestoredArguments {
        let mut walk = Walk::new(detectors, json.as_bytes());
        walk.in_reply = Some(InReply { pseudonyms: Some(self), ..InReply::default() });
        walk.zone = Zone::ToolContent;
        if self.is_empty() || walk.scan_text_or_json(json, "").is_err() {
            return RestoredArguments {
                json: None,
                has_placeholder: detectors.has_placeholder(json),
            };
        }
        let findings = &walk.content.findings;
        let is_redacted = vec![false; findings.len()];
        let edits = splice::replacements(json.as_bytes(), &walk.hits, findings, &is_redacted, None);
        let restored = splice::apply(json.as_bytes(), edits);
        RestoredArguments {
            json: restored.and_then(|bytes| String::from_utf8(bytes).ok()),
            has_placeholder: walk.in_reply.is_some_and(|reply| reply.placeholder_in_tool_call),
        }
    }

    /// The values of the pseudonyms that a call's arguments name, if they name any.
    pub fn echoes_of(&self, written_arguments: &str) -> Option<Echoes> {
        let mentions = self.mentions(written_arguments, 0);
        let named: BTreeMap<_, _> = mentions
            .iter()
            .map(|mention| {
                ((&mention.original.value, &mention.original.spelling), mention.original)
            })
            .collect();
        let mut spellings = BTreeMap::new();
        for original in named.into_values() {
            let as_in_json = escaped(&original.value, 1);
            for spelling in
                [original.value.clone(), as_in_json].into_iter().chain(original.spelling.clone())
            {
                spellings.insert(spelling, self.pseudonym_of(original));
            }
        }
        spellings.retain(|spelling, _| spelling.len() >= ECHO_BYTES_MIN);
        if spellings.is_empty() {
            return None;
        }
        let values =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(spellings.keys());
        Some(Echoes { values: values.ok()?, pseudonyms: spellings.into_values().collect() })
    }
}

impl Echoes {
    /// Puts the pseudonyms back wherever a reply repeats their values. In JSON, only strings change.
    pub fn hide_in(&self, reply: String) -> String {
        match serde_json::from_str(&reply) {
            Ok(mut json) => {
                if self.hide_in_json(&mut json) {
                    json.to_string()
                } else {
                    reply
                }
            }
            Err(_) => self.values.replace_all(&reply, &self.pseudonyms),
        }
    }

    /// Says whether it changed anything.
    fn hide_in_json(&self, json: &mut Value) -> bool {
        let children: Vec<&mut Value> = match json {
            Value::String(text) if self.values.is_match(text.as_str()) => {
                *text = self.values.replace_all(text, &self.pseudonyms);
                return true;
            }
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(members) => members.values_mut().collect(),
            _ => return false,
        };
        let mut has_changed = false;
        for child in children {
            has_changed |= self.hide_in_json(child);
        }
        has_changed
    }
}

impl Detectors {
    /// The texts like `[EMAIL]` that a text holds of its own, as a template or a program may.
    pub fn plain_placeholders_in(&self, text: &str) -> BTreeSet<String> {
        let placeholders = self.placeholders(text).map(|span| &text[span]);
        placeholders.filter(|found| !found.contains(char::is_lowercase)).map(String::from).collect()
    }
}
