//! An agent's actions, with the rules that bear on each.

use serde_json::value::RawValue;
use talon_domain::{
    ActionName, ActionVerdict, AgentName, Digest, Effect, ExecutionProfile, Generation, Governed,
    Group, Target, TenantId,
};

use crate::operation::Exact;
use crate::{Scope, views};

views! {
    struct ActionView {
        tenant_id: TenantId,
        agent_id: AgentName,
        name: ActionName,
        description: String,
        /// For arguments that meet no rule's condition.
        verdict: ActionVerdict,
        rules: Vec<RuleView>,
        input_schema: Option<Exact>,
        /// The properties that a reviewer is not shown.
        non_material: Vec<String>,
        execution_profile: ExecutionProfile,
        destination_id: String,
        #[optional]
        success_status_codes: Vec<u16>,
        #[optional]
        auth_secret_name: String,
        definition_digest: Digest,
        /// Why its MCP server could not be used when it was last asked.
        #[optional] source_problem: String,
    }
    struct RuleView {
        id: String,
        /// Such as `amount gt 100`. Absent if the rule always applies.
        #[optional]
        condition: String,
        effect: ActionVerdict,
        #[optional]
        approver_groups: Vec<Group>,
        #[optional]
        required_approvals: u8,
    }
}

pub fn of(generation: &Generation, scope: &Scope) -> Vec<ActionView> {
    let policy = generation.policy();
    let agents = policy.agents.iter().filter(|(name, agent)| scope.holds(&agent.tenant, name));
    let actions = agents.flat_map(|(name, agent)| {
        let governed = agent
            .actions
            .keys()
            .filter_map(|it| Governed::new(&policy.organization.rules, agent, it.as_str()));
        governed.map(move |governed| view(generation, (&agent.tenant, name), governed))
    });
    actions.collect()
}

fn view(
    generation: &Generation,
    (tenant, agent): (&TenantId, &AgentName),
    governed: Governed<'_>,
) -> ActionView {
    let denying = |id: String, condition| RuleView {
        id,
        condition,
        effect: ActionVerdict::Deny,
        approver_groups: Vec::new(),
        required_approvals: 0,
    };
    let mut rules: Vec<_> = governed
        .forbidden()
        .map(|rule| denying(rule.to_string(), String::new()))
        .into_iter()
        .collect();
    rules.extend(governed.rules().map(|(id, rule)| {
        let condition = rule
            .condition
            .as_ref()
            .map(|it| format!("{} {} {}", it.argument, it.operator, it.value));
        let view = denying(id.to_string(), condition.unwrap_or_default());
        let Effect::Approval(quorum) = &rule.effect else { return view };
        RuleView {
            effect: ActionVerdict::RequireApproval,
            approver_groups: quorum.groups.clone(),
            required_approvals: quorum.approvers,
            ..view
        }
    }));
    let definition = &governed.action.definition;
    let http = if let Target::Http(http) = &definition.target { Some(http) } else { None };
    ActionView {
        tenant_id: tenant.clone(),
        agent_id: agent.clone(),
        name: governed.name.clone(),
        description: governed.action.described().into(),
        verdict: rules
            .iter()
            .filter(|it| it.condition.is_empty())
            .map(|it| it.effect)
            .max()
            .unwrap_or_default(),
        rules,
        input_schema: RawValue::from_string(definition.schema.clone()).ok().map(Exact),
        non_material: definition.non_material.clone(),
        execution_profile: definition.target.profile(),
        destination_id: definition.target.id(),
        success_status_codes: http.map(|it| it.success.clone()).unwrap_or_default(),
        auth_secret_name: definition
            .target
            .auth()
            .map(|it| it.secret.to_string())
            .unwrap_or_default(),
        source_problem: String::new(),
        definition_digest: governed.terms(generation).definition,
    }
}
