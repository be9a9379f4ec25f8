//! Policy's verdict on one operation. A denial beats an approval, and an approval beats nothing.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use smol_str::SmolStr;

use super::{
    Action, ActionRule, ArgumentKind, Arguments, Condition, Decimal, Definition, Effect, Operator,
    Quorum, Target,
};
use crate::choices::choices;
use crate::ids::{ActionName, Digest};
use crate::policy::{Agent, Generation, List, Rules};

choices! {
    /// From the mildest to the strictest.
    ActionVerdict {
        #[default]
        Allow = "ALLOW",
        RequireApproval = "REQUIRE_APPROVAL",
        Deny = "DENY",
    }
    RuleSource {
        #[default]
        Company = "company",
        UseCase = "use_case",
    }
    /// What a rule's condition made of an operation's arguments.
    ConditionResult {
        #[default]
        Unmatched = "unmatched",
        Matched = "matched",
        /// The argument is missing or has another type, which denies.
        Unusable = "unusable",
    }
}

/// By the rule's name, as [`RuleRef`] writes it.
pub type ConditionResults = BTreeMap<String, ConditionResult>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RuleRef {
    pub source: RuleSource,
    #[schemars(with = "String")]
    pub id: SmolStr,
}

impl fmt::Display for RuleRef {
    /// An agent's own rule goes by its bare id.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.source, self.id.as_str()) {
            (RuleSource::Company, _) | (_, "forbidden_tools") => {
                write!(f, "{}:{}", self.source, self.id)
            }
            (RuleSource::UseCase, id) => f.write_str(id),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Requirement {
    pub rule: RuleRef,
    pub quorum: Quorum,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Allow,
    /// Every one of them must be met.
    Approval(Vec<Requirement>),
    Deny(RuleRef),
}

impl Ruling {
    pub fn verdict(&self) -> ActionVerdict {
        match self {
            Self::Allow => ActionVerdict::Allow,
            Self::Approval(_) => ActionVerdict::RequireApproval,
            Self::Deny(_) => ActionVerdict::Deny,
        }
    }

    pub fn rule(&self) -> Option<&RuleRef> {
        match self {
            Self::Allow => None,
            Self::Approval(requirements) => requirements.first().map(|it| &it.rule),
            Self::Deny(rule) => Some(rule),
        }
    }

    pub fn requirements(&self) -> &[Requirement] {
        if let Self::Approval(requirements) = self { requirements } else { &[] }
    }
}

impl Condition {
    fn compare(&self, argument: &Value) -> Option<Ordering> {
        let number: Decimal = match (self.kind, argument) {
            (ArgumentKind::String, Value::String(text)) => return Some(text.cmp(&self.value)),
            (ArgumentKind::Boolean, Value::Bool(flag)) => {
                return Some(flag.cmp(&self.value.parse().ok()?));
            }
            (ArgumentKind::Integer | ArgumentKind::Decimal, Value::Number(number)) => {
                number.as_str().parse().ok()?
            }
            (ArgumentKind::Decimal, Value::String(text)) => text.parse().ok()?,
            _ => return None,
        };
        let fits = self.kind == ArgumentKind::Decimal || number.is_integer();
        fits.then_some(number.cmp(&self.value.parse().ok()?))
    }

