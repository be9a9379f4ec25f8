//! One generation of policy: its digests, its indexes, and its way into and out of the log.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Agent, Policy, PolicyDigests, Provider};
use crate::action::Governed;
use crate::call::{Call, Channel};
use crate::denial::Denial;
use crate::encoding::to_cbor;
use crate::event::Event;
use crate::ids::{
    ActionName, AgentName, Digest, Host, OperationId, OperationRef, Owner, ProviderName, RunId,
    SecretName, Subject,
};

/// Leaves room for the envelope in a record of 64 KiB.
const PART_BYTES: usize = 60 * 1024;

#[derive(Debug, Serialize, Deserialize)]
struct Stored {
    /// The same for every generation of a log. It keeps the digests in a record from confirming a
    /// guess at the policy, for a reader who is shown that record alone.
    salt: Digest,
    /// Names the sealed settings that belong to this generation.
    settings: Digest,
    policy: Policy,
}

#[derive(Debug)]
pub struct Generation {
    id: Digest,
    stored: Stored,
    organization: Digest,
    agent_digests: BTreeMap<AgentName, Digest>,
    provider_digests: BTreeMap<ProviderName, Digest>,
    subjects: BTreeMap<Subject, AgentName>,
    keys: BTreeMap<SecretName, AgentName>,
}

fn salted(salt: Digest, part: &impl Serialize) -> Digest {
    Digest::truncated(blake3::Hasher::new().update(&salt.0).update(&to_cbor(part)).finalize())
}

impl Generation {
    pub fn new(policy: Policy, salt: Digest, settings: Digest) -> Self {
        let stored = Stored { salt, settings, policy };
        Self::indexed(Digest::truncated(blake3::hash(&to_cbor(&stored))), stored)
    }

    fn indexed(id: Digest, stored: Stored) -> Self {
        let Stored { salt, policy, .. } = &stored;
        let (agents, providers) = (policy.agents.iter(), policy.providers.iter());
        let subjects = agents.clone().flat_map(|(name, agent)| {
            agent.subjects.iter().map(move |subject| (subject.clone(), name.clone()))
        });
        let keys =
            agents.clone().filter_map(|(name, agent)| Some((agent.key.clone()?, name.clone())));
        Self {
            id,
            organization: salted(*salt, &policy.organization),
            subjects: subjects.collect(),
            keys: keys.collect(),
            agent_digests: agents.map(|(name, it)| (name.clone(), salted(*salt, it))).collect(),
            provider_digests: providers
                .map(|(name, it)| (name.clone(), salted(*salt, it)))
                .collect(),
            stored,
        }
    }

    /// Another policy for the same log.
    pub fn drafted(&self, mut policy: Policy) -> Self {
        policy.keep_pins(self.policy());
        Self::new(policy, self.stored.salt, self.stored.settings)
    }

    pub fn id(&self) -> Digest {
        self.id
    }

    pub fn policy(&self) -> &Policy {
        &self.stored.policy
    }

    pub fn settings(&self) -> Digest {
        self.stored.settings
    }

    pub fn agent(&self, name: &AgentName) -> Option<&Agent> {
        self.policy().agents.get(name)
    }

    /// The agent whose file binds this subject.
    pub fn bound_in_file(&self, subject: &Subject) -> Option<&AgentName> {
        self.subjects.get(subject)
    }

    /// The agent whose key is kept under this name.
    pub(crate) fn key_holder(&self, secret: &SecretName) -> Option<&AgentName> {
        self.keys.get(secret)
    }

    pub fn governed(&self, owner: &Owner, action: &ActionName) -> Option<(&Agent, Governed<'_>)> {
        let agent = self.agent(&owner.agent).filter(|agent| agent.tenant == owner.tenant)?;
        Some((agent, Governed::new(&self.policy().organization.rules, agent, action.as_str())?))
    }

    /// Derived from the installation's salt, so that it is the same after a restore.
    pub fn operation_ref(&self, owner: &Owner, id: &OperationId) -> OperationRef {
        let Digest(digest) = self.digest_of(&("operation", &owner.tenant, &owner.agent, id));
        OperationRef(std::array::from_fn(|at| digest[at]))
    }

