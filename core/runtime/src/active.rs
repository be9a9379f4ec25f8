//! A generation made ready for requests.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use talon_config::{InputSchema, Problem, Settings};
use talon_domain::PiiAction;
use talon_domain::{AgentName, Generation, Host, Recognizer};
use talon_inspect::{Detectors, Exemptions};

use crate::http::Clients;
use crate::identity::Tokens;
use crate::{Descriptors, locked};

pub struct Active {
    pub generation: Arc<Generation>,
    pub settings: Settings,
    pub(crate) tokens: Option<Arc<Tokens>>,
    pub(crate) providers: Arc<Clients>,
    pub(crate) baseline: Arc<Detectors>,
    /// For the agents that bring recognizers of their own.
    own: BTreeMap<AgentName, Arc<Detectors>>,
    /// Compiled when first used, by their text.
    schemas: Mutex<BTreeMap<String, Arc<InputSchema>>>,
}

impl Active {
    /// Keys and verified tokens carry over from `previous` if the identity settings are the same.
    pub(crate) fn new(
        generation: Arc<Generation>,
        settings: Settings,
        previous: Option<&Active>,
    ) -> Result<Self, Problem> {
        let policy = generation.policy();
        let exemptions = Exemptions::from(&settings.pii_allow);
        let mut compiled = BTreeMap::<&[Recognizer], Arc<Detectors>>::new();
        let mut compile = |own| {
            if let Some(same) = compiled.get(own) {
                return Ok::<_, Problem>(same.clone());
            }
            let all = [&policy.organization.rules.recognizers[..], own].concat();
            let detectors = Detectors::new(&all, &exemptions);
            let detectors =
                detectors.map_err(|error| Problem::in_file(&settings.config_file, error))?;
            Ok(compiled.entry(own).or_insert(Arc::new(detectors)).clone())
        };
        let baseline = compile(&[])?;
        let mut own = BTreeMap::new();
        for (name, agent) in policy.agents.iter().filter(|(_, it)| !it.rules.recognizers.is_empty())
        {
            own.insert(name.clone(), compile(&agent.rules.recognizers)?);
        }
        let tokens = settings.openshell.as_ref().map(|openshell| {
            let kept = previous.and_then(|previous| previous.tokens.clone());
            let kept = kept.filter(|tokens| tokens.identity == openshell.identity);
            kept.unwrap_or_else(|| Arc::new(Tokens::new(openshell.identity.clone())))
        });
        let connect_timeout = settings.proxy.as_ref().map(|it| it.connect).unwrap_or_default();
        let idle_in_all = Descriptors::of_this_process().idle_connections();
        let idle_per_host = (idle_in_all / policy.providers.len().max(1)).clamp(1, 1024);
        let kept = previous.map(|it| it.providers.clone()).filter(|clients| {
            clients.connect_timeout == connect_timeout
                && clients.idle_connections_max == idle_per_host
        });
        let providers =
            kept.unwrap_or_else(|| Clients::pooled(connect_timeout, idle_per_host).into());
        Ok(Self {
            generation,
            settings,
            tokens,
            providers,
            baseline,
            own,
            schemas: Mutex::default(),
        })
    }

    pub(crate) fn schema(&self, json: &str) -> Result<Arc<InputSchema>, String> {
        if let Some(schema) = locked(&self.schemas).get(json) {
            return Ok(schema.clone());
        }
        let schema = Arc::new(InputSchema::compile(json)?);
        locked(&self.schemas).insert(json.into(), schema.clone());
        Ok(schema)
    }

    /// A host that no provider has is the caller's own text, and may hold personal data.
    pub(crate) fn fit_for_the_log(&self, host: Host) -> Host {
        let is_known = self.generation.policy().providers.values().any(|it| it.host == host);
        let holds_data = || {
            let mut labels = host.as_str().split('.');
            self.baseline.finds_in(host.as_str()) || labels.any(|it| self.baseline.finds_in(it))
        };
        if !is_known && holds_data() { Host::withheld() } else { host }
    }

    pub(crate) fn redacts_for(&self, agent: &AgentName) -> bool {
        let layers = self.generation.agent(agent).map(|it| &it.rules).into_iter().chain([&self
            .generation
            .policy()
            .organization
            .rules]);
        layers
            .flat_map(|it| [it.pii_action, it.response_pii_action])
            .any(|it| it == PiiAction::Redact)
    }

    pub(crate) fn detectors(&self, agent: &AgentName) -> &Detectors {
        self.own.get(agent).unwrap_or(&self.baseline)
    }
}
