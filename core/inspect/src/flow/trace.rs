//! Traces all that the rules ask of one call: the values of their arguments, and its links.

use std::collections::BTreeMap;

use talon_domain::flow::{FlowRules, Origin, Trace, TraceKey, TracedCall};
use talon_domain::ids::{Digest, ToolName};
use talon_domain::run::{Said, Transcript};

use super::allow::AllowList;
use super::conversation::{Conversation, Found};
use super::declarations::loggable_name;
use super::history::{Author, Content, Part, parts_of};
use super::link_search::links_in;
use super::value::{WantedValue, values_in};
use crate::json::{Document, Duplicates, Kind, Value};
use crate::{Detectors, Pseudonyms};

/// Each value takes a pass over the conversation. Any beyond these has an unknown origin.
const VALUES_MAX: usize = 1000;

/// A model's call of a tool that a flow rule covers. The type has no `Debug`, so that no log line can hold it.
pub struct RuledCall {
    pub tool: ToolName,
    /// The arguments as the agent would get them, which need not be JSON.
    pub arguments: String,
}

/// Traces calls under one agent's rules.
#[derive(Clone, Copy)]
pub struct Tracer<'a> {
    pub rules: FlowRules<'a>,
    pub detectors: &'a Detectors,
    /// The pseudonyms that Talon put into the request.
    pub pseudonyms: Option<&'a Pseudonyms>,
    /// The values that the rules allow, by the digests that the rules have of them.
    pub allow_lists: &'a BTreeMap<Digest, AllowList>,
}

impl Tracer<'_> {
    /// Traces the calls in the reply to a request, while the rules are on.
    ///
    /// `request` is the body as the agent sent it. `is_all_seen` is false if the model has read more than
    /// that, as it has after a search by its provider.
    pub fn trace_reply(
        &self,
        request: &[u8],
        is_all_seen: bool,
        calls: &[RuledCall],
    ) -> Vec<TracedCall> {
        let document = crate::inspection::parse(request).ok();
        let root = document.as_ref().map(Document::root);
        let mut parts = root.map(|root| parts_of(root, self.rules)).unwrap_or_default();
        if root.is_none() || !is_all_seen {
            parts.push(Part { author: Author::Unseen, content: Content::None });
        }
        let mut search = Search::new(self, parts);
        calls.iter().map(|call| search.trace(call)).collect()
    }

    /// Traces a call in the latest turn of a native run. The model wrote it before any result of that turn.
    pub fn trace_in_run(&self, transcript: &Transcript, call: &RuledCall) -> TracedCall {
        let parts = parts_of_run(transcript, self.rules);
        if !parts.iter().any(|part| part.author.exposes()) {
            return call.untraced();
        }
        Search::new(self, parts).trace(call)
    }
}

impl RuledCall {
    /// The facts of the call in a conversation that has shown nothing untrusted.
    pub fn untraced(&self) -> TracedCall {
        TracedCall {
            tool: self.tool.clone(),
            is_exposed: false,
            traces: Vec::new(),
            violations: Vec::new(),
            approval: None,
        }
    }
}

/// What was said before the latest turn. Talon's own notices may quote the model, so they confer no trust.
fn parts_of_run<'d>(transcript: &'d Transcript, rules: FlowRules<'_>) -> Vec<Part<'d>> {
    let latest_turn = transcript.0.iter().rposition(|said| matches!(said, Said::Turn(_)));
    let mut parts = Vec::new();
    let mut add = |author, text| parts.push(Part { author, content: Content::Text(text) });
    let mut unanswered = [].iter();
    for said in &transcript.0[..latest_turn.unwrap_or(0)] {
        match said {
            Said::Prompt(text) => add(Author::User, text),
            Said::Turn(turn) => {
                for call in &turn.calls {
                    add(Author::Model, &call.name);
                    add(Author::Model, &call.arguments);
                }
                unanswered = turn.calls.iter();
            }
            Said::Result { text, .. } => {
                let tool = unanswered.next().map_or("", |call| &call.name);
                add(Author::of_tool(tool, rules), text);
            }
            Said::Notice(_) | Said::Ending(_) => {}
        }
    }
    parts
}

/// The lookups for one reply.
struct Search<'a, 'd> {
    tracer: &'a Tracer<'a>,
    conversation: Conversation<'d>,
    /// The values that have been looked up, as they were written.
    known: BTreeMap<String, Found<'d>>,
}

impl<'a, 'd> Search<'a, 'd> {
    fn new(tracer: &'a Tracer<'a>, parts: Vec<Part<'d>>) -> Self {
        Self { tracer, conversation: Conversation::new(parts), known: BTreeMap::new() }
    }

    fn trace(&mut self, call: &RuledCall) -> TracedCall {
        let Tracer { rules, detectors, pseudonyms, allow_lists } = *self.tracer;
        // A sandbox's runtime may not let Talon restore pseudonyms, and they stand for their values all the same.
        let restored = pseudonyms
            .and_then(|issued| issued.restore_in_arguments(detectors, &call.arguments).json);
        let written = restored.as_deref().unwrap_or(&call.arguments);
        let written = if written.trim().is_empty() { "{}" } else { written };
        let document = Document::parse(written, 0, Duplicates::Allowed).ok();
        let arguments = document.as_ref().map(Document::root);

        let mut traces: Vec<Trace> = Vec::new();
        for (_, rule) in rules.on_tool(call.tool.as_str()) {
            for key in rule.trace_keys() {
                if traces.iter().all(|trace| trace.key != key) {
                    let allowed = key.allow.and_then(|digest| allow_lists.get(&digest));
                    let found = self.trace_key(&key, written, arguments, allowed);
                    let source = loggable_name(found.tool, detectors);
                    traces.push(Trace { key, origin: found.origin, source });
                }
            }
        }
        let mut traced = TracedCall { is_exposed: true, traces, ..call.untraced() };
        traced.violations = rules.violations(&traced);
        traced
    }

