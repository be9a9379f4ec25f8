//! The rules that bear on one action. A denial beats an approval, and an approval beats nothing.

use std::sync::LazyLock;

use super::{
    Action, ActionRule, Arguments, ConditionResult, ConditionResults, Definition, Effect,
    Requirement, RuleRef, RuleSource, Ruling, Target, Terms,
};
use crate::flow::{Exposure, FlowRules, TracedCall};
use crate::ids::{ActionName, ToolName};
use crate::mcp::McpServer;
use crate::policy::{Agent, Generation, List, Rules};

/// A version of a run's plan is bound, reviewed and expired as an operation of this action is.
pub const PLAN_ACTION: &str = "talon_plan";

/// The action behind [`PLAN_ACTION`], which no catalog lists.
struct PlanAction {
    name: ActionName,
    action: Action,
}

static NO_RULES: LazyLock<Rules> = LazyLock::new(Rules::default);

/// What every tool call that is held in a reply is as an action. Its schema is the agent's business.
static HELD_CALL: LazyLock<Action> = LazyLock::new(|| {
    Action::new(Definition {
        schema: String::new(),
        non_material: Vec::new(),
        target: Target::Agent,
    })
});

static PLAN: LazyLock<PlanAction> = LazyLock::new(|| {
    let schema = r#"{"additionalProperties":false,"properties":{"plan":{"minLength":1,"type":"string"},"task":{"type":"string"}},"required":["plan","task"],"type":"object"}"#;
    let definition =
        Definition { schema: schema.into(), non_material: Vec::new(), target: Target::Plan };
    let action = Action::new(definition);
    let name = PLAN_ACTION.parse().expect("it is an action's name");
    PlanAction { name, action }
});

