//! Validates approval rules, by themselves and against the actions that they cover.

use talon_domain::{
    ActionRule, Agent, Approvals, ArgumentKind, Condition, Decimal, Effect, Glob, Governed, Group,
    Operator, Quorum, RuleId, RuleSource, Rules,
};

use crate::Problem;
use crate::actions::Catalog;
use crate::files::actions::{ApprovalsBlock, ArgumentRuleBlock, EffectName, PlanReviewBlock};
use crate::yaml::Document;

const RULES_MAX: usize = 64;
const GROUPS_MAX: usize = 4;
const APPROVERS_MAX: u8 = 10;
pub(crate) const IN_AGENT: &str = "policies.approvals";

pub(crate) fn read(
    block: ApprovalsBlock,
    document: &Document,
    key: &str,
) -> Result<Approvals, Problem> {
    if block.rules.len() + block.argument_rules.len() > RULES_MAX {
        return Err(document.problem(key, format!("at most {RULES_MAX} rules")));
    }
    if block.plan_review.is_some() {
        return Err(
            document.problem(&format!("{key}.plan_review"), "it belongs in an agent's file")
        );
    }
    let plain = block.rules.into_iter().map(|(id, it)| {
        (
            "rules",
            id,
            quorum(it.approver_groups, it.required_approvals)
                .and_then(|effect| rule(it.actions, None, effect)),
        )
    });
    let on_arguments =
        block.argument_rules.into_iter().map(|(id, it)| ("argument_rules", id, argument_rule(it)));
    let mut approvals = Approvals::default();
    for (list, id, rule) in plain.chain(on_arguments) {
        let problem = |message| document.problem(&format!("{key}.{list}.{id}"), message);
        if id.as_str() == "forbidden_tools"
            || approvals.rules.insert(id.clone(), rule.map_err(problem)?).is_some()
        {
            return Err(problem("another rule has this id"));
        }
    }
    Ok(approvals)
}

pub(crate) fn plan_review(
    block: PlanReviewBlock,
    document: &Document,
) -> Result<ActionRule, Problem> {
    let effect = quorum(block.approver_groups, block.required_approvals);
    let effect = effect.map_err(|it| document.problem(&format!("{IN_AGENT}.plan_review"), it))?;
    Ok(ActionRule { actions: Vec::new(), condition: None, effect })
}

fn rule(
    actions: Vec<Glob>,
    condition: Option<Condition>,
    effect: Effect,
) -> Result<ActionRule, &'static str> {
    if actions.is_empty() {
        Err("it names no action")
    } else {
        Ok(ActionRule { actions, condition, effect })
    }
}

fn quorum(mut groups: Vec<Group>, approvers: Option<u8>) -> Result<Effect, &'static str> {
    groups.sort();
    groups.dedup();
    let approvers = approvers.unwrap_or(1);
    match ((1..=GROUPS_MAX).contains(&groups.len()), (1..=APPROVERS_MAX).contains(&approvers)) {
        (false, _) => Err("it needs 1 to 4 approver_groups"),
        (_, false) => Err("required_approvals is 1 to 10"),
        _ => Ok(Effect::Approval(Quorum { groups, approvers })),
    }
}

fn argument_rule(block: ArgumentRuleBlock) -> Result<ActionRule, &'static str> {
    let (kind, operator, mut value) = (block.r#type, block.operator, block.value);
    match kind {
        ArgumentKind::Integer if !value.parse::<Decimal>()?.is_integer() => {
            return Err("the value is not an integer");
        }
        ArgumentKind::Integer | ArgumentKind::Decimal => drop(value.parse::<Decimal>()?),
        _ if !matches!(operator, Operator::Equal | Operator::NotEqual) => {
            return Err("only numbers can be ordered");
        }
        ArgumentKind::Boolean => {
            value = value
                .to_lowercase()
                .parse::<bool>()
                .or(Err("the value is true or false"))?
                .to_string();
        }
        ArgumentKind::String => {}
    }
    let effect = match block.effect {
        EffectName::RequireApproval => quorum(block.approver_groups, block.required_approvals)?,
        EffectName::Deny
            if block.approver_groups.is_empty() && block.required_approvals.is_none() =>
        {
            Effect::Deny
        }
        EffectName::Deny => return Err("a rule that denies has no approvers"),
    };
    rule(block.actions, Some(Condition { argument: block.argument, kind, operator, value }), effect)
}

fn key_of(id: &RuleId, rule: &ActionRule) -> String {
    format!("{IN_AGENT}.{}.{id}", if rule.condition.is_some() { "argument_rules" } else { "rules" })
}

pub(crate) fn check(
    baseline: &Rules,
    agent: &Agent,
    catalog: &Catalog,
    document: &Document,
) -> Result<(), Problem> {
    for (id, rule) in &agent.rules.approvals.rules {
        let is_idle = |glob: &&Glob| {
            !agent.actions.keys().any(|name| glob.matches_in_any_case(name.as_str()))
        };
        if let Some(glob) = rule.actions.iter().find(is_idle) {
            return Err(document.problem(
                &key_of(id, rule),
                format!("`{glob}` matches none of this agent's actions"),
            ));
        }
    }
    for name in agent.actions.keys() {
        // A server gives its schema later. An argument that it turns out not to require denies.
        let schema = catalog.schemas.get(name);
        let problem = |message| document.problem(&format!("actions.definitions.{name}"), message);
        let mut first_groups = None;
        for (id, rule) in
            Governed::new(baseline, agent, name.as_str()).into_iter().flat_map(Governed::rules)
        {
            let whose = if id.source == RuleSource::Company { "the baseline's" } else { "its" };
            match (&rule.condition, &rule.effect) {
                (Some(Condition { argument, .. }), _)
                    if schema.is_some_and(|it| !it.requires(argument)) =>
                {
                    return Err(problem(format!(
                        "{whose} rule {} reads `{argument}`, which the schema must require",
                        id.id
                    )));
                }
                (Some(Condition { argument, .. }), Effect::Approval(_))
                    if agent.actions[name].definition.non_material.contains(argument) =>
                {
                    return Err(problem(format!(
                        "{whose} rule {} reads `{argument}`, which reviewers must be shown",
                        id.id
                    )));
                }
                (None, Effect::Approval(Quorum { groups, .. })) => {
                    let (other, expected) = first_groups.get_or_insert((id.clone(), groups));
                    if *expected != groups {
                        return Err(problem(format!(
                            "the rules {other} and {id} name different approver_groups"
                        )));
                    }
                }
                _ => {}
            }
        }
    }
    Ok(())
}
