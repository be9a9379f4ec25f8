//! The flow rules of both layers on one agent, and their verdict on a traced call.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{
    Consequence, FlowDenial, FlowEffect, FlowPolicy, FlowRule, Hold, Origin, ReplyFlow, Trace,
    TracedCall, Violation,
};
use crate::action::{
    OperationRefusal, Requirement, RuleRef, RuleSource, Ruling, in_action_spelling,
};
use crate::ids::{AgentName, RuleId, ToolName};
use crate::policy::{Agent, Generation, Glob, Organization};

/// This is shorter than the minute for which common load balancers let a connection stay silent.
const HOLD_DEFAULT: Duration = Duration::from_secs(45);

/// All that flow policy says of one agent.
#[derive(Clone, Copy)]
pub struct FlowRules<'a> {
    layers: [(RuleSource, &'a FlowPolicy); 2],
}

impl Generation {
    /// The flow rules on an agent, or `None` if neither layer has a flow policy.
    pub fn flow_rules(&self, agent: &AgentName) -> Option<FlowRules<'_>> {
        FlowRules::of(&self.policy().organization, self.agent(agent)?)
    }
}

impl RuleRef {
    /// No approval rule's id has a dot, so the two kinds of rule never share a name.
    const FLOW_PREFIX: &str = "flow.";

    /// The name of a layer's flow rule.
    pub fn of_flow_rule(source: RuleSource, id: &RuleId) -> Self {
        Self { source, id: format!("{}{id}", Self::FLOW_PREFIX).into() }
    }

    /// The rule's id in its file, if it is a flow rule.
    pub fn flow_id(&self) -> Option<&str> {
        self.id.strip_prefix(Self::FLOW_PREFIX)
    }
}

impl<'a> FlowRules<'a> {
    /// Gives `None` if neither layer has a flow policy.
    pub fn of(organization: &'a Organization, agent: &'a Agent) -> Option<Self> {
        let layers = [
            (RuleSource::Company, &organization.rules.flow),
            (RuleSource::UseCase, &agent.rules.flow),
        ];
        let is_set =
            |layer: &FlowPolicy| !layer.rules.is_empty() || !layer.untrusted_tools.is_empty();
        layers.iter().any(|(_, layer)| is_set(layer)).then_some(Self { layers })
    }

