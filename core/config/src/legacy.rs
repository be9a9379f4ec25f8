//! Keys of the Go Talon, and of MCP clients, that this one lacks. Each is named at load: with a warning if it is inert,
//! and with an error if ignoring it would leave a control unenforced.

use crate::Problem;
use crate::problem::Report;
use crate::yaml::{Document, LocatedValue, Value};

/// What a load does with a key that this Talon lacks.
#[derive(Clone, Copy)]
pub(crate) enum Treatment {
    /// It is ignored, with a warning.
    Inert,
    /// It is a control, unless its value turns it off.
    Control,
    /// It is a control if it holds one of the `ENFORCING` words, or a list of types.
    ControlIfEnforcing,
    /// It is a control unless it, or its `type`, has this value.
    InertAs(&'static str),
    /// It is an error, and this says what to write instead.
    Replaced(&'static str),
}
use Treatment::{Control, ControlIfEnforcing, Inert, InertAs, Replaced};

const ENFORCING: [&str; 5] = ["block", "block_and_flag", "redact", "strict", "strip"];

/// The parent's dotted key, in which `*` is any name; its keys, separated by spaces; and their fate.
pub(crate) type Keys = &'static [(&'static str, &'static str, Treatment)];

const ATTACHMENT_POLICY: &str = "gateway.organization_policy.defaults.attachment_policy";
const ATTACHMENT_ACTION: &str = "gateway.organization_policy.defaults.attachment_policy.action";

pub(crate) const CONFIG: Keys = &[
    ("", "cache max_attachment_mb orphan_retention_days", Inert),
    ("", "ollama_base_url ollama_max_num_predict", Inert),
    ("", "scanner", InertAs("regex")),
    ("scanner", "health_check", Inert),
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
    (ATTACHMENT_POLICY, "action", Control),
    (ATTACHMENT_POLICY, "injection_action", ControlIfEnforcing),
    (ATTACHMENT_POLICY, "allowed_types blocked_types", Control),
    (
        "gateway.openshell.response_governance",
        "ledger_retention max_capture_bytes max_pending",
        Inert,
    ),
];

pub(crate) const AGENT: Keys = &[
    ("audit", "observation_only", Control),
    ("", "audit context copaw memory secrets triggers", Inert),
    ("compliance", "plan_review", Inert),
    ("", "tool_governance tool_policies", Control),
    ("", "attachment_handling", ControlIfEnforcing),
    (
        "actions.definitions.*.review",
        "masked",
        Replaced("a reviewer sees exact values; use fields or non_material"),
    ),
    ("", "mcp", Replaced("it belongs in talon.config.yaml")),
    ("actions.sources.*", "args", Replaced("put the arguments in `command`, after the program")),
    ("actions.sources.*", "headers", Replaced("use `auth`, with a secret from the vault")),
    ("capabilities", "allowed_data_sources", Inert),
    ("capabilities", "destructive_patterns forbidden_patterns", Control),
    ("policies", "model_routing resource_limits semantic_enrichment", Inert),
    ("policies", "time_restrictions", Control),
    ("policies.cost_limits", "budget_alert_webhook degradation", Inert),
    ("policies.session_limits", "max_candidates max_judge_calls", Inert),
    ("policies.rate_limits", "concurrent_executions", Inert),
];

fn is_one_of(written: Option<&LocatedValue>, words: &[&str]) -> bool {
    written
        .and_then(LocatedValue::scalar)
        .is_some_and(|text| words.contains(&text.to_lowercase().as_str()))
}

/// Whether this Talon has a listed key after all, with this value.
fn is_supported(key: &str, written: &LocatedValue) -> bool {
    match key {
        _ if is_off(written) => false,
        "scanner" if written.child("type").is_none() => written.child("endpoint").is_some(),
        "scanner" => is_one_of(written.child("type"), &["presidio"]),
        ATTACHMENT_POLICY => is_a_known_attachment_policy(written),
        ATTACHMENT_ACTION => !is_one_of(Some(written), &["strip"]),
        _ => false,
    }
}

/// The first release ignored this block whatever it held, so one with other keys must still load.
fn is_a_known_attachment_policy(written: &LocatedValue) -> bool {
    const KEYS: [&str; 5] =
        ["action", "injection_action", "max_file_size_mb", "allowed_types", "blocked_types"];
    let Value::Map(entries) = &written.value else { return false };
    let action = written.child("action");
    let is_harmless = action.is_none() || is_one_of(action, &["allow", "warn"]);
    // A block that enforces something never loaded, so its mistakes can be named one by one.
    enforces(written)
        || (is_harmless && entries.iter().all(|(key, _)| KEYS.contains(&key.as_str())))
}

fn is_off(written: &LocatedValue) -> bool {
    let off = |written| is_one_of(written, &["false", "no", "off"]);
    match &written.value {
        Value::Null => true,
        Value::Scalar(_) | Value::Literal(_) => off(Some(written)),
        Value::List(items) => items.is_empty(),
        Value::Map(entries) => entries.is_empty() || off(written.child("enabled")),
    }
}

fn enforces(written: &LocatedValue) -> bool {
    let Value::Map(entries) = &written.value else { return is_one_of(Some(written), &ENFORCING) };
    entries
        .iter()
        .any(|(key, written)| (key.ends_with("_types") && !is_off(written)) || enforces(written))
}

/// Takes the keys out of the document, so that what is left can be read strictly.
pub(crate) fn remove(document: &mut Document, keys: Keys, report: &mut Report) {
    for (parent, names, treatment) in keys {
        let steps: Vec<_> = parent.split('.').filter(|step| !step.is_empty()).collect();
        let mut removed = Vec::new();
        take(&mut document.root, &steps, names, "", &mut removed);
        for (key, written) in removed {
            let problem =
                |message| Problem { line: written.line, ..document.problem(&key, message) };
            if treatment.is_inert_for(&written) {
                report.warnings.push(problem("ignored: this Talon has no such setting"));
            } else if let Replaced(instead) = treatment {
                report.errors.push(problem(instead));
            } else {
                report.errors.push(problem("this Talon cannot enforce this; remove the key"));
            }
        }
    }
}

impl Treatment {
    /// Whether ignoring a key with this value leaves no control unenforced.
    fn is_inert_for(self, written: &LocatedValue) -> bool {
        match self {
            Inert => true,
            Control | Replaced(_) => is_off(written),
            ControlIfEnforcing => !enforces(written),
            InertAs(word) => {
                is_off(written) || is_one_of(written.child("type").or(Some(written)), &[word])
            }
        }
    }
}

/// Moves the named keys from the blocks that `steps` lead to into `taken`, with their whole keys.
/// `prefix` is the key of `parent`, and a dot.
fn take(
    parent: &mut LocatedValue,
    steps: &[&str],
    names: &str,
    prefix: &str,
    taken: &mut Vec<(String, LocatedValue)>,
) {
    let Value::Map(entries) = &mut parent.value else { return };
    let Some((step, rest)) = steps.split_first() else {
        let named = entries.extract_if(.., |(key, written)| {
            names.split(' ').any(|name| name == key)
                && !is_supported(&format!("{prefix}{key}"), written)
        });
        taken.extend(named.map(|(key, written)| (format!("{prefix}{key}"), written)));
        return;
    };
    for (key, child) in entries.iter_mut().filter(|(key, _)| *step == "*" || key == step) {
        take(child, rest, names, &format!("{prefix}{key}."), taken);
    }
}
