//! One generation of policy: its digests, its indexes, and the form in which the log stores it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Agent, Policy, PolicyDigests, Provider, Rules};
use crate::action::{Governed, UnmatchedPattern};
use crate::call::{AtRoot, Call, Channel};
use crate::denial::Denial;
use crate::encoding::to_cbor;
use crate::flow::OperationFlow;
use crate::ids::{
    ActionName, AgentName, Digest, Host, OperationId, OperationRef, Owner, ProviderName, RunId,
    SecretName, Subject,
};
use crate::mcp::McpServer;

#[derive(Debug, Serialize, Deserialize)]
struct StoredGeneration {
    /// The salt is the same for every generation of a log. It keeps the digests in a record from
    /// confirming a guess at the policy, for a reader who is shown that record alone.
    salt: Digest,
    /// The digest that names this generation's sealed settings.
    settings: Digest,
    policy: Policy,
}

/// One version of the policy. It never changes, and its id is a digest of all that it holds.
#[derive(Debug)]
pub struct Generation {
    id: Digest,
    stored: StoredGeneration,
    organization: Digest,
    agent_digests: BTreeMap<AgentName, Digest>,
    provider_digests: BTreeMap<ProviderName, Digest>,
    subjects: BTreeMap<Subject, AgentName>,
    keys: BTreeMap<SecretName, AgentName>,
    unmatched_patterns: BTreeMap<AgentName, UnmatchedPattern>,
}

fn salted(salt: Digest, part: &impl Serialize) -> Digest {
    Digest::truncated(blake3::Hasher::new().update(&salt.0).update(&to_cbor(part)).finalize())
}

/// A provider may ignore an id's letter case, so the digest does too.
pub(crate) fn stored_id(salt: Digest, id: &str) -> Digest {
    salted(salt, &("stored object", id.to_lowercase()))
}

impl Generation {
    /// Digests and indexes a policy. The same three arguments always give the same id.
    pub fn new(policy: Policy, salt: Digest, settings: Digest) -> Self {
        let stored = StoredGeneration { salt, settings, policy };
        let id = Digest::truncated(blake3::hash(&to_cbor(&stored)));
        Self::indexed(id, stored)
    }

    fn indexed(id: Digest, stored: StoredGeneration) -> Self {
        let StoredGeneration { salt, policy, .. } = &stored;
        let mut agent_digests = BTreeMap::new();
        let mut subjects = BTreeMap::new();
        let mut keys = BTreeMap::new();
        let mut unmatched_patterns = BTreeMap::new();
        for (name, agent) in &policy.agents {
            if let Some(pattern) = agent.unmatched_pattern(&policy.organization) {
                unmatched_patterns.insert(name.clone(), pattern);
            }
            agent_digests.insert(name.clone(), salted(*salt, agent));
            for subject in &agent.subjects {
                subjects.insert(subject.clone(), name.clone());
            }
            if let Some(key) = &agent.key {
                keys.insert(key.clone(), name.clone());
            }
        }
        let mut provider_digests = BTreeMap::new();
        for (name, provider) in &policy.providers {
            provider_digests.insert(name.clone(), salted(*salt, provider));
        }
        let organization = salted(*salt, &policy.organization);
        Self {
            id,
            stored,
            organization,
            agent_digests,
            provider_digests,
            subjects,
            keys,
            unmatched_patterns,
        }
    }

    /// Reads a generation back from its joined parts, unless they do not have this id or do not
    /// decode.
    pub(super) fn from_parts(id: Digest, bytes: &[u8]) -> Option<Self> {
        if Digest::truncated(blake3::hash(bytes)) != id {
            return None;
        }
        let stored = ciborium::from_reader(bytes).ok()?;
        Some(Self::indexed(id, stored))
    }

    /// Makes a generation of another policy for the same log, with the MCP schemas that this one
    /// pinned.
    pub fn drafted(&self, mut policy: Policy) -> Self {
        policy.keep_pins(self.policy());
        Self::new(policy, self.stored.salt, self.stored.settings)
    }

    /// The digest by which events name this generation.
    pub fn id(&self) -> Digest {
        self.id
    }

    /// The policy that this generation holds.
    pub fn policy(&self) -> &Policy {
        &self.stored.policy
    }

    /// The digest that names this generation's sealed settings.
    pub fn settings(&self) -> Digest {
        self.stored.settings
    }

    /// The agent with this name, whatever its tenant.
    pub fn agent(&self, name: &AgentName) -> Option<&Agent> {
        self.policy().agents.get(name)
    }

    /// The organization's rules, and then those of the agent if there is one of this name.
    pub(crate) fn rules_for(&self, agent: Option<&AgentName>) -> impl Iterator<Item = &Rules> {
        let own = agent.and_then(|name| self.agent(name)).map(|agent| &agent.rules);
        std::iter::once(&self.policy().organization.rules).chain(own)
    }

    /// The agent, provided that it still works for the owner's tenant.
    pub fn agent_of_owner(&self, owner: &Owner) -> Option<&Agent> {
        self.agent(&owner.agent).filter(|agent| agent.tenant == owner.tenant)
    }

