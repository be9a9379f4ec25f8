//! Keys of the Go Talon that this one lacks. Each is named at load: with a warning if it is inert,
//! and with an error if ignoring it would leave a control unenforced.

use crate::problem::Report;
use crate::yaml::{Document, Node, Value};

#[derive(Clone, Copy)]
pub(crate) enum Treatment {
    Inert,
    /// A control, unless its value turns it off.
    Control,
    /// A control if it holds one of the `ENFORCING` words, or a list of types.
    ControlIfEnforcing,
    /// A control unless it, or its `type`, has this value.
    InertAs(&'static str),
    /// An error, with what to write instead.
    Replaced(&'static str),
}
use Treatment::{Control, ControlIfEnforcing, Inert, InertAs, Replaced};

const ENFORCING: [&str; 5] = ["block", "block_and_flag", "redact", "strict", "strip"];

/// The parent's dotted key, in which `*` is any name; its keys, separated by spaces; and their fate.
pub(crate) type Keys = &'static [(&'static str, &'static str, Treatment)];

pub(crate) const CONFIG: Keys = &[
    ("", "cache compliance max_attachment_mb orphan_retention_days", Inert),
    ("", "ollama_base_url ollama_max_num_predict", Inert),
    ("", "scanner", InertAs("regex")),
    ("llm", "providers routing", Inert),
    ("gateway", "mode", InertAs("enforce")),
    ("gateway", "dashboard_listen", Inert),
    ("gateway", "network_interception response_scanning", Control),
    ("gateway", "callers", Replaced("give each caller an agent.talon.yaml")),
    ("gateway", "default_policy", Replaced("use gateway.organization_policy")),
    ("gateway.providers.*", "upstream_auth_mode", InertAs("secret")),
    ("gateway.organization_policy", "log_prompts log_responses", Inert),
    ("gateway.organization_policy", "log_response_preview_chars", Inert),
    ("gateway.organization_policy.defaults", "attachment_policy", ControlIfEnforcing),
    (
        "gateway.openshell.response_governance",
        "ledger_retention max_capture_bytes max_pending",
        Inert,
    ),
];

pub(crate) const AGENT: Keys = &[
    ("audit", "observation_only", Control),
    ("", "audit compliance context copaw memory secrets triggers", Inert),
    ("", "tool_governance tool_policies", Control),
    ("", "attachment_handling", ControlIfEnforcing),
    (
        "actions.definitions.*.review",
        "masked",
        Replaced("a reviewer sees exact values; use fields or non_material"),
    ),
    ("capabilities", "allowed_data_sources", Inert),
    ("capabilities", "destructive_patterns forbidden_patterns", Control),
    ("policies", "model_routing resource_limits semantic_enrichment", Inert),
    ("policies", "time_restrictions", Control),
    ("policies.cost_limits", "budget_alert_webhook degradation", Inert),
    ("policies.session_limits", "max_candidates max_judge_calls", Inert),
    ("policies.rate_limits", "concurrent_executions", Inert),
];

fn is(node: Option<&Node>, words: &[&str]) -> bool {
    node.and_then(Node::scalar).is_some_and(|it| words.contains(&it.to_lowercase().as_str()))
}

fn is_off(node: &Node) -> bool {
    let off = |node| is(node, &["false", "no", "off"]);
    match &node.value {
        Value::Null => true,
        Value::Scalar(_) | Value::Literal(_) => off(Some(node)),
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty() || off(node.child("enabled")),
    }
}

fn enforces(node: &Node) -> bool {
    let Value::Map(entries) = &node.value else { return is(Some(node), &ENFORCING) };
    entries.iter().any(|(key, node)| (key.ends_with("_types") && !is_off(node)) || enforces(node))
}

/// Takes the keys out of the document, so that what is left can be read strictly.
pub(crate) fn remove(document: &mut Document, keys: Keys, report: &mut Report) {
    for (parent, names, treatment) in keys {
        let steps: Vec<_> = parent.split('.').filter(|step| !step.is_empty()).collect();
        let mut removed = Vec::new();
        take(&mut document.root, &steps, names, "", &mut removed);
        for (key, node) in removed {
            let inert = match treatment {
                Inert => true,
                Control | Replaced(_) => is_off(&node),
                ControlIfEnforcing => !enforces(&node),
                InertAs(word) => is_off(&node) || is(node.child("type").or(Some(&node)), &[word]),
            };
            let (list, message) = match (inert, treatment) {
                (true, _) => (&mut report.warnings, "ignored: this Talon has no such setting"),
                (false, Replaced(instead)) => (&mut report.errors, *instead),
                (false, _) => {
                    (&mut report.errors, "this Talon cannot enforce this; remove the key")
                }
            };
            list.push(crate::Problem { line: node.line, ..document.problem(&key, message) });
        }
    }
}

fn take(node: &mut Node, steps: &[&str], names: &str, at: &str, taken: &mut Vec<(String, Node)>) {
    let Value::Map(entries) = &mut node.value else { return };
    let Some((step, rest)) = steps.split_first() else {
        let named = entries.extract_if(.., |(key, _)| names.split(' ').any(|name| name == key));
        return taken.extend(named.map(|(key, node)| (format!("{at}{key}"), node)));
    };
    for (key, child) in entries.iter_mut().filter(|(key, _)| *step == "*" || key == step) {
        take(child, rest, names, &format!("{at}{key}."), taken);
    }
}
