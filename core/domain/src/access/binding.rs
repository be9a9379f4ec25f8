//! Which agent a verified sandbox or a presented key belongs to.

use crate::call::BindingSource;
use crate::ids::{AgentName, Digest, Owner, RuntimeRef, Subject};
use crate::policy::Generation;
use crate::state::{Binding, Rows, SameValue, VaultEntry};

impl Generation {
    pub fn agent_of_sandbox(
        &self,
        sandbox: &RuntimeRef,
        state: &mut impl Rows,
    ) -> Option<(AgentName, BindingSource)> {
        let subject = Subject::of_sandbox(sandbox);
        match self.bound_in_file(&subject) {
            Some(agent) => Some((agent.clone(), BindingSource::AgentConfig)),
            None => Some((bound_by_command(self, &subject, state)?, BindingSource::Command)),
        }
    }

    /// A value that is the key of two agents is neither's.
    pub fn agent_of_key(&self, fingerprint: Digest, state: &mut impl Rows) -> Option<Owner> {
        let SameValue(names) = state.get(&SameValue::key(fingerprint))?;
        let mut holders = names.iter().filter_map(|name| Some((name, self.key_holder(name)?)));
        let (Some((name, agent)), None) = (holders.next(), holders.next()) else { return None };
        let owner = self.owner(agent)?;
        state.get(&VaultEntry::key(name))?.secret.permits(&owner).then_some(owner)
    }

    pub fn owner(&self, agent: &AgentName) -> Option<Owner> {
        Some(Owner { tenant: self.agent(agent)?.tenant.clone(), agent: agent.clone() })
    }
}

/// The agent that a command bound a subject to, unless that agent has gone from its tenant.
pub(crate) fn bound_by_command(
    generation: &Generation,
    subject: &Subject,
    state: &mut impl Rows,
) -> Option<AgentName> {
    let Binding { owner } = state.get(&Binding::key(subject))?;
    generation.agent(&owner.agent).filter(|it| it.tenant == owner.tenant).map(|_| owner.agent)
}