    /// The agent whose file binds this subject.
    pub fn bound_in_file(&self, subject: &Subject) -> Option<&AgentName> {
        self.subjects.get(subject)
    }

    /// The agent whose key is kept under this name.
    pub fn key_holder(&self, secret: &SecretName) -> Option<&AgentName> {
        self.keys.get(secret)
    }

    /// An agent and one of its actions. This is `None` if either is unknown, or if the agent has
    /// left the owner's tenant.
    pub fn governed(&self, owner: &Owner, action: &ActionName) -> Option<(&Agent, Governed<'_>)> {
        let agent = self.agent_of_owner(owner)?;
        let governed = Governed::new(&self.policy().organization.rules, agent, action.as_str())?;
        Some((agent, governed))
    }

    /// Like [`governed`](Self::governed), but the action may also be a tool of a sandbox's MCP server. No
    /// caller may name such an action itself: Talon makes its operations.
    pub fn governed_operation<'a>(
        &'a self,
        owner: &Owner,
        action: &'a ActionName,
    ) -> Option<(&'a Agent, Governed<'a>)> {
        self.governed(owner, action).or_else(|| {
            let (server, _tool) = action.as_str().split_once(McpServer::SEPARATOR)?;
            let rules = self.mcp_rules(&owner.agent, &server.parse().ok()?)?;
            Some((self.agent_of_owner(owner)?, rules.governed(action)))
        })
    }

    /// Like [`governed_operation`](Self::governed_operation), with the flow rules on the tool call that the
    /// operation stands for. A call that is held in a reply is no action of any catalog.
    pub fn governed_call<'a>(
        &'a self,
        owner: &Owner,
        action: &'a ActionName,
        flow: Option<&'a OperationFlow>,
    ) -> Option<(&'a Agent, Governed<'a>)> {
        let Some(flow) = flow else { return self.governed_operation(owner, action) };
        let (agent, governed) = match flow.round {
            Some(_) => (self.agent_of_owner(owner)?, Governed::of_held_call(action)),
            None => self.governed_operation(owner, action)?,
        };
        Some((agent, governed.with_flow(self.flow_rules(&owner.agent), &flow.call)))
    }

    /// Talon's id for a caller's operation. It is derived from the installation's salt, so that it
    /// is the same after a restore.
    pub fn operation_ref(&self, owner: &Owner, id: &OperationId) -> OperationRef {
        let Digest(digest) = self.digest_of(&("operation", &owner.tenant, &owner.agent, id));
        OperationRef(std::array::from_fn(|index| digest[index]))
    }

    /// The run that a caller's idempotency key names.
    pub fn run_id(&self, owner: &Owner, key: &str) -> RunId {
        let Digest(digest) = self.digest_of(&("run", &owner.tenant, &owner.agent, key));
        RunId(std::array::from_fn(|index| digest[index]))
    }

    /// The digest by which the log names an object that a provider stores.
    pub fn stored_id(&self, id: &str) -> Digest {
        stored_id(self.stored.salt, id)
    }

    pub(crate) fn salt(&self) -> Digest {
        self.stored.salt
    }

    /// The actions that a model may call.
    pub fn tools(&self, owner: &Owner) -> impl Iterator<Item = Governed<'_>> {
        let baseline = &self.policy().organization.rules;
        let actions = self.agent_of_owner(owner).into_iter().flat_map(move |agent| {
            agent
                .actions
                .keys()
                .filter_map(move |name| Governed::new(baseline, agent, name.as_str()))
        });
        let unmatched = self.unmatched_pattern(&owner.agent);
        actions.filter(move |governed| {
            let is_refused =
                unmatched.is_some_and(|pattern| pattern.refuses(governed.name, governed.action));
            governed.action.is_a_tool() && governed.forbidden().is_none() && !is_refused
        })
    }

    /// The pattern for which the agent's wildcard tools are refused, if they are.
    pub fn unmatched_pattern(&self, agent: &AgentName) -> Option<&UnmatchedPattern> {
        self.unmatched_patterns.get(agent)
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
        let mut found =
            self.policy().providers.iter().filter(|(_, provider)| provider.host == *host);
        match (found.next(), found.next()) {
            (Some(provider), None) => Ok(provider),
            (None, _) => Err(Denial::DestinationUnknown),
            (Some(_), Some(_)) => Err(Denial::DestinationShared),
        }
    }

    /// The provider that a call is meant for: the one that the proxy's path names, or the one at a
    /// sandbox's host.
    pub fn provider_of(&self, call: &Call) -> Result<(&ProviderName, &Provider), Denial> {
        match &call.channel {
            Channel::Delegated(_) => {
                self.provider_at(call.host.as_ref().ok_or(Denial::TargetMissing)?)
            }
            Channel::Proxied(_) if call.at_root().is_some_and(AtRoot::has_no_provider) => {
                Err(Denial::DestinationUnknown)
            }
            Channel::Proxied(proxying) => self
                .policy()
                .providers
                .get_key_value(&proxying.provider)
                .ok_or(Denial::DestinationUnknown),
        }
    }

    /// The bytes that the log stores, in parts. `from_parts` reads them back.
    pub(crate) fn stored_bytes(&self) -> Vec<u8> {
        to_cbor(&self.stored)
    }
}
