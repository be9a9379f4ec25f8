//! Tests where the arguments of a tool call are found to come from.

mod histories;
mod replies;
mod values;

use std::collections::BTreeMap;

use serde_json::{Value, json};
use talon_domain::flow::{Consequence, FlowRule, Origin, RequiredOrigin, Trace};
use talon_domain::ids::Digest;
use talon_domain::policy::{Generation, Glob, PiiAction};
use talon_inspect::Detectors;
use talon_inspect::flow::{AllowList, RuledCall, Tracer};

const ALLOW: Digest = Digest([1; 16]);

fn globs(patterns: &[&str]) -> Vec<Glob> {
    patterns
        .iter()
        .map(|pattern| serde_json::from_value(json!(pattern)).expect("a pattern"))
        .collect()
}

/// A policy in which `read_*` is untrusted, and one rule covers `pay`, `shell` and the tools of `mcp__bank`.
fn policy(consequence: Consequence) -> Generation {
    let rule = FlowRule {
        tools: globs(&["pay", "shell", "mcp__bank__*"]),
        arguments: vec!["to".into(), "payee.iban".into()],
        links: true,
        origin: RequiredOrigin::Trusted,
        allow: Some(ALLOW),
        consequence,
    };
    let generation = crate::streams::generation(PiiAction::Allow);
    let mut policy = generation.policy().clone();
    policy.organization.rules.flow.untrusted_tools = globs(&["read_*"]);
    policy.organization.rules.flow.rules.insert("payees".parse().expect("an id"), rule);
    generation.drafted(policy)
}

/// The traces of a call of `pay`: those of `to`, of `payee.iban` and of its links.
fn traces(request: &Value, arguments: &str, allowed: &[&str]) -> Vec<Trace> {
    let generation = policy(Consequence::Deny);
    let allowed: Vec<String> = allowed.iter().map(ToString::to_string).collect();
    let tracer = Tracer {
        rules: generation.flow_rules(&"a".parse().expect("a name")).expect("it has rules"),
        detectors: &Detectors::default(),
        pseudonyms: None,
        allow_lists: &BTreeMap::from([(ALLOW, AllowList::new(&allowed))]),
    };
    let call = RuledCall { tool: "pay".parse().expect("a name"), arguments: arguments.into() };
    tracer.trace_reply(request.to_string().as_bytes(), true, &[call]).remove(0).traces
}

fn origin_of(request: &Value, to: impl Into<Value>) -> Origin {
    traces(request, &json!({ "to": to.into() }).to_string(), &[])[0].origin
}

fn saying(text: &str) -> Value {
    json!({ "messages": [{ "role": "user", "content": text }] })
}
