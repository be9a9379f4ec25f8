//! An agent's actions, with the rules that bear on each.

use serde_json::value::RawValue;
use talon_domain::access::Scope;
use talon_domain::action::{
    ActionRule, ActionVerdict, Condition, Effect, ExecutionProfile, Governed, Repeats, RuleRef,
    Target,
};
use talon_domain::flow::Exposure;
use talon_domain::ids::{ActionName, AgentName, Digest, Group, TenantId};
use talon_domain::policy::Generation;

use crate::operation::Exact;
use crate::text::or_empty;
use crate::views::views;

views! {
    /// One action of an agent's catalog.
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
        repeats: Repeats,
        /// It has no definition, and is here because its source's `tools` match it.
        #[optional]
        wildcard: bool,
        /// Why its MCP server could not be used when it was last asked.
        #[optional] source_problem: String,
    }
    /// One rule that bears on an action.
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

/// Every action of the agents in scope, by agent and then by name.
pub fn of(generation: &Generation, scope: &Scope) -> Vec<ActionView> {
    let policy = generation.policy();
    let mut actions = Vec::new();
    for (name, agent) in &policy.agents {
        if !scope.holds(&agent.tenant, name) {
            continue;
        }
        for action in agent.actions.keys() {
            let governed = Governed::new(&policy.organization.rules, agent, action.as_str());
            if let Some(governed) = governed {
                actions.push(action_view(generation, &agent.tenant, name, governed));
            }
        }
    }
    actions
}

fn action_view(
    generation: &Generation,
    tenant: &TenantId,
    agent: &AgentName,
    governed: Governed<'_>,
) -> ActionView {
    let mut rules = Vec::new();
    if let Some(block_list) = governed.forbidden() {
        rules.push(RuleView::denying(&block_list));
    }
    rules.extend(governed.rules().map(|(id, rule)| RuleView::of(&id, rule)));
    let unconditional = rules.iter().filter(|rule| rule.condition.is_empty());
    let verdict = unconditional.map(|rule| rule.effect).max().unwrap_or_default();

    let definition = &governed.action.definition;
    let success_status_codes = match &definition.target {
        Target::Http(http) => http.success.clone(),
        Target::Mcp(_)
        | Target::Plan
        | Target::External { .. }
        | Target::Delegated { .. }
        | Target::Agent => Vec::new(),
    };
    let oauth = governed.action.mcp_target().and_then(|target| target.oauth.as_ref());
    let secret =
        definition.target.auth().map(|auth| &auth.secret).or(oauth.map(|oauth| &oauth.secret));
    ActionView {
        tenant_id: tenant.clone(),
        agent_id: agent.clone(),
        name: governed.name.clone(),
        description: governed.action.described().into(),
        verdict,
        rules,
        // An MCP tool's schema is empty, and so not JSON, until its server has given it.
        input_schema: RawValue::from_string(definition.schema.clone()).ok().map(Exact),
        non_material: definition.non_material.clone(),
        execution_profile: definition.target.profile(),
        destination_id: definition.target.id(),
        success_status_codes,
        auth_secret_name: or_empty(secret),
        source_problem: String::new(),
        repeats: governed.action.repeats,
        wildcard: governed.action.is_wildcard,
        definition_digest: governed.terms(generation).definition,
    }
}

impl RuleView {
    fn denying(id: &RuleRef) -> Self {
        Self {
            id: id.to_string(),
            condition: String::new(),
            effect: ActionVerdict::Deny,
            approver_groups: Vec::new(),
            required_approvals: 0,
        }
    }

    fn of(id: &RuleRef, rule: &ActionRule) -> Self {
        let mut view = Self::denying(id);
        if let Some(Condition { argument, operator, value, .. }) = &rule.condition {
            view.condition = format!("{argument} {operator} {value}");
        }
        let Exposure { untrusted, confidential } = rule.after_reading;
        match (untrusted, confidential) {
            (true, true) => view.condition = "after reading untrusted or confidential".into(),
            (true, false) => view.condition = "after reading untrusted".into(),
            (false, true) => view.condition = "after reading confidential".into(),
            (false, false) => {}
        }
        if let Effect::Approval(quorum) = &rule.effect {
            view.effect = ActionVerdict::RequireApproval;
            view.approver_groups = quorum.groups.clone();
            view.required_approvals = quorum.approvers;
        }
        view
    }
}
