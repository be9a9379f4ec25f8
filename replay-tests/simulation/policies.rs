//! The generations that a simulation moves between, from real files.

use std::sync::{Arc, LazyLock};

use talon_config::Sources;
use talon_domain::ids::Digest;
use talon_domain::policy::Generation;

use crate::rig::empty_site;

/// Loads a generation with the agents `a` and `b`. `approvals` are the keys of `a`'s approvals.
fn edition(baseline: &str, approvals: &str) -> Arc<Generation> {
    let site = empty_site();
    let config = format!(
        "{{agents_dir: agents, data_dir: data, content_retention_days: 2, gateway: {{providers: {{openai: {{enabled: true}}}}, organization_policy: {baseline}}}}}"
    );
    site.write("talon.config.yaml", config).unwrap();
    site.write(
        "pricing/models.yaml",
        "providers: {openai: {models: {m: {input_per_1m: 0, output_per_1m: 1000}}}}",
    )
    .unwrap();
    let schema = "input_schema: {type: object, additionalProperties: false, properties: {}}";
    let actions = format!("actions: {{definitions: {{
  refund: {{{schema}, destination: {{url: 'https://pay.example', success: {{status_codes: [201]}}}}}},
  ship: {{{schema}, repeats: join, destination: {{type: external}}}}}}}}");
    site.agent("a", &format!("{actions}\npolicies: {{approvals: {{{approvals}}}}}")).unwrap();
    site.agent("b", &format!("{actions}\npolicies: {{rate_limits: {{requests_per_minute: 6}}, runs: {{max_duration: 2h}}}}")).unwrap();
    let config =
        Sources::discover(Some(&site.path("talon.config.yaml")), None, []).load().config.unwrap();
    Arc::new(Generation::new(config.policy, Digest([1; 16]), Digest([2; 16])))
}

/// They differ in their budgets, their rules of approval and what they forbid.
pub(super) static EDITIONS: LazyLock<[Arc<Generation>; 4]> = LazyLock::new(|| {
    let rule = |approvers| {
        format!(
            "rules: {{all: {{actions: ['*'], approver_groups: [finance], required_approvals: {approvers}}}}}"
        )
    };
    [
        edition("{defaults: {daily_cost: 3, monthly_cost: 7}}", &rule(1)),
        edition("{defaults: {daily_cost: 1, session_cost: 0.8}}", &rule(2)),
        edition("{defaults: {daily_cost: 5}, constraints: {forbidden_tools: [ship]}}", ""),
        edition(
            "{defaults: {daily_cost: 2}}",
            &format!("plan_review: {{approver_groups: [finance]}}, {}", rule(1)),
        ),
    ]
});