    /// The patterns of the untrusted tools. Those of either layer hold for the rules of both.
    pub fn untrusted_tools(self) -> BTreeSet<&'a str> {
        let patterns = self.layers.into_iter().flat_map(|(_, layer)| &layer.untrusted_tools);
        patterns.map(Glob::as_str).collect()
    }

    /// Whether outsiders can write what this tool returns.
    pub fn is_untrusted(self, tool: &str) -> bool {
        let spellings = Spellings::of(tool);
        self.layers.iter().any(|(_, layer)| spellings.match_any(&layer.untrusted_tools))
    }

    /// The rules on a tool, the organization's first.
    pub fn on_tool(self, tool: &str) -> impl Iterator<Item = (RuleRef, &'a FlowRule)> {
        let spellings = Spellings::of(tool);
        let all = self.layers.into_iter().flat_map(|(source, layer)| {
            layer.rules.iter().map(move |(id, rule)| (source, id, rule))
        });
        let matching = all.filter(move |(_, _, rule)| spellings.match_any(&rule.tools));
        matching.map(|(source, id, rule)| (RuleRef::of_flow_rule(source, id), rule))
    }

    /// Whether any rule is about this tool.
    pub fn is_ruled(self, tool: &str) -> bool {
        self.on_tool(tool).next().is_some()
    }

    /// The first rule that can keep a call of this tool from the agent.
    pub fn enforced_on(self, tool: &str) -> Option<RuleRef> {
        let (id, _) = self.on_tool(tool).find(|(_, rule)| rule.effect() != FlowEffect::Warn)?;
        Some(id)
    }

    /// Whether any rule does more than warn.
    pub fn are_enforced(self) -> bool {
        let mut rules = self.layers.iter().flat_map(|(_, layer)| layer.rules.values());
        rules.any(|rule| rule.effect() != FlowEffect::Warn)
    }

    /// How long the proxy keeps a reply waiting for an approval.
    pub fn hold_for(self) -> Duration {
        self.layers.iter().rev().find_map(|(_, layer)| layer.hold_for).unwrap_or(HOLD_DEFAULT)
    }

    /// Whether the call has every trace that these rules ask for.
    pub(crate) fn can_judge(self, call: &TracedCall) -> bool {
        let mut keys = self.on_tool(call.tool.as_str()).flat_map(|(_, rule)| rule.trace_keys());
        !call.is_exposed || keys.all(|key| call.traces.iter().any(|trace| trace.key == key))
    }

    /// The rules that a call breaks. An argument that was not traced has an unknown origin.
    pub fn violations(self, call: &TracedCall) -> Vec<Violation> {
        let rules = self.on_tool(call.tool.as_str());
        rules.filter_map(|(id, rule)| violation_of(id, rule, call)).collect()
    }

    /// Turns the call's violations into a ruling on an operation. Warnings are ignored.
    pub fn ruling(self, call: &TracedCall) -> Ruling {
        let mut requirements = Vec::new();
        for (id, rule) in self.on_tool(call.tool.as_str()) {
            let Some(Violation { rule: id, .. }) = violation_of(id, rule, call) else { continue };
            match &rule.consequence {
                Consequence::Warn => {}
                Consequence::Approval(quorum) => {
                    requirements.push(Requirement { rule: id, quorum: quorum.clone() });
                }
                Consequence::Deny => return Ruling::Deny(id),
            }
        }
        if requirements.is_empty() { Ruling::Allow } else { Ruling::Approval(requirements) }
    }

    /// Gives each call of a reply the violations that these rules find in it.
    pub fn judge_calls(self, flow: &mut ReplyFlow) {
        for call in &mut flow.calls {
            call.violations = self.violations(call);
        }
    }

    /// The reason to keep a reply from the agent whose calls have been judged, if there is one.
    pub(crate) fn against_reply(self, flow: &ReplyFlow) -> Option<FlowDenial> {
        if flow.has_too_many_calls && self.are_enforced() {
            return Some(FlowDenial::TooManyCalls);
        }
        if let Some((call, violation)) = first_with(FlowEffect::Deny, &flow.calls) {
            return Some(FlowDenial::Violated { tool: call.tool.clone(), violation });
        }
        let (first_refused, refusal) = match flow.hold {
            Some(Hold::Released) => return None,
            Some(Hold::Refused { call, refusal }) => (usize::from(call), refusal),
            None => (0, OperationRefusal::ApprovalRequired),
        };
        let from_there = flow.calls.get(first_refused..).unwrap_or(&flow.calls);
        let (call, violation) = first_with(FlowEffect::RequireApproval, from_there)?;
        let tool = call.tool.clone();
        Some(FlowDenial::Held { tool, violation, approval: call.approval, refusal })
    }

    /// The denial of a tool whose calls Talon could not keep from the agent, if a rule would want that.
    pub fn against_unheld(self, tool: &ToolName) -> Option<FlowDenial> {
        let rule = self.enforced_on(tool.as_str())?;
        Some(FlowDenial::CannotHold { tool: tool.clone(), rule })
    }
}

fn first_with(effect: FlowEffect, calls: &[TracedCall]) -> Option<(&TracedCall, Violation)> {
    calls.iter().find_map(|call| Some((call, call.violation_with(effect)?.clone())))
}

fn violation_of(id: RuleRef, rule: &FlowRule, call: &TracedCall) -> Option<Violation> {
    if !call.is_exposed {
        return None;
    }
    let mut traces = rule.trace_keys().map(|key| {
        let recorded = call.traces.iter().find(|trace| trace.key == key).cloned();
        recorded.unwrap_or(Trace { key, origin: Origin::Unknown, source: None })
    });
    let trace = traces.find(|trace| !rule.origin.admits(trace.origin));
    let applies_to_every_call = rule.arguments.is_empty() && !rule.links;
    let is_broken = applies_to_every_call || trace.is_some();
    is_broken.then(|| Violation { rule: id, effect: rule.effect(), trace })
}

/// The ways in which a pattern may name one tool.
///
/// Clients put a server's name before a tool's, as in `mcp__mail__read_inbox`, and an action's name has
/// `_` for `-`. A pattern that missed a tool for either reason would leave it unguarded.
struct Spellings(Vec<String>);

impl Spellings {
    fn of(tool: &str) -> Self {
        let after_prefix = tool.rsplit("__").next().unwrap_or(tool);
        let last_part = after_prefix.rsplit(['.', ':', '/']).next().unwrap_or(after_prefix);
        let mut spellings = Vec::new();
        for name in [tool, after_prefix, last_part].map(str::to_ascii_lowercase) {
            spellings.extend([in_action_spelling(&name), name.replace('_', "-"), name]);
        }
        spellings.sort();
        spellings.dedup();
        Self(spellings)
    }

    fn match_any(&self, patterns: &[Glob]) -> bool {
        self.0.iter().any(|name| patterns.iter().any(|pattern| pattern.matches_in_any_case(name)))
    }
}