/// One action of one agent, with all the policy that bears on it.
#[derive(Clone, Copy)]
pub struct Governed<'a> {
    pub name: &'a ActionName,
    pub action: &'a Action,
    layers: [(RuleSource, &'a Rules); 2],
    plan_review: Option<&'a ActionRule>,
    /// The tool call that an operation stands for, with the rules on where its arguments come from.
    flow: Option<(FlowRules<'a>, &'a TracedCall)>,
}

impl<'a> Governed<'a> {
    /// Looks an action up in an agent's catalog. `baseline` holds the organization's rules.
    pub fn new(baseline: &'a Rules, agent: &'a Agent, action: &str) -> Option<Self> {
        if action == PLAN_ACTION {
            // No rule on actions applies to a plan, whatever its pattern.
            let plan_review = Some(agent.plan_review.as_ref()?);
            return Some(Self { plan_review, ..Self::without_rules(&PLAN.name, &PLAN.action) });
        }
        let (name, action) = agent.actions.get_key_value(action)?;
        Some(Self::of_tool(baseline, agent, name, action))
    }

    /// An action that need not be in the agent's catalog, as the tool of a sandbox's MCP server is not.
    pub(crate) fn of_tool(
        baseline: &'a Rules,
        agent: &'a Agent,
        name: &'a ActionName,
        action: &'a Action,
    ) -> Self {
        let layers = [(RuleSource::Company, baseline), (RuleSource::UseCase, &agent.rules)];
        Self { name, action, layers, plan_review: None, flow: None }
    }

    /// A tool call that is held in a reply. Only flow rules bear on it.
    pub(crate) fn of_held_call(name: &'a ActionName) -> Self {
        Self::without_rules(name, &HELD_CALL)
    }

    fn without_rules(name: &'a ActionName, action: &'a Action) -> Self {
        let layers = [(RuleSource::UseCase, &*NO_RULES); 2];
        Self { name, action, layers, plan_review: None, flow: None }
    }

    pub(crate) fn with_flow(self, rules: Option<FlowRules<'a>>, call: &'a TracedCall) -> Self {
        Self { flow: rules.map(|rules| (rules, call)), ..self }
    }

    /// The rules whose patterns match this action, the organization's first.
    pub fn rules(self) -> impl Iterator<Item = (RuleRef, &'a ActionRule)> {
        let of_action = self.layers.into_iter().flat_map(move |(source, layer)| {
            let matching =
                layer.approvals.rules.iter().filter(move |(_, rule)| self.is_named_by(rule));
            matching.map(move |(id, rule)| (RuleRef { source, id: id.as_str().into() }, rule))
        });
        let of_plan = self
            .plan_review
            .map(|rule| (RuleRef { source: RuleSource::UseCase, id: "plan_review".into() }, rule));
        of_action.chain(of_plan)
    }

    /// A rule on `refund` also holds for a tool of that name on any MCP server that a sandbox calls.
    fn is_named_by(self, rule: &ActionRule) -> bool {
        let name = self.name.as_str();
        let is_delegated = matches!(self.action.definition.target, Target::Delegated { .. });
        let server_and_tool = name.split_once(McpServer::SEPARATOR).filter(|_| is_delegated);
        rule.actions.iter().any(|pattern| {
            self.action.is_named_by(self.name, pattern)
                || server_and_tool.is_some_and(|(_, tool)| pattern.matches_in_any_case(tool))
        })
    }

    /// The block list that denies this action outright, if one does. An allow list is about the
    /// tools that a model is offered, so it denies no action.
    pub fn forbidden(self) -> Option<RuleRef> {
        let tool = self.action.ruled_tool_name();
        let respelt = tool.map(ToolName::in_action_spelling);
        let other_names: Vec<&str> =
            tool.map(ToolName::as_str).into_iter().chain(respelt.as_deref()).collect();
        let blocks = |rules: &Rules| {
            rules.tools.refuses(self.name.as_str(), &other_names) == Some(List::Blocked)
        };
        let (source, _) = self.layers.into_iter().find(|(_, rules)| blocks(rules))?;
        Some(RuleRef { source, id: "forbidden_tools".into() })
    }

    /// Evaluates the condition of each rule that has one. The log keeps these results in place of
    /// the arguments.
    pub fn results(self, arguments: &Arguments) -> ConditionResults {
        let mut results = ConditionResults::new();
        for (id, rule) in self.rules() {
            if let Some(condition) = &rule.condition {
                results.insert(id.to_string(), condition.result(arguments));
            }
        }
        results
    }

    /// Whether any rule depends on what the session has read.
    pub fn asks_about_the_session(self) -> bool {
        self.rules().any(|(_, rule)| !rule.after_reading.is_empty())
    }

    /// The results of those rules, in a session that has read this.
    pub fn session_results(self, exposure: Exposure) -> ConditionResults {
        let mut results = ConditionResults::new();
        for (id, rule) in self.rules().filter(|(_, rule)| !rule.after_reading.is_empty()) {
            let applies = rule.after_reading.overlaps(exposure);
            let result =
                if applies { ConditionResult::Matched } else { ConditionResult::Unmatched };
            results.insert(id.to_string(), result);
        }
        results
    }

    /// Rules on an operation whose conditions gave these results. A missing result denies, except that a
    /// rule about the session then applies.
    pub fn ruling(self, results: &ConditionResults) -> Ruling {
        let of_flow_rules = self.flow.map_or(Ruling::Allow, |(rules, call)| rules.ruling(call));
        self.ruling_of_action_rules(results).and(of_flow_rules)
    }

    fn ruling_of_action_rules(self, results: &ConditionResults) -> Ruling {
        if let Some(rule) = self.forbidden() {
            return Ruling::Deny(rule);
        }
        let mut requirements = Vec::new();
        for (id, rule) in self.rules() {
            let recorded = || results.get(&id.to_string()).copied();
            let result = match rule.condition {
                Some(_) => recorded().unwrap_or(ConditionResult::Unusable),
                None if rule.after_reading.is_empty() => ConditionResult::Matched,
                None => recorded().unwrap_or(ConditionResult::Matched),
            };
            match (result, &rule.effect) {
                (ConditionResult::Unmatched, _) => {}
                (ConditionResult::Unusable, _) | (_, Effect::Deny) => return Ruling::Deny(id),
                (ConditionResult::Matched, Effect::Approval(quorum)) => {
                    requirements.push(Requirement { rule: id, quorum: quorum.clone() });
                }
            }
        }
        if requirements.is_empty() { Ruling::Allow } else { Ruling::Approval(requirements) }
    }

    /// What an approval is bound to. An edit to another action, or to a budget, leaves it alone.
    pub fn terms(self, generation: &Generation) -> Terms {
        let rules: Vec<_> =
            self.rules().map(|(id, rule)| (id, &rule.condition, &rule.effect)).collect();
        let mut policy = generation.digest_of(&(rules, self.forbidden()));
        // These two kinds of rule are added only where they exist, so that stored approvals stay valid.
        if self.asks_about_the_session() {
            let asked: Vec<_> = self.rules().map(|(_, rule)| rule.after_reading).collect();
            policy = generation.digest_of(&(policy, asked));
        }
        if let Some((flow, call)) = self.flow {
            let on_tool: Vec<_> = flow.on_tool(call.tool.as_str()).collect();
            policy = generation.digest_of(&(policy, on_tool));
        }
        Terms { definition: generation.digest_of(&(self.name, &self.action.definition)), policy }
    }
}
