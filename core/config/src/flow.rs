//! Validates flow rules. The values that they allow may name people, so those go into the settings.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use talon_domain::flow::{Consequence, FlowEffect, FlowPolicy, FlowRule, FlowRules};
use talon_domain::ids::{AgentName, Digest, RuleId};
use talon_domain::policy::{Agent, Organization, PiiAction, Policy};
use talon_inspect::flow::AllowList;

use crate::Problem;
use crate::approvals::quorum;
use crate::files::flow::{FlowBlock, FlowRuleBlock};
use crate::yaml::Document;

/// The key of the flow policy in an agent's file.
pub(crate) const IN_AGENT: &str = "policies.flow";
pub(crate) const IN_BASELINE: &str = "gateway.organization_policy.constraints.flow";
const RULES_MAX: usize = 64;
const PATTERNS_MAX: usize = 256;
const ARGUMENTS_MAX: usize = 16;
const ARGUMENT_BYTES_MAX: usize = 128;
const ALLOWED_MAX: usize = 10_000;
/// The providers' SDKs give a call up after this long.
const HOLD_MAX: Duration = Duration::from_secs(600);

/// The values that each of one layer's rules allows. Only the rules that allow any are listed.
pub type AllowedValues = BTreeMap<RuleId, Vec<String>>;

/// The values that flow rules let pass, whatever their origin.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FlowAllow {
    pub baseline: AllowedValues,
    pub agents: BTreeMap<AgentName, AllowedValues>,
}

impl FlowAllow {
    /// Gives each rule of a policy the digest of the values that it allows.
    pub fn add_digests(&self, policy: &mut Policy, digest_of: impl Fn(&[String]) -> Digest) {
        let add = |layer: &mut FlowPolicy, allowed: &AllowedValues| {
            for (id, rule) in &mut layer.rules {
                rule.allow = allowed.get(id).map(|values| digest_of(values));
            }
        };
        add(&mut policy.organization.rules.flow, &self.baseline);
        for (name, allowed) in &self.agents {
            if let Some(agent) = policy.agents.get_mut(name) {
                add(&mut agent.rules.flow, allowed);
            }
        }
    }

    /// The lists of a policy whose rules have their digests, by those digests.
    pub fn lists(&self, policy: &Policy) -> BTreeMap<Digest, AllowList> {
        let of_agents = self
            .agents
            .iter()
            .filter_map(|(name, allowed)| Some((&policy.agents.get(name)?.rules.flow, allowed)));
        let mut lists = BTreeMap::new();
        for (layer, allowed) in of_agents.chain([(&policy.organization.rules.flow, &self.baseline)])
        {
            for (id, values) in allowed {
                if let Some(digest) = layer.rules.get(id).and_then(|rule| rule.allow) {
                    lists.entry(digest).or_insert_with(|| AllowList::new(values));
                }
            }
        }
        lists
    }
}

/// One layer's block, validated.
#[derive(Default)]
pub(crate) struct ValidFlow {
    pub(crate) policy: FlowPolicy,
    pub(crate) allowed: AllowedValues,
}

/// Validates the block at `key`.
pub(crate) fn read(block: FlowBlock, document: &Document, key: &str) -> Result<ValidFlow, Problem> {
    let problem =
        |below: &str, message: String| document.problem(&format!("{key}.{below}"), message);
    if block.rules.len() > RULES_MAX {
        return Err(problem("rules", format!("at most {RULES_MAX} rules")));
    }
    if block.untrusted_tools.len() > PATTERNS_MAX {
        return Err(problem("untrusted_tools", format!("at most {PATTERNS_MAX} patterns")));
    }
    let hold_for = block.hold_for.map(|span| span.0);
    if hold_for.is_some_and(|wait| wait > HOLD_MAX) {
        return Err(problem("hold_for", "at most 10m".into()));
    }
    let mut policy =
        FlowPolicy { untrusted_tools: block.untrusted_tools, rules: BTreeMap::new(), hold_for };
    let mut allowed = AllowedValues::new();
    for (id, mut written) in block.rules {
        let in_rule = |message| problem(&format!("rules.{id}"), message);
        check_allowed(&written).map_err(in_rule)?;
        if !written.allow.is_empty() {
            allowed.insert(id.clone(), std::mem::take(&mut written.allow));
        }
        let rule = rule(written).map_err(in_rule)?;
        policy.rules.insert(id, rule);
    }
    Ok(ValidFlow { policy, allowed })
}

