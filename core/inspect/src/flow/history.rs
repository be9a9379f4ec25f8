//! Says who wrote each part of a request's conversation.
//!
//! It goes by the shape of each item and not by the route, since one route can carry several makers' formats.
//! A shape that it does not know confers no trust.

use std::collections::BTreeMap;

use talon_domain::flow::FlowRules;

use super::hosted::{HostedCall, cites_the_web};
use crate::json::{Kind, Value};

const SYSTEM_KEYS: [&str; 4] =
    ["system", "instructions", "systemInstruction", "system_instruction"];
const HISTORY_KEYS: [&str; 3] = ["messages", "input", "contents"];
/// Each of these makes the provider add text that the request does not hold. The last three are Cohere's
/// older format, which is not read.
const UNSEEN_HISTORY: &[&[&str]] = &[
    &["previous_response_id"],
    &["conversation"],
    &["web_search_options"],
    &["thread", "previous_message_id"],
    &["previous_interaction_id"],
    &["previousInteractionId"],
    &["cachedContent"],
    &["cached_content"],
    &["google", "cached_content"],
    &["google", "cachedContent"],
    &["extra_body", "google", "cached_content"],
    &["extra_body", "google", "cachedContent"],
    &["extraBody", "google", "cached_content"],
    &["extraBody", "google", "cachedContent"],
    &["chat_history"],
    &["tool_results"],
    &["documents"],
];
/// The keys under which a call has its arguments, in every format.
pub(crate) const ARGUMENT_KEYS: [&str; 7] =
    ["arguments", "input", "args", "parameters", "action", "actions", "operation"];
const RESULT_KEYS: [&str; 5] = ["content", "output", "result", "results", "response"];

/// Whose text a part is. A tool is named if its name is known.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author<'d> {
    /// The system prompt, or the user.
    User,
    TrustedTool(&'d str),
    UntrustedTool(&'d str),
    /// The model, in text that a tool may have been given.
    Model,
    /// Talon cannot see this part.
    Unseen,
}

impl<'d> Author<'d> {
    pub(super) fn of_tool(name: &'d str, rules: FlowRules<'_>) -> Self {
        let is_trusted = !name.is_empty() && !rules.is_untrusted(name);
        if is_trusted { Self::TrustedTool(name) } else { Self::UntrustedTool(name) }
    }

    /// Whether such a part turns flow rules on.
    pub(super) fn exposes(self) -> bool {
        matches!(self, Self::UntrustedTool(_) | Self::Unseen)
    }
}

#[derive(Clone, Copy)]
pub(super) enum Content<'d> {
    None,
    Text(&'d str),
    Json(Value<'d>),
}

impl<'d> From<Option<Value<'d>>> for Content<'d> {
    fn from(value: Option<Value<'d>>) -> Self {
        value.map_or(Self::None, Self::Json)
    }
}

pub(super) struct Part<'d> {
    pub(super) author: Author<'d>,
    pub(super) content: Content<'d>,
}

/// The role of the message that an item stands in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Speaker {
    User,
    Model,
    /// Some servers have a role of their own for a tool's result.
    Other,
}

/// A call that a later result may answer.
#[derive(Clone, Copy)]
struct EarlierCall<'d> {
    author_of_result: Author<'d>,
    is_answered: bool,
}

struct HistoryReader<'d, 'r> {
    rules: FlowRules<'r>,
    parts: Vec<Part<'d>>,
    calls_by_id: BTreeMap<&'d str, EarlierCall<'d>>,
    /// Older formats link a result to its call by the tool's name alone.
    authors_by_name: BTreeMap<&'d str, Author<'d>>,
}

/// The parts of a request that bear on trust, in their order. The model's prose is not among them.
pub(super) fn parts_of<'d>(request: Value<'d>, rules: FlowRules<'_>) -> Vec<Part<'d>> {
    let mut reader = HistoryReader::new(request, rules);
    for item in items_of(request) {
        reader.item(item, Speaker::User);
    }
    reader.parts
}

/// Whether any part of a request turns flow rules on. The items after the first such part are not read.
pub(super) fn shows_untrusted(request: Value<'_>, rules: FlowRules<'_>) -> bool {
    let mut reader = HistoryReader::new(request, rules);
    let mut items = items_of(request);
    while !reader.parts.drain(..).any(|part| part.author.exposes()) {
        let Some(item) = items.next() else { return false };
        reader.item(item, Speaker::User);
    }
    true
}

/// The variables of a stored prompt, then the system prompt, then the history.
fn items_of(request: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let variables = request.at(&["prompt", "variables"]).into_iter().flat_map(Value::members);
    let keys = SYSTEM_KEYS.iter().chain(&HISTORY_KEYS);
    let items = keys.flat_map(move |key| one_or_many(request.get(key)));
    variables.map(|(_, variable)| variable).chain(items)
}