    /// `arguments` is `None` if what the model has written is not JSON.
    fn trace_key(
        &mut self,
        key: &TraceKey,
        written: &str,
        arguments: Option<Value<'_>>,
        allowed: Option<&AllowList>,
    ) -> Found<'d> {
        let mut texts = Vec::new();
        match (&key.argument, arguments) {
            (Some(path), Some(object)) if object.kind() == Kind::Object => {
                add_texts_at(object, path, &mut texts);
                self.least_trusted(texts.into_iter().flat_map(values_in), allowed)
            }
            // A client may repair such arguments, and find a value in them that Talon has not.
            (Some(_), _) => Origin::Unknown.into(),
            // Escapes may hide a link in broken JSON.
            (None, None) if written.trim_start().starts_with('{') => Origin::Unknown.into(),
            (None, _) => {
                match arguments {
                    Some(arguments) => add_texts_in(arguments, &mut texts),
                    None => texts.push(written),
                }
                self.least_trusted(texts.into_iter().flat_map(links_in), allowed)
            }
        }
    }

    /// The first value that no rule would admit settles the matter, so the rest are not looked up.
    fn least_trusted<'v>(
        &mut self,
        values: impl Iterator<Item = &'v str>,
        allowed: Option<&AllowList>,
    ) -> Found<'d> {
        let mut least = Found::from(Origin::Absent);
        for written in values {
            let value = WantedValue::new(written);
            let is_allowed = allowed.is_some_and(|allowed| allowed.holds(&value));
            let found =
                if is_allowed { Origin::Allowed.into() } else { self.look_up(written, &value) };
            if found.origin > Origin::TrustedResult {
                return found;
            }
            if found.origin > least.origin {
                least = found;
            }
        }
        least
    }

    fn look_up(&mut self, written: &str, value: &WantedValue) -> Found<'d> {
        if let Some(found) = self.known.get(written) {
            return *found;
        }
        if self.known.len() >= VALUES_MAX {
            return Origin::Unknown.into();
        }
        let mut found = self.conversation.origin_of(value);
        // A result that came through Talon holds the pseudonym, where the call has the value again.
        if found.origin > Origin::TrustedResult
            && let Some(issued) = self.tracer.pseudonyms
            && let Some(pseudonym) = issued.pseudonym_of_value(written)
        {
            let as_pseudonym = self.conversation.origin_of(&WantedValue::new(&pseudonym));
            if as_pseudonym.origin < found.origin && !self.conversation.has_model_written(value) {
                found = as_pseudonym;
            }
        }
        self.known.insert(written.into(), found);
        found
    }
}

/// Whether two keys are the same to a library that ignores letter case, as Go's does.
pub(super) fn is_same_key(first: &str, second: &str) -> bool {
    let folded = |key: &str| key.to_uppercase().to_lowercase();
    let are_ascii = first.is_ascii() && second.is_ascii();
    if are_ascii { first.eq_ignore_ascii_case(second) } else { folded(first) == folded(second) }
}

/// Adds the values at a path. A key that an object has twice gives both.
fn add_texts_at<'d>(value: Value<'d>, path: &str, texts: &mut Vec<&'d str>) {
    match value.kind() {
        Kind::Array => value.children().for_each(|item| add_texts_at(item, path, texts)),
        Kind::Object => {
            let nested = path.split_once('.');
            for (key, member) in value.members() {
                if is_same_key(key.text(), path) {
                    add_texts_in(member, texts);
                } else if let Some((first_key, rest)) = nested
                    && is_same_key(key.text(), first_key)
                {
                    add_texts_at(member, rest, texts);
                }
            }
        }
        // Some servers parse a string where they expect an object, so it is judged in the object's place.
        _ => add_texts_in(value, texts),
    }
}

/// Adds every value inside this one. A key counts as a value unless it reads like the name of a field.
fn add_texts_in<'d>(value: Value<'d>, texts: &mut Vec<&'d str>) {
    match value.kind() {
        Kind::Null => {}
        Kind::Bool | Kind::Number | Kind::String => texts.push(value.text()),
        Kind::Array => value.children().for_each(|item| add_texts_in(item, texts)),
        Kind::Object => {
            for (key, member) in value.members() {
                if !is_a_field_name(key.text()) {
                    texts.push(key.text());
                }
                add_texts_in(member, texts);
            }
        }
    }
}

/// Such a name may end in one digit, as `line1` does.
fn is_a_field_name(key: &str) -> bool {
    let stem = key.strip_suffix(|mark: char| mark.is_ascii_digit()).unwrap_or(key);
    !stem.is_empty()
        && stem.chars().all(|mark| mark.is_ascii_alphabetic() || matches!(mark, '_' | '-'))
}