    /// The run that a caller's idempotency key names.
    pub fn run_id(&self, owner: &Owner, key: &str) -> RunId {
        let Digest(digest) = self.digest_of(&("run", &owner.tenant, &owner.agent, key));
        RunId(std::array::from_fn(|at| digest[at]))
    }

    /// The actions that a model may call.
    pub fn tools(&self, owner: &Owner) -> impl Iterator<Item = Governed<'_>> {
        let names = self.agent(&owner.agent).into_iter().flat_map(|it| it.actions.keys());
        let governed = names.filter_map(move |name| Some(self.governed(owner, name)?.1));
        governed.filter(|it| it.action.is_a_tool() && it.forbidden().is_none())
    }

    pub(crate) fn digest_of(&self, part: &impl Serialize) -> Digest {
        salted(self.stored.salt, part)
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = (&Subject, &AgentName)> {
        self.subjects.iter()
    }

    pub(crate) fn digests(&self, agent: &AgentName) -> PolicyDigests {
        PolicyDigests { organization: self.organization, agent: self.agent_digests[agent] }
    }

    pub(crate) fn provider_digest(&self, provider: &ProviderName) -> Digest {
        self.provider_digests[provider]
    }

    /// The one provider at a host. The port plays no part.
    pub fn provider_at(&self, host: &Host) -> Result<(&ProviderName, &Provider), Denial> {
        let mut found = self.policy().providers.iter().filter(|(_, it)| it.host == *host);
        match (found.next(), found.next()) {
            (Some(provider), None) => Ok(provider),
            (None, _) => Err(Denial::DestinationUnknown),
            (Some(_), Some(_)) => Err(Denial::DestinationShared),
        }
    }

    pub fn provider_of(&self, call: &Call) -> Result<(&ProviderName, &Provider), Denial> {
        match &call.channel {
            Channel::Delegated(_) => {
                self.provider_at(call.host.as_ref().ok_or(Denial::TargetMissing)?)
            }
            Channel::Proxied(it) => self
                .policy()
                .providers
                .get_key_value(&it.provider)
                .ok_or(Denial::DestinationUnknown),
        }
    }

    /// The events that store this generation and put it in force.
    pub(crate) fn events(&self) -> Vec<Event> {
        let bytes = to_cbor(&self.stored);
        let part = |bytes: &[u8]| Event::GenerationPart { bytes: bytes.to_vec().into() };
        let mut events: Vec<Event> = bytes.chunks(PART_BYTES).map(part).collect();
        let (parts, agents) = (events.len() as u64, self.policy().agents.len() as u64);
        events.push(Event::GenerationActivated { generation: self.id, parts, agents });
        events
    }
}

/// Follows a log and knows the generation in force.
#[derive(Debug, Default)]
pub struct Generations {
    parts: Vec<u8>,
    current: Option<Arc<Generation>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the parts of generation {0} do not make a policy that this version of Talon can read")]
pub struct UnreadableGeneration(Digest);

impl Generations {
    pub fn current(&self) -> Option<&Arc<Generation>> {
        self.current.as_ref()
    }

    pub fn observe(&mut self, event: &Event) -> Result<(), UnreadableGeneration> {
        if let Event::GenerationPart { bytes } = event {
            self.parts.extend_from_slice(bytes);
        } else if let Event::GenerationActivated { generation: id, .. } = *event {
            let bytes = std::mem::take(&mut self.parts);
            let whole = Digest::truncated(blake3::hash(&bytes)) == id;
            let stored = ciborium::from_reader(&bytes[..]).ok().filter(|_| whole);
            let stored = stored.ok_or(UnreadableGeneration(id))?;
            self.current = Some(Arc::new(Generation::indexed(id, stored)));
        } else {
            // An accepted loss can end a log between a generation's parts.
            self.parts.clear();
        }
        Ok(())
    }
}