fn is_set(value: Value<'_>) -> bool {
    !matches!(value.source(), "\"\"" | "[]")
}

/// The elements of an array, or any other value by itself.
pub(super) fn one_or_many(value: Option<Value<'_>>) -> impl Iterator<Item = Value<'_>> {
    let array = value.filter(|value| value.kind() == Kind::Array);
    let single = value.filter(|_| array.is_none());
    array.into_iter().flat_map(Value::children).chain(single)
}

/// The value under the first of these keys that an object has.
pub(crate) fn first_of<'d>(object: Value<'d>, keys: &[&str]) -> Option<Value<'d>> {
    keys.iter().find_map(|key| object.get(key))
}

/// The id that ties a call and its result together.
pub(crate) fn call_id(item: Value<'_>) -> &str {
    let keys = ["call_id", "tool_call_id", "tool_use_id", "toolUseId", "id"];
    first_of(item, &keys).map_or("", Value::text)
}

/// The full name of a call's tool, if the call names a namespace or a toolset beside it.
pub(crate) fn namespaced_name(call: Value<'_>, name: &str) -> Option<String> {
    let namespace = first_of(call, &["namespace", "toolset_name"])?.text();
    (!namespace.is_empty()).then(|| in_namespace(namespace, name))
}

/// Joins the two as clients do that have no namespaces, so that one pattern serves for both.
pub(super) fn in_namespace(namespace: &str, name: &str) -> String {
    format!("{}__{name}", namespace.trim_end_matches('_'))
}

impl<'d, 'r> HistoryReader<'d, 'r> {
    fn new(request: Value<'d>, rules: FlowRules<'r>) -> Self {
        let mut reader = Self {
            rules,
            parts: Vec::new(),
            calls_by_id: BTreeMap::new(),
            authors_by_name: BTreeMap::new(),
        };
        if UNSEEN_HISTORY.iter().any(|keys| request.at(keys).is_some_and(is_set)) {
            reader.add(Author::Unseen, None);
        }
        reader
    }

    fn add(&mut self, author: Author<'d>, content: Option<Value<'d>>) {
        self.parts.push(Part { author, content: content.into() });
    }

    fn items(&mut self, items: Option<Value<'d>>, speaker: Speaker) {
        for item in one_or_many(items) {
            self.item(item, speaker);
        }
    }

    /// Reads a message, an item of a history, or a block of either.
    fn item(&mut self, item: Value<'d>, speaker: Speaker) {
        if item.kind() == Kind::String {
            return self.text(Some(item), speaker);
        }
        if cites_the_web(item) {
            self.add(Author::UntrustedTool("web_search"), None);
        }
        if let Some(hosted) = HostedCall::of(item) {
            return self.hosted_call(item, hosted);
        }
        match item.string("type") {
            "" | "message" if first_of(item, &["role", "content", "parts"]).is_some() => {
                self.message(item, speaker);
            }
            "" => self.untyped_block(item, speaker),
            "text" | "input_text" | "output_text" => self.text(item.get("text"), speaker),
            "user_input" | "system_input" => self.items(item.get("content"), speaker),
            "model_output" => self.items(item.get("content"), Speaker::Model),
            "document" => self.document(item, speaker),
            "search_result" => self.add(Author::UntrustedTool(""), item.get("content")),
            "message" | "item_reference" => self.add(Author::Unseen, None),
            "compaction" => {
                // The summary stands for calls that are gone, so what it holds may have reached any tool.
                self.add(Author::Model, first_of(item, &["content", "summary"]));
                self.add(Author::Unseen, None);
            }
            // These hold the definitions of tools, and no tool's result.
            kind if kind.starts_with("tool_search") => {}
            "tool_use" | "function_call" | "custom_tool_call" => {
                self.call(call_id(item), item.string("name"), item);
            }
            kind if kind.ends_with("_call") => {
                self.call(call_id(item), kind.trim_end_matches("_call"), item);
            }
            kind if kind.ends_with("_result") || kind.ends_with("_output") => self.result(item),
            _ => {}
        }
    }