    pub(crate) fn result(&self, arguments: &Arguments) -> ConditionResult {
        let order = arguments.value().get(&self.argument).and_then(|it| self.compare(it));
        let holds = order.map(|order| match self.operator {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Greater => order.is_gt(),
            Operator::AtLeast => order.is_ge(),
            Operator::Less => order.is_lt(),
            Operator::AtMost => order.is_le(),
        });
        match holds {
            Some(true) => ConditionResult::Matched,
            Some(false) => ConditionResult::Unmatched,
            None => ConditionResult::Unusable,
        }
    }
}

/// A version of a run's plan is bound, reviewed and expired as an operation of this action is.
pub const PLAN_ACTION: &str = "talon_plan";

static PLAN: LazyLock<(ActionName, Action, Rules)> = LazyLock::new(|| {
    let schema = r#"{"additionalProperties":false,"properties":{"plan":{"minLength":1,"type":"string"},"task":{"type":"string"}},"required":["plan","task"],"type":"object"}"#;
    let definition =
        Definition { schema: schema.into(), non_material: Vec::new(), target: Target::Plan };
    let action =
        Action { description: String::new(), source_description: String::new(), definition };
    (PLAN_ACTION.parse().expect("it is an action's name"), action, Rules::default())
});

/// One action of one agent, with all the policy that bears on it.
#[derive(Clone, Copy)]
pub struct Governed<'a> {
    pub name: &'a ActionName,
    pub action: &'a Action,
    layers: [(RuleSource, &'a Rules); 2],
    plan_review: Option<&'a ActionRule>,
}

impl<'a> Governed<'a> {
    pub fn new(baseline: &'a Rules, agent: &'a Agent, action: &str) -> Option<Self> {
        if action == PLAN_ACTION {
            // No rule on actions applies to a plan, whatever its pattern.
            let (name, action, none) = &*PLAN;
            return Some(Self {
                name,
                action,
                layers: [(RuleSource::UseCase, none); 2],
                plan_review: Some(agent.plan_review.as_ref()?),
            });
        }
        let (name, action) = agent.actions.get_key_value(action)?;
        let layers = [(RuleSource::Company, baseline), (RuleSource::UseCase, &agent.rules)];
        Some(Self { name, action, layers, plan_review: None })
    }

    pub fn rules(self) -> impl Iterator<Item = (RuleRef, &'a ActionRule)> {
        let of_plan = self
            .plan_review
            .map(|it| (RuleRef { source: RuleSource::UseCase, id: "plan_review".into() }, it));
        let of_action = self.layers.into_iter().flat_map(move |(source, rules)| {
            let applies = move |rule: &ActionRule| {
                rule.actions.iter().any(|it| it.matches_in_any_case(self.name.as_str()))
            };
            let rules = rules.approvals.rules.iter().filter(move |(_, rule)| applies(rule));
            rules.map(move |(id, rule)| (RuleRef { source, id: id.as_str().into() }, rule))
        });
        of_action.chain(of_plan)
    }

    /// An allow list is about the tools that a model is offered, so only a block list denies.
    pub fn forbidden(self) -> Option<RuleRef> {
        let blocks =
            |rules: &Rules| rules.tools.refuses(self.name.as_str(), &[]) == Some(List::Blocked);
        let (source, _) = self.layers.into_iter().find(|(_, rules)| blocks(rules))?;
        Some(RuleRef { source, id: "forbidden_tools".into() })
    }

    pub fn results(self, arguments: &Arguments) -> ConditionResults {
        let result = |(id, rule): (RuleRef, &ActionRule)| {
            Some((id.to_string(), rule.condition.as_ref()?.result(arguments)))
        };
        self.rules().filter_map(result).collect()
    }

    pub fn ruling(self, results: &ConditionResults) -> Ruling {
        if let Some(rule) = self.forbidden() {
            return Ruling::Deny(rule);
        }
        let mut requirements = Vec::new();
        for (id, rule) in self.rules() {
            let recorded =
                || results.get(&id.to_string()).copied().unwrap_or(ConditionResult::Unusable);
            match (
                rule.condition.as_ref().map_or(ConditionResult::Matched, |_| recorded()),
                &rule.effect,
            ) {
                (ConditionResult::Unmatched, _) => {}
                (ConditionResult::Unusable, _) | (_, Effect::Deny) => return Ruling::Deny(id),
                (_, Effect::Approval(quorum)) => {
                    requirements.push(Requirement { rule: id, quorum: quorum.clone() })
                }
            }
        }
        if requirements.is_empty() { Ruling::Allow } else { Ruling::Approval(requirements) }
    }

    /// What an approval is bound to. An edit to another action, or to a budget, leaves both alone.
    pub fn terms(self, generation: &Generation) -> Terms {
        let rules: Vec<_> =
            self.rules().map(|(id, rule)| (id, &rule.condition, &rule.effect)).collect();
        Terms {
            definition: generation.digest_of(&(self.name, &self.action.definition)),
            policy: generation.digest_of(&(rules, self.forbidden())),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    pub definition: Digest,
    pub policy: Digest,
}
