//! A generation made ready for requests.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_config::{InputSchema, Problem, Settings};
use talon_domain::action::Action;
use talon_domain::ids::{ActionName, AgentName, Digest, Host, Owner};
use talon_domain::policy::{Generation, PiiAction, Policy, Rules};
use talon_inspect::Detectors;
use talon_inspect::flow::{AllowList, Tracer};

use super::detectors::{self, CompiledDetectors};
use crate::admission::descriptors::Descriptors;
use crate::detection::pass::{DetectionPass, Inspected};
use crate::detection::slow_detectors::{ModelPlaces, SlowDetectors};
use crate::identity::tokens::Tokens;
use crate::requests::http::DelegatedRequest;
use crate::support::authenticators::Authenticators;
use crate::support::egress::Egress;
use crate::support::locked;
use crate::support::provider_client::ProviderClient;

const IDLE_CONNECTIONS_PER_HOST_MAX: usize = 1024;

/// A generation of policy, with all that is built from it. It never changes: a reload makes a new one.
pub struct Active {
    /// The policy as the log holds it.
    pub generation: Arc<Generation>,
    /// The part of the configuration that is sealed instead of logged.
    pub settings: Settings,
    pub(crate) tokens: Option<Arc<Tokens>>,
    pub(crate) egress: Arc<Egress>,
    pub(crate) provider_client: Arc<ProviderClient>,
    /// These keep the tokens of the providers that need more than a key.
    pub(crate) authenticators: Authenticators,
    /// The detectors of every agent that adds none of its own.
    pub(crate) baseline: Arc<Detectors>,
    own_detectors: BTreeMap<AgentName, Arc<Detectors>>,
    pub(crate) slow_detectors: Arc<SlowDetectors>,
    allow_lists: BTreeMap<Digest, AllowList>,
    /// Each schema is compiled when it is first used, and found again by its text.
    schemas: Mutex<BTreeMap<String, Arc<InputSchema>>>,
    /// The same text is checked less strictly if it is a server's.
    pinned_schemas: Mutex<BTreeMap<String, Arc<InputSchema>>>,
}

impl Active {
    /// Verified tokens and open connections carry over from `previous` if their settings are the same.
    pub(crate) fn new(
        generation: Arc<Generation>,
        settings: Settings,
        places: &ModelPlaces,
        previous: Option<&Active>,
    ) -> Result<Self, Problem> {
        let policy = generation.policy();
        let CompiledDetectors { baseline, own: own_detectors } =
            detectors::compile(policy, &settings)?;
        let egress = egress_for(&settings, previous);
        let slow_detectors = SlowDetectors::new(
            &policy.organization.detectors,
            &settings.detectors,
            places,
            &egress,
            previous.map(|previous| &*previous.slow_detectors),
        );
        // Whatever was built on another way out of the network is built again.
        let previous = previous.filter(|previous| Arc::ptr_eq(&previous.egress, &egress));
        Ok(Self {
            tokens: tokens_for(&settings, &egress, previous),
            provider_client: provider_client_for(policy, &settings, &egress, previous),
            authenticators: Authenticators::new(
                &settings,
                &egress,
                previous.map(|previous| &previous.authenticators),
            ),
            egress,
            baseline,
            own_detectors,
            slow_detectors: Arc::new(slow_detectors),
            allow_lists: settings.flow_allow.lists(policy),
            schemas: Mutex::default(),
            pinned_schemas: Mutex::default(),
            generation,
            settings,
        })
    }

