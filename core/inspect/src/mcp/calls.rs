//! Finds the tool calls in a request, and refuses one that a server could read in another way.
//!
//! Go's JSON library matches keys in any letter case, so `Name` beside `name` could call another tool than
//! the one that was judged.

use std::collections::BTreeSet;

use talon_domain::mcp::{McpFault, McpRequest};

use super::messages_in;
use crate::Inspection;
use crate::json::{Kind, Value};

const MESSAGE_KEYS: [&str; 6] = ["jsonrpc", "id", "method", "params", "result", "error"];
const CALL_METHOD: &str = "tools/call";
const PLAIN_CALL_KEYS: [&str; 3] = ["name", "arguments", "_meta"];

/// The tool calls of one request.
pub struct ToolCalls<'i> {
    pub calls: Vec<ToolCall<'i>>,
    /// The request is one call and no batch, and has no parameters but a name, arguments and `_meta`.
    pub is_one_plain_call: bool,
}

/// One `tools/call`. Its name and its arguments are the caller's text.
pub struct ToolCall<'i> {
    pub name: &'i str,
    /// The arguments as JSON. A call with none has `{}`.
    pub arguments: &'i str,
    /// Two of its arguments have names that differ only in their letter case.
    pub has_twin_arguments: bool,
}

impl<'i> ToolCalls<'i> {
    /// Reads the calls in a body that [`inspect`](super::inspect) has read.
    pub fn in_body(inspection: &'i Inspection<'_>) -> Result<Self, McpFault> {
        let root = inspection.document().ok_or(McpFault::NotJsonRpc)?.root();
        let mut calls = Vec::new();
        for message in messages_in(root) {
            calls.extend(call_in(message)?);
            if calls.len() > McpRequest::CALLS_MAX {
                return Err(McpFault::TooManyCalls);
            }
        }
        let is_plain = |params| keys_of(params).all(|key| PLAIN_CALL_KEYS.contains(&key));
        let is_one_plain_call = calls.len() == 1 && root.get("params").is_some_and(is_plain);
        Ok(Self { calls, is_one_plain_call })
    }
}

fn keys_of(object: Value<'_>) -> impl Iterator<Item = &str> {
    object.members().map(|(key, _)| key.text())
}

fn call_in(message: Value<'_>) -> Result<Option<ToolCall<'_>>, McpFault> {
    let method = message.get("method");
    let is_json_rpc = message.kind() == Kind::Object
        && message.string("jsonrpc") == "2.0"
        && keys_of(message).all(|key| MESSAGE_KEYS.contains(&key))
        && method.is_none_or(|method| method.kind() == Kind::String);
    if !is_json_rpc {
        return Err(McpFault::NotJsonRpc);
    }
    let method = message.string("method");
    if method != CALL_METHOD {
        let is_plain = method.bytes().all(|byte| byte.is_ascii_graphic());
        let could_be_a_call = !is_plain || method.eq_ignore_ascii_case(CALL_METHOD);
        return if could_be_a_call { Err(McpFault::Ambiguous) } else { Ok(None) };
    }

    let params = message.get("params").filter(|params| params.kind() == Kind::Object);
    let params = params.ok_or(McpFault::NotJsonRpc)?;
    let is_misspelt =
        |key: &str| !PLAIN_CALL_KEYS.contains(&key) && PLAIN_CALL_KEYS.contains(&&*folded(key));
    if keys_of(params).any(is_misspelt) {
        return Err(McpFault::Ambiguous);
    }
    let name = params.get("name").filter(|name| name.kind() == Kind::String);
    let arguments = params.get("arguments").filter(|arguments| arguments.kind() != Kind::Null);
    Ok(Some(ToolCall {
        name: name.ok_or(McpFault::ToolName)?.text(),
        arguments: arguments.map_or("{}", Value::source),
        has_twin_arguments: arguments.is_some_and(has_twin_keys),
    }))
}

/// A key as a library that ignores letter case sees it. Going through capitals also folds `ſ` to `s`.
fn folded(key: &str) -> String {
    key.to_uppercase().to_lowercase()
}

fn has_twin_keys(object: Value<'_>) -> bool {
    let mut seen = BTreeSet::new();
    object.kind() == Kind::Object && !keys_of(object).all(|key| seen.insert(folded(key)))
}
