//! Whose objects to look at.

use talon_domain::ids::{AgentName, TenantId};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Scope {
    pub tenant: Option<TenantId>,
    pub agent: Option<AgentName>,
}

impl Scope {
    pub fn of(tenant: &TenantId, agent: &AgentName) -> Self {
        Self { tenant: Some(tenant.clone()), agent: Some(agent.clone()) }
    }

    pub fn holds(&self, tenant: &TenantId, agent: &AgentName) -> bool {
        self.tenant.as_ref().is_none_or(|own| own == tenant)
            && self.agent.as_ref().is_none_or(|own| own == agent)
    }

    pub fn within(self, bound: Self) -> Option<Self> {
        fn both<T: PartialEq>(a: Option<T>, b: Option<T>) -> Option<Option<T>> {
            (a.is_none() || b.is_none() || a == b).then(|| a.or(b))
        }
        Some(Self {
            tenant: both(self.tenant, bound.tenant)?,
            agent: both(self.agent, bound.agent)?,
        })
    }
}