    /// What traces an agent's tool calls, if it has a flow policy.
    pub(crate) fn tracer(&self, agent: &AgentName) -> Option<Tracer<'_>> {
        Some(Tracer {
            rules: self.generation.flow_rules(agent)?,
            detectors: self.detectors(agent),
            pseudonyms: None,
            allow_lists: &self.allow_lists,
        })
    }

    pub(crate) fn schema(&self, action: &Action) -> Result<Arc<InputSchema>, String> {
        let json = &action.definition.schema;
        let schemas =
            if action.mcp_target().is_some() { &self.pinned_schemas } else { &self.schemas };
        if let Some(schema) = locked(schemas).get(json) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(InputSchema::of_action(action)?);
        locked(schemas).insert(json.clone(), schema.clone());
        Ok(schema)
    }

    /// A host that no provider has is the caller's own text, and may hold personal data.
    pub(crate) fn fit_for_the_log(&self, host: Host) -> Host {
        let mut providers = self.generation.policy().providers.values();
        if providers.any(|provider| provider.host == host) {
            return host;
        }
        let holds_data = self.baseline.finds_in(host.as_str())
            || host.as_str().split('.').any(|label| self.baseline.finds_in(label));
        if holds_data { Host::withheld() } else { host }
    }

    /// A name that a caller has written, unless it is malformed or may hold personal data.
    pub(crate) fn name_for_the_log<Name: FromStr>(&self, text: &str) -> Option<Name> {
        if self.baseline.finds_in(text) { None } else { text.parse().ok() }
    }

    /// Whether a placeholder can come into the agent's conversations, from a request or from a reply.
    pub(crate) fn redacts_for(&self, agent: &AgentName) -> bool {
        let redacts = |rules: &Rules| {
            rules.pii_action == PiiAction::Redact || rules.response_pii_action == PiiAction::Redact
        };
        redacts(&self.generation.policy().organization.rules)
            || self.generation.agent(agent).is_some_and(|agent| redacts(&agent.rules))
    }

    pub(crate) fn uses_pseudonyms(&self, agent: &AgentName) -> bool {
        let organization = &self.generation.policy().organization;
        self.generation.agent(agent).is_some_and(|agent| organization.uses_pseudonyms(agent))
    }

    pub(crate) fn detectors(&self, agent: &AgentName) -> &Detectors {
        self.own_detectors.get(agent).unwrap_or(&self.baseline)
    }

    /// Begins to gather what the model, the scanner and the reader of PDFs say about one request or reply.
    pub(crate) fn detection_pass(
        &self,
        agent: Option<&AgentName>,
        inspected: Inspected,
    ) -> DetectionPass {
        let agent = agent.and_then(|name| self.generation.agent(name));
        let tenant = agent.map(|agent| agent.tenant.clone()).unwrap_or_default();
        DetectionPass::new(self.slow_detectors.clone(), inspected, tenant)
    }

    /// How long the slow detectors may take for a sandbox, so that OpenShell still gets a decision in time.
    pub(crate) fn detection_time_in_a_sandbox(&self) -> Option<Duration> {
        self.settings.openshell.as_ref().map(|openshell| openshell.request_timeout * 4 / 5)
    }

    /// An action's URL with its query, which is sealed with the settings because it may hold a token.
    pub(crate) fn url_with_query(&self, url: &str, owner: &Owner, action: &ActionName) -> String {
        let of_agent = self.settings.queries.get(&owner.agent);
        match of_agent.and_then(|queries| queries.get(action)) {
            Some(query) => format!("{url}?{query}"),
            None => url.into(),
        }
    }

    /// The name of the MCP server that a sandbox's request goes to, if it goes to one.
    pub(crate) fn mcp_server_of(&self, request: &DelegatedRequest) -> Option<&ActionName> {
        if self.generation.policy().organization.mcp_servers.is_empty() {
            return None;
        }
        let host = Host::normalized(&request.host)?;
        self.generation.mcp_server_at(&host, request.port, &request.http.path)
    }

    /// Whether a sandbox's request goes to Talon's own routes.
    pub(crate) fn is_own_address(&self, request: &DelegatedRequest) -> bool {
        let Some(openshell) = &self.settings.openshell else { return false };
        openshell.own_hosts.iter().any(|(host, port)| {
            port.is_none_or(|port| u32::from(port) == request.port)
                && Some(host) == Host::normalized(&request.host).as_ref()
        })
    }
}

fn egress_for(settings: &Settings, previous: Option<&Active>) -> Arc<Egress> {
    match previous {
        Some(previous) if previous.settings.network == settings.network => previous.egress.clone(),
        _ => Arc::new(Egress::new(settings.network.clone())),
    }
}

fn tokens_for(
    settings: &Settings,
    egress: &Arc<Egress>,
    previous: Option<&Active>,
) -> Option<Arc<Tokens>> {
    let identity = &settings.openshell.as_ref()?.identity;
    match previous.and_then(|previous| previous.tokens.as_ref()) {
        Some(tokens) if tokens.identity == *identity => Some(tokens.clone()),
        _ => Some(Arc::new(Tokens::new(identity.clone(), egress.clone()))),
    }
}

fn provider_client_for(
    policy: &Policy,
    settings: &Settings,
    egress: &Arc<Egress>,
    previous: Option<&Active>,
) -> Arc<ProviderClient> {
    let connect_timeout = settings.proxy.as_ref().map(|proxy| proxy.connect).unwrap_or_default();
    let idle_in_all = Descriptors::of_this_process().idle_connections();
    let idle_per_host = idle_in_all / policy.providers.len().max(1);
    let idle_per_host = idle_per_host.clamp(1, IDLE_CONNECTIONS_PER_HOST_MAX);
    if let Some(client) = previous.map(|previous| &previous.provider_client)
        && client.connect_timeout == connect_timeout
        && client.idle_connections_max == idle_per_host
    {
        return client.clone();
    }
    Arc::new(ProviderClient::new(egress.clone(), connect_timeout, idle_per_host))
}
