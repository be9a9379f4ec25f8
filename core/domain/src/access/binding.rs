//! Which agent a verified sandbox or a presented key belongs to.

use super::UsedKey;
use crate::call::{BindingSource, Caller};
use crate::ids::{AgentName, Digest, Owner, RuntimeRef, Subject};
use crate::policy::{Agent, Generation};
use crate::state::{Binding, Rows, SameValue, VaultEntry};

/// The agent that a caller turned out to be, and how Talon knows that.
pub(crate) struct BoundAgent {
    pub(crate) name: AgentName,
    pub(crate) binding: BindingSource,
    pub(crate) key: Option<UsedKey>,
}

impl BoundAgent {
    /// The caller as a decision records it. `agent` is this agent's policy in the generation.
    pub(crate) fn into_caller(self, generation: &Generation, agent: &Agent) -> Caller {
        Caller {
            digests: generation.digests(&self.name),
            agent: self.name,
            tenant: agent.tenant.clone(),
            team: agent.team.clone(),
            binding: self.binding,
            key: self.key,
        }
    }
}

impl Generation {
    /// The agent that a sandbox is bound to. A binding in a file comes before one made by command.
    pub fn agent_of_sandbox(
        &self,
        sandbox: &RuntimeRef,
        state: &mut impl Rows,
    ) -> Option<(AgentName, BindingSource)> {
        let agent = self.bound_agent(sandbox, state)?;
        Some((agent.name, agent.binding))
    }

    pub(crate) fn bound_agent(
        &self,
        sandbox: &RuntimeRef,
        state: &mut impl Rows,
    ) -> Option<BoundAgent> {
        let subject = Subject::of_sandbox(sandbox);
        if let Some(name) = self.bound_in_file(&subject) {
            return Some(BoundAgent {
                name: name.clone(),
                binding: BindingSource::AgentConfig,
                key: None,
            });
        }
        bound_in_log(self, &subject, state)
    }

    /// A sandbox's agent as a decision records it.
    pub(crate) fn caller_in(&self, sandbox: &RuntimeRef, state: &mut impl Rows) -> Option<Caller> {
        let bound = self.bound_agent(sandbox, state)?;
        let agent = self.agent(&bound.name)?;
        Some(bound.into_caller(self, agent))
    }

    /// The agent whose file names a secret with this fingerprint. A value that is the key of two agents
    /// is neither's. [`presented_key`](Self::presented_key) also knows the keys that were issued.
    pub fn agent_of_key(&self, fingerprint: Digest, state: &mut impl Rows) -> Option<Owner> {
        let SameValue(names) = state.get(&SameValue::key(fingerprint))?;
        let mut holders = names.iter().filter_map(|name| Some((name, self.key_holder(name)?)));
        let (secret_name, agent) = holders.next()?;
        if holders.next().is_some() {
            return None;
        }
        let owner = self.owner(agent)?;
        let entry = state.get(&VaultEntry::key(secret_name))?;
        entry.secret.permits(&owner).then_some(owner)
    }

    /// The agent with its present tenant, or `None` if this generation has no such agent.
    pub fn owner(&self, agent: &AgentName) -> Option<Owner> {
        Some(Owner { tenant: self.agent(agent)?.tenant.clone(), agent: agent.clone() })
    }
}

/// The agent that a command or a label bound a subject to, unless that agent has gone from its tenant.
pub(crate) fn bound_in_log(
    generation: &Generation,
    subject: &Subject,
    state: &mut impl Rows,
) -> Option<BoundAgent> {
    let binding = state.get(&Binding::key(subject))?;
    generation.agent_of_owner(&binding.owner)?;
    Some(BoundAgent { binding: binding.source(), name: binding.owner.agent, key: None })
}
