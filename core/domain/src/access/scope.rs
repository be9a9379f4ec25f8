//! The part of the log that a caller may see, or asks for.

use crate::ids::{AgentName, TenantId};

/// Whose objects to look at. A part that is `None` sets no limit.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scope {
    pub tenant: Option<TenantId>,
    pub agent: Option<AgentName>,
}

impl Scope {
    /// The scope of one agent in one tenant.
    pub fn of(tenant: &TenantId, agent: &AgentName) -> Self {
        Self { tenant: Some(tenant.clone()), agent: Some(agent.clone()) }
    }

    /// Whether this agent's objects are in scope.
    pub fn holds(&self, tenant: &TenantId, agent: &AgentName) -> bool {
        self.tenant.as_ref().is_none_or(|wanted| wanted == tenant)
            && self.agent.as_ref().is_none_or(|wanted| wanted == agent)
    }

    /// Narrows this scope to what `bound` allows. The result is `None` if the two name different
    /// tenants or different agents.
    pub fn within(self, bound: Self) -> Option<Self> {
        if disagree(&self.tenant, &bound.tenant) || disagree(&self.agent, &bound.agent) {
            return None;
        }
        Some(Self { tenant: self.tenant.or(bound.tenant), agent: self.agent.or(bound.agent) })
    }
}

fn disagree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_some() && other.is_some() && one != other
}
