//! Which agent a verified sandbox or a presented key belongs to.

use serde::{Deserialize, Serialize};

use crate::command::bound_by_command;
use crate::{
    AgentName, BindingSource, Claims, Digest, Generation, Key, Owner, Row, Rows, RuntimeRef,
    SameValue, Subject, VaultEntry,
};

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

/// What a sandbox said in its latest WebSocket upgrade. The messages carry no headers of their own.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SocketClaims(pub Claims);

impl Row for SocketClaims {
    const TABLE: u8 = b'u';
}

impl SocketClaims {
    pub fn key(sandbox: &RuntimeRef) -> Key<Self> {
        Key::all().text(sandbox)
    }
}