    /// A message inside a tool's or the model's never speaks for the user.
    fn message(&mut self, message: Value<'d>, outer: Speaker) {
        let role = message.string("role");
        let is_a_result = message.get("tool_call_id").is_some_and(is_set)
            || (matches!(role, "tool" | "function") && message.get("parts").is_none());
        if is_a_result && message.get("tool_calls").is_none() {
            return self.result(message);
        }
        let speaker = match role {
            "" | "user" | "system" | "developer" => outer,
            "assistant" | "model" => Speaker::Model,
            _ => Speaker::Other,
        };
        self.items(first_of(message, &["content", "parts"]), speaker);
        for call in message.list("tool_calls") {
            let function = first_of(call, &["function", "custom"]).unwrap_or(call);
            self.call(call_id(call), function.string("name"), function);
        }
        if let Some(function) = message.get("function_call") {
            self.call("", function.string("name"), function);
        }
    }

    /// Bedrock's and Gemini's blocks say what they are by their key.
    fn untyped_block(&mut self, block: Value<'d>, speaker: Speaker) {
        for (key, value) in block.members().filter(|(_, value)| value.kind() != Kind::Null) {
            match key.text() {
                "text" => self.text(Some(value), speaker),
                "guardContent" => self.text(value.at(&["text", "text"]), speaker),
                "document" => self.document(value, speaker),
                "toolUse" | "functionCall" | "function_call" => match HostedCall::of(value) {
                    Some(hosted) => self.hosted_call(value, hosted),
                    None => self.call(call_id(value), value.string("name"), value),
                },
                "toolResult" | "functionResponse" | "function_response" => self.result(value),
                "executableCode" | "executable_code" => self.add(Author::Model, Some(value)),
                "searchResult" | "toolResponse" | "tool_response" => {
                    self.add(Author::UntrustedTool(""), Some(value));
                }
                // An item that has only an id is filled in by the provider.
                "id" => self.add(Author::Unseen, None),
                _ => {}
            }
        }
    }

    fn text(&mut self, text: Option<Value<'d>>, speaker: Speaker) {
        match speaker {
            Speaker::User => self.add(Author::User, text),
            Speaker::Other => self.add(Author::UntrustedTool(""), text),
            Speaker::Model => {}
        }
    }

    /// Only a document that is given as text is read.
    fn document(&mut self, document: Value<'d>, speaker: Speaker) {
        let Some(source) = document.get("source") else { return };
        let key = if source.string("type") == "text" { "data" } else { "text" };
        self.items(first_of(source, &[key, "content"]), speaker);
    }

    fn call(&mut self, id: &'d str, name: &'d str, call: Value<'d>) {
        // A client's answer to a call of a tool that it does not have repeats the name.
        self.parts.push(Part { author: Author::Model, content: Content::Text(name) });
        self.add(Author::Model, first_of(call, &ARGUMENT_KEYS));
        let rules = self.rules;
        let by_name =
            *self.authors_by_name.entry(name).or_insert_with(|| Author::of_tool(name, rules));
        let is_in_untrusted_namespace =
            namespaced_name(call, name).is_some_and(|full_name| rules.is_untrusted(&full_name));
        let author = if is_in_untrusted_namespace { Author::UntrustedTool(name) } else { by_name };
        self.expect_result(id, author);
    }

    fn hosted_call(&mut self, item: Value<'d>, hosted: HostedCall<'d>) {
        self.add(Author::Model, item.get("name"));
        self.add(Author::Model, first_of(item, &ARGUMENT_KEYS).or(item.get("code")));
        let author = hosted.author_of_result(self.rules);
        self.expect_result(call_id(item), author);
        // The provider may have shown the model a result that the history leaves out.
        self.add(author, first_of(item, &RESULT_KEYS));
    }

    /// Some servers give every call the same id. While two such calls are open, either may be the one that a
    /// result answers, so the less trusted one counts.
    fn expect_result(&mut self, id: &'d str, author_of_result: Author<'d>) {
        let call = EarlierCall { author_of_result, is_answered: false };
        let earlier = self.calls_by_id.entry(id).or_insert(call);
        if earlier.is_answered || !earlier.author_of_result.exposes() {
            *earlier = call;
        }
    }

    fn result(&mut self, result: Value<'d>) {
        let id = call_id(result);
        let name = first_of(result, &["name", "tool_name"]).map_or("", Value::text);
        let by_name = self.authors_by_name.get(name).copied();
        let mut by_id = None;
        if let Some(call) = self.calls_by_id.get_mut(id) {
            call.is_answered = true;
            by_id = Some(call.author_of_result);
        }
        let author = match (id, name) {
            ("", "") => None,
            ("", _) => by_name,
            // Some of Gemini's clients give a result an id that its call lacks.
            _ if result.get("response").is_some() => by_id.or(by_name),
            _ => by_id,
        };
        let is_named_untrusted = by_name.is_some_and(Author::exposes);
        let author = author.filter(|_| !is_named_untrusted).unwrap_or(Author::UntrustedTool(name));
        self.add(author, first_of(result, &RESULT_KEYS));
    }
}
