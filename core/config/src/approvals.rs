//! Validates approval rules, by themselves and against the actions that they cover.

use talon_domain::action::{
    ActionRule, Approvals, ArgumentKind, Condition, Decimal, Effect, Governed, Operator, Quorum,
    RuleSource,
};
use talon_domain::flow::Exposure;
use talon_domain::ids::{ActionName, Group, RuleId};
use talon_domain::mcp::McpServer;
use talon_domain::policy::{Agent, Glob, Organization, Rules};

use crate::Problem;
use crate::actions::Catalog;
use crate::files::actions::{
    ApprovalsBlock, ArgumentRuleBlock, EffectName, KindOfText, PlanReviewBlock, RuleBlock,
};
use crate::mcp_servers::check_tool_pattern;
use crate::yaml::Document;

const RULES_MAX: usize = 64;
const GROUPS_MAX: usize = 4;
const APPROVERS_MAX: u8 = 10;
/// The key of the approval rules in an agent's file.
pub(crate) const IN_AGENT: &str = "policies.approvals";

/// Validates the rules at `key`, each by itself.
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
    let mut approvals = Approvals::default();
    let mut add = |list: &str, id: RuleId, rule: Result<ActionRule, &str>| {
        let problem = |message| document.problem(&format!("{key}.{list}.{id}"), message);
        // Talon's own rule for forbidden tools has this id.
        if id.as_str() == "forbidden_tools"
            || approvals.rules.insert(id.clone(), rule.map_err(problem)?).is_some()
        {
            return Err(problem("another rule has this id"));
        }
        Ok(())
    };
    for (id, rule) in block.rules {
        add("rules", id, plain_rule(rule))?;
    }
    for (id, rule) in block.argument_rules {
        add("argument_rules", id, argument_rule(rule))?;
    }
    Ok(approvals)
}

/// The rule for a native run's plan, if the agent's file has one.
pub(crate) fn plan_review(
    block: Option<PlanReviewBlock>,
    document: &Document,
) -> Result<Option<ActionRule>, Problem> {
    let Some(block) = block else { return Ok(None) };
    let quorum = quorum(block.approver_groups, block.required_approvals, block.allow_self_approval)
        .map_err(|message| document.problem(&format!("{IN_AGENT}.plan_review"), message))?;
    Ok(Some(ActionRule {
        actions: Vec::new(),
        condition: None,
        effect: Effect::Approval(quorum),
        after_reading: Exposure::default(),
    }))
}

fn plain_rule(block: RuleBlock) -> Result<ActionRule, &'static str> {
    let effect = Effect::Approval(quorum(
        block.approver_groups,
        block.required_approvals,
        block.allow_self_approval,
    )?);
    let after_reading = Exposure {
        untrusted: block.after_reading.contains(&KindOfText::Untrusted),
        confidential: block.after_reading.contains(&KindOfText::Confidential),
    };
    Ok(ActionRule { after_reading, ..rule(block.actions, None, effect)? })
}

fn rule(
    actions: Vec<Glob>,
    condition: Option<Condition>,
    effect: Effect,
) -> Result<ActionRule, &'static str> {
    if actions.is_empty() {
        Err("it names no action")
    } else {
        Ok(ActionRule { actions, condition, effect, after_reading: Exposure::default() })
    }
}

pub(crate) fn quorum(
    mut groups: Vec<Group>,
    approvers: Option<u8>,
    allow_self_approval: bool,
) -> Result<Quorum, &'static str> {
    groups.sort();
    groups.dedup();
    let approvers = approvers.unwrap_or(1);
    if !(1..=GROUPS_MAX).contains(&groups.len()) {
        return Err("it needs 1 to 4 approver_groups");
    }
    if !(1..=APPROVERS_MAX).contains(&approvers) {
        return Err("required_approvals is 1 to 10");
    }
    Ok(Quorum { groups, approvers, allow_self_approval })
}

