//! The generations that a simulation moves between, from real files.

use std::sync::{Arc, LazyLock};

use talon_config::Sources;
use talon_domain::ids::Digest;
use talon_domain::policy::Generation;

use super::shared_limits::SHARED;
use crate::rig::empty_site;

/// The agent that has flow rules and `after_reading` rules.
pub(super) const READER: &str = "c";

/// The part of [`READER`]'s flow policy that differs between editions, which is its rule on `pay`.
#[derive(Clone, Copy)]
pub(super) struct PayeeRule {
    /// The payee may come from a trusted tool's result, and not only from the user.
    pub(super) trusts_results: bool,
    pub(super) approvers: usize,
}

/// There is one for each of [`EDITIONS`]. With `None`, the agent has no flow policy.
const PAYEE_RULES: [Option<PayeeRule>; 4] = [
    Some(PayeeRule { trusts_results: false, approvers: 1 }),
    Some(PayeeRule { trusts_results: true, approvers: 2 }),
    None,
    Some(PayeeRule { trusts_results: false, approvers: 1 }),
];

pub(super) fn payee_rule(generation: Digest) -> Option<PayeeRule> {
    PAYEE_RULES[EDITIONS.iter().position(|edition| edition.id() == generation).unwrap()]
}

fn flow_policy(PayeeRule { trusts_results, approvers }: PayeeRule) -> String {
    let origin = if trusts_results { "trusted" } else { "user" };
    format!(
        "  flow:
    untrusted_tools: [fetch]
    rules:
      payees:
        {{tools: [pay], arguments: [to], origin: {origin}, effect: require_approval,
         approver_groups: [finance], required_approvals: {approvers}}}
      notes: {{tools: [note], arguments: [to], effect: warn}}
      wiping: {{tools: [wipe], effect: deny}}"
    )
}

/// Returns [`READER`]'s file. Every one of its actions has this definition.
fn reader(action: &str, payees: Option<PayeeRule>) -> String {
    let flow = payees.map(flow_policy).unwrap_or_default();
    format!(
        "actions:
  definitions: {{fetch: {action}, post: {action}, share: {action}, pay: {action}, wipe: {action}}}
policies:
  approvals:
    rules:
      posting: {{actions: [post], after_reading: [untrusted], approver_groups: [finance]}}
      sharing: {{actions: [share], after_reading: [confidential], approver_groups: [finance]}}
{flow}"
    )
}

/// Loads a generation with the agents `a`, `b` and `c`. `baseline` has keys of the organization's policy,
/// and `approvals` those of `a`'s approvals.
fn edition(index: usize, baseline: &str, approvals: &str) -> Arc<Generation> {
    let shared = &SHARED[index];
    let baseline = format!("{{{baseline}, {}}}", shared.keys);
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
    let forwarded = format!(
        "{{{schema}, destination: {{url: 'https://pay.example', success: {{status_codes: [201]}}}}}}"
    );
    let actions = format!(
        "actions: {{definitions: {{
  refund: {forwarded},
  ship: {{{schema}, repeats: join, destination: {{type: external}}}}}}}}"
    );
    let team = format!("metadata: {{team: '{}'}}", shared.team_of_a);
    site.agent("a", &format!("{team}\n{actions}\npolicies: {{approvals: {{{approvals}}}}}"))
        .unwrap();
    site.agent("b", &format!("metadata: {{team: dev}}\n{actions}\npolicies: {{rate_limits: {{requests_per_minute: 6}}, runs: {{max_duration: 2h}}}}")).unwrap();
    site.agent(READER, &reader(&forwarded, PAYEE_RULES[index])).unwrap();
    let config =
        Sources::discover(Some(&site.path("talon.config.yaml")), None, []).load().config.unwrap();
    Arc::new(Generation::new(config.policy, Digest([1; 16]), Digest([2; 16])))
}

/// They differ in their budgets, their rules of approval, their flow rules and what they forbid.
pub(super) static EDITIONS: LazyLock<[Arc<Generation>; 4]> = LazyLock::new(|| {
    let rule = |approvers| {
        format!(
            "rules: {{all: {{actions: ['*'], approver_groups: [finance], required_approvals: {approvers}}}}}"
        )
    };
    [
        edition(0, "defaults: {daily_cost: 3, monthly_cost: 7}", &rule(1)),
        edition(1, "defaults: {daily_cost: 1, session_cost: 0.8}", &rule(2)),
        edition(2, "defaults: {daily_cost: 5}, constraints: {forbidden_tools: [ship]}", ""),
        edition(
            3,
            "defaults: {daily_cost: 2}",
            &format!("plan_review: {{approver_groups: [finance]}}, {}", rule(1)),
        ),
    ]
});
