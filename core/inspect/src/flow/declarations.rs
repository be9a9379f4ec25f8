//! Compares the tools that a request declares with the rules on them.

use talon_domain::flow::{FlowRule, FlowRules, MisspeltRule};
use talon_domain::ids::ToolName;

use super::history::{first_of, in_namespace, one_or_many};
use super::trace::is_same_key;
use crate::Detectors;
use crate::json::Value;

/// The keys that lead from a request to the declarations of its tools, in every format.
const KEYS_TO_TOOLS: [&str; 7] = [
    "tools",
    "functions",
    "function",
    "functionDeclarations",
    "function_declarations",
    "toolConfig",
    "toolSpec",
];
const SCHEMA_KEYS: [&str; 5] =
    ["parameters", "input_schema", "inputSchema", "parametersJsonSchema", "parameters_json_schema"];
/// A schema with one of these may have properties that it does not list itself.
const INDIRECT_KEYS: [&str; 5] = ["$ref", "allOf", "anyOf", "oneOf", "patternProperties"];

/// A tool's name as the log may hold it.
pub(super) fn loggable_name(name: &str, detectors: &Detectors) -> Option<ToolName> {
    name.parse().ok().filter(|_| !detectors.finds_in(name))
}

/// The first rule that has arguments, none of which a tool of that rule has.
pub(super) fn misspelt_rule(
    holder: Value<'_>,
    rules: FlowRules<'_>,
    detectors: &Detectors,
) -> Option<MisspeltRule> {
    if let Some(schema) = first_of(holder, &SCHEMA_KEYS) {
        let name = holder.string("name");
        let schema = schema.get("json").unwrap_or(schema);
        if let Some((rule, _)) = rules.on_tool(name).find(|(_, rule)| misses(rule, schema)) {
            return Some(MisspeltRule { rule, tool: loggable_name(name, detectors)? });
        }
    }
    let mut inner = KEYS_TO_TOOLS.iter().flat_map(|key| one_or_many(holder.get(key)));
    inner.find_map(|declaration| misspelt_rule(declaration, rules, detectors))
}

fn misses(rule: &FlowRule, schema: Value<'_>) -> bool {
    !rule.arguments.is_empty() && !rule.arguments.iter().any(|path| may_have(schema, path))
}

fn may_have(schema: Value<'_>, path: &str) -> bool {
    if first_of(schema, &INDIRECT_KEYS).is_some() {
        return true;
    }
    if let Some(items) = schema.get("items") {
        return may_have(items, path);
    }
    let (first_key, rest) = path.split_once('.').unwrap_or((path, ""));
    let mut properties = schema.get("properties").into_iter().flat_map(Value::members);
    properties.any(|(key, inner)| {
        is_same_key(key.text(), path)
            || (is_same_key(key.text(), first_key) && may_have(inner, rest))
    })
}

/// A tool with an enforced rule, which the request lets the provider call on an MCP server.
pub(super) fn hosted_ruled_tool(
    request: Value<'_>,
    rules: FlowRules<'_>,
    detectors: &Detectors,
) -> Option<ToolName> {
    let of_servers =
        request.list("mcp_servers").filter_map(|server| server.get("tool_configuration"));
    let lists =
        request.list("tools").chain(of_servers).filter_map(|tool| tool.get("allowed_tools"));
    let allowed = lists
        .flat_map(|list| one_or_many(Some(list)))
        .flat_map(|entry| one_or_many(first_of(entry, &["tool_names", "tools"]).or(Some(entry))));
    let mut names = allowed.chain(request.list("tools").flat_map(enabled_in_toolset));
    let enforced = names.find(|name| rules.enforced_on(name.text()).is_some())?;
    loggable_name(enforced.text(), detectors)
}

/// The names of the tools that one of Anthropic's `mcp_toolset` entries turns on by name.
fn enabled_in_toolset(toolset: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    let configs = toolset.get("configs").filter(|_| toolset.string("type") == "mcp_toolset");
    let is_off = |config: Value<'_>| config.get("enabled").is_some_and(|on| on.text() == "false");
    let enabled =
        configs.into_iter().flat_map(Value::members).filter(move |(_, config)| !is_off(*config));
    enabled.map(|(name, _)| name)
}

/// The full name of a tool that the request declares in a namespace, and that has an enforced rule.
pub(super) fn namespaced_ruled_tool(
    request: Value<'_>,
    rules: FlowRules<'_>,
    detectors: &Detectors,
) -> Option<ToolName> {
    let namespaces = request.list("tools").filter(|tool| tool.string("type") == "namespace");
    let mut names = namespaces.flat_map(|namespace| {
        let members = namespace.list("tools");
        members.map(move |tool| in_namespace(namespace.string("name"), tool.string("name")))
    });
    let enforced = names.find(|name| rules.enforced_on(name).is_some())?;
    loggable_name(&enforced, detectors)
}