fn rule(block: FlowRuleBlock) -> Result<FlowRule, String> {
    if !(1..=PATTERNS_MAX).contains(&block.tools.len()) {
        return Err(format!("it needs 1 to {PATTERNS_MAX} tools"));
    }
    if block.arguments.len() > ARGUMENTS_MAX {
        return Err(format!("at most {ARGUMENTS_MAX} arguments"));
    }
    if !block.arguments.iter().all(|argument| is_an_argument(argument)) {
        return Err(format!(
            "an argument is one name of 1 to {ARGUMENT_BYTES_MAX} bytes, or several with dots between \
             them, and has no comma, bracket, `*` or `$.`"
        ));
    }
    // A rule may keep its approvers under another effect, so that a trial changes only one word.
    let consequence = match block.effect {
        FlowEffect::RequireApproval => Consequence::Approval(quorum(
            block.approver_groups,
            block.required_approvals,
            block.allow_self_approval,
        )?),
        FlowEffect::Warn => Consequence::Warn,
        FlowEffect::Deny => Consequence::Deny,
    };
    Ok(FlowRule {
        tools: block.tools,
        arguments: block.arguments.iter().map(Into::into).collect(),
        links: block.links,
        origin: block.origin,
        // The digest is keyed, so it is added where the keys are.
        allow: None,
        consequence,
    })
}

/// A name that no argument has would let every call pass, so what looks like a list or a pattern is refused.
fn is_an_argument(path: &str) -> bool {
    let is_odd = |mark: char| mark.is_control() || matches!(mark, ',' | '*' | '[' | ']');
    let is_a_key = |key: &str| !key.is_empty() && key.trim() == key;
    path.len() <= ARGUMENT_BYTES_MAX
        && !path.contains(is_odd)
        && !path.starts_with("$.")
        && path.split('.').all(is_a_key)
}

fn check_allowed(block: &FlowRuleBlock) -> Result<(), String> {
    if block.allow.len() > ALLOWED_MAX {
        return Err(format!("`allow` has at most {ALLOWED_MAX} values"));
    }
    if !block.allow.is_empty() && block.arguments.is_empty() && !block.links {
        return Err("`allow` needs `arguments` or `links`, whose values it lets pass".into());
    }
    let is_a_mail_domain = |entry: &String| entry.starts_with('@') && entry.contains('.');
    if let Some(index) = block.allow.iter().position(is_a_mail_domain) {
        return Err(format!(
            "entry {} of `allow` would match no address; write a domain as \"*@example.com\"",
            index + 1
        ));
    }
    match block.allow.iter().position(|entry| !AllowList::takes(entry)) {
        Some(index) => Err(format!(
            "entry {} of `allow` is empty, or has a `*` elsewhere than in *@example.com or \
             https://example.com/path/*",
            index + 1
        )),
        None => Ok(()),
    }
}

/// Warns of rules that wait for an untrusted result when no tool is listed as giving one.
pub(crate) fn idle_rules(
    baseline: &Organization,
    agent: &Agent,
    document: &Document,
) -> Option<Problem> {
    let flow = FlowRules::of(baseline, agent);
    if flow.is_some_and(|flow| !flow.untrusted_tools().is_empty()) {
        return None;
    }
    let layers = [&baseline.rules, &agent.rules];
    let mut on_actions = layers.iter().flat_map(|layer| layer.approvals.rules.values());
    let waits = flow.is_some() || on_actions.any(|rule| rule.after_reading.untrusted);
    let message = "rules on this agent wait for an untrusted result, and neither its file nor the \
                   baseline lists any untrusted_tools";
    waits.then(|| document.problem(IN_AGENT, message))
}

/// Warns of rules on arguments whose values the model is given only as placeholders, such as `[EMAIL]`.
pub(crate) fn rules_on_redacted_values(
    baseline: &Organization,
    agent: &Agent,
    document: &Document,
) -> Option<Problem> {
    let layers = [&baseline.rules, &agent.rules];
    let mut rules = layers.iter().flat_map(|layer| layer.flow.rules.values());
    let judges_arguments = rules.any(|rule| !rule.arguments.is_empty());
    let redacts = layers.iter().any(|layer| layer.pii_action == PiiAction::Redact);
    let message = "this agent's requests are redacted without pseudonyms, so an address or account in \
                   a tool call is a placeholder, which flow rules stop; set \
                   policies.data_classification.pseudonyms: true";
    let is_affected = judges_arguments && redacts && !baseline.uses_pseudonyms(agent);
    is_affected.then(|| document.problem(IN_AGENT, message))
}