/// The value that an argument is compared with, in the spelling that the policy keeps.
fn operand(kind: ArgumentKind, operator: Operator, value: String) -> Result<String, &'static str> {
    match kind {
        ArgumentKind::Integer | ArgumentKind::Decimal => {
            let number = value.parse::<Decimal>()?;
            if kind == ArgumentKind::Integer && !number.is_integer() {
                return Err("the value is not an integer");
            }
            Ok(value)
        }
        _ if !matches!(operator, Operator::Equal | Operator::NotEqual) => {
            Err("only numbers can be ordered")
        }
        ArgumentKind::Boolean => match value.to_lowercase().parse::<bool>() {
            Ok(truth) => Ok(truth.to_string()),
            Err(_) => Err("the value is true or false"),
        },
        ArgumentKind::String => Ok(value),
    }
}

fn argument_rule(block: ArgumentRuleBlock) -> Result<ActionRule, &'static str> {
    let ArgumentRuleBlock { r#type: kind, operator, .. } = block;
    let value = operand(kind, operator, block.value)?;
    let effect = match block.effect {
        EffectName::RequireApproval => Effect::Approval(quorum(
            block.approver_groups,
            block.required_approvals,
            block.allow_self_approval,
        )?),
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

/// Validates an agent's rules, and the baseline's, against that agent's actions.
pub(crate) fn check(
    organization: &Organization,
    agent: &Agent,
    catalog: &Catalog,
    document: &Document,
) -> Result<(), Problem> {
    for (id, rule) in &agent.rules.approvals.rules {
        let is_of_a_server = |glob: &&Glob| organization.has_server_for(glob);
        for glob in rule.actions.iter().filter(is_of_a_server) {
            check_tool_pattern(glob)
                .map_err(|message| document.problem(&key_of(id, rule), message))?;
        }
        // With wildcard tools, only the servers' listings can show that a pattern matches nothing.
        let is_idle = |glob: &&Glob| {
            agent.sources.is_empty() && !is_of_a_server(glob) && !agent.knows_a_match(glob)
        };
        if let Some(glob) = rule.actions.iter().find(is_idle) {
            return Err(document.problem(
                &key_of(id, rule),
                format!("`{glob}` matches none of this agent's actions"),
            ));
        }
    }
    for name in agent.actions.keys() {
        let problem = |message| document.problem(&format!("actions.definitions.{name}"), message);
        if let Some((server, _)) = name.as_str().split_once(McpServer::SEPARATOR)
            && organization.mcp_servers.contains_key(server)
        {
            return Err(problem(format!(
                "names that start with `{server}__` are that MCP server's tools"
            )));
        }
        check_action(name, &organization.rules, agent, catalog).map_err(problem)?;
    }
    Ok(())
}

/// Checks that the rules which cover an action can all be applied to it.
fn check_action(
    name: &ActionName,
    baseline: &Rules,
    agent: &Agent,
    catalog: &Catalog,
) -> Result<(), String> {
    // A server gives its schema later. An argument that it turns out not to require denies.
    let schema = catalog.schemas.get(name);
    let not_shown = &agent.actions[name].definition.non_material;
    let mut first_quorum = None;
    let governed = Governed::new(baseline, agent, name.as_str());
    for (id, rule) in governed.into_iter().flat_map(Governed::rules) {
        if let Some(Condition { argument, .. }) = &rule.condition {
            let whose = if id.source == RuleSource::Company { "the baseline's" } else { "its" };
            let reads = || format!("{whose} rule {} reads `{argument}`", id.id);
            if schema.is_some_and(|schema| !schema.requires(argument)) {
                return Err(format!("{}, which the schema must require", reads()));
            }
            if matches!(rule.effect, Effect::Approval(_)) && not_shown.contains(argument) {
                return Err(format!("{}, which reviewers must be shown", reads()));
            }
        } else if let Effect::Approval(Quorum { groups, .. }) = &rule.effect
            && rule.after_reading.is_empty()
        {
            let (other, expected) = first_quorum.get_or_insert((id.clone(), groups));
            if *expected != groups {
                return Err(format!("the rules {other} and {id} name different approver_groups"));
            }
        }
    }
    Ok(())
}
