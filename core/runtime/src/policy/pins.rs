//! Keeps the schemas of MCP tools in the generation. A server that cannot be reached keeps its
//! last ones, and holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::action::{McpTarget, Target};
use talon_domain::ids::{ActionName, AgentName, Owner, SecretName};
use talon_domain::policy::Policy;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::active::Active;
use super::live::LivePolicy;
use crate::destinations::mcp::{Pin, ToolList};
use crate::destinations::service::Destinations;
use crate::support::locked;

const POLL: Duration = Duration::from_secs(10);
/// A start or a reload waits this long for servers. A slower one is pinned when it answers.
const PATIENCE: Duration = Duration::from_secs(2);
/// The servers that answer within this of each other share one generation.
const GATHER: Duration = Duration::from_millis(500);

/// One question to one server. A server that takes a credential may show each agent other tools.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ToolSource {
    url: String,
    credential: Option<(AgentName, SecretName)>,
}

/// An action that is a server's tool.
struct MappedAction {
    owner: Owner,
    name: ActionName,
    target: McpTarget,
}

struct SourceAnswer {
    source: ToolSource,
    actions: Vec<MappedAction>,
    tools: Result<ToolList, &'static str>,
}

pub(crate) struct Pins {
    policy: Arc<LivePolicy>,
    destinations: Arc<Destinations>,
    /// These have been asked, and their answers are not pinned yet.
    being_asked: Mutex<BTreeSet<ToolSource>>,
    problems: Mutex<BTreeMap<(AgentName, ActionName), String>>,
}

impl Pins {
    pub(crate) fn new(policy: Arc<LivePolicy>, destinations: Arc<Destinations>) -> Self {
        Self { policy, destinations, being_asked: Mutex::default(), problems: Mutex::default() }
    }

    pub(super) fn problem(&self, agent: &AgentName, action: &ActionName) -> Option<String> {
        locked(&self.problems).get(&(agent.clone(), action.clone())).cloned()
    }

    pub(super) async fn keep_refreshing(self: &Arc<Self>) {
        loop {
            tokio::time::sleep(POLL).await;
            self.refresh().await;
        }
    }

    /// Asks every server for its tools, and pins what has changed. Only a server does so.
    pub(crate) async fn refresh(self: &Arc<Self>) {
        let Ok(active) = self.policy.active() else { return };
        if !self.policy.serves() {
            return;
        }
        let mut questions = JoinSet::new();
        for (source, actions) in sources_of(&active) {
            if locked(&self.being_asked).insert(source.clone()) {
                questions.spawn(self.clone().ask(source, actions));
            }
        }
        let pinning = tokio::spawn(self.clone().pin_as_they_answer(questions));
        // The task goes on by itself if it takes longer.
        timeout(PATIENCE, pinning).await.ok();
    }

    async fn ask(self: Arc<Self>, source: ToolSource, actions: Vec<MappedAction>) -> SourceAnswer {
        let MappedAction { owner, target, .. } = &actions[0];
        let tools = match self.destinations.credential(target.auth.as_ref(), owner).await {
            Ok(credential) => {
                let url = source.url.clone();
                let opened = self.destinations.open_mcp(url, target, credential.as_ref()).await;
                opened.map(|session| session.tools)
            }
            Err(_) => Err("the vault lacks its server's credential"),
        };
        SourceAnswer { source, actions, tools }
    }

    async fn pin_as_they_answer(self: Arc<Self>, mut questions: JoinSet<SourceAnswer>) {
        while let Some(first) = questions.join_next().await {
            let mut answers = Vec::from_iter(first);
            let deadline = Instant::now() + GATHER;
            while let Ok(Some(next)) = timeout_at(deadline, questions.join_next()).await {
                answers.extend(next);
            }
            self.pin(&answers).await;
            for answer in &answers {
                locked(&self.being_asked).remove(&answer.source);
            }
        }
    }

    async fn pin(&self, answers: &[SourceAnswer]) {
        let mut pins = Vec::new();
        for answer in answers {
            for action in &answer.actions {
                match answer.tools.as_ref().map(|tools| tools.pin(&action.target.tool)) {
                    Ok(Ok(pin)) => {
                        self.clear_problem(action);
                        pins.push((action, pin));
                    }
                    // The server has answered and has no usable tool, so the old schema goes.
                    Ok(Err(problem)) => {
                        self.report_problem(action, problem);
                        pins.push((action, Pin::default()));
                    }
                    Err(problem) => self.report_problem(action, problem.to_string()),
                }
            }
        }
        if let Err(fault) = self.policy.amend(|policy| with_pins(policy, pins)).await {
            tracing::error!("cannot pin the schemas of MCP tools: {fault}");
        }
    }

    fn clear_problem(&self, action: &MappedAction) {
        locked(&self.problems).remove(&(action.owner.agent.clone(), action.name.clone()));
    }

    fn report_problem(&self, action: &MappedAction, problem: String) {
        let key = (action.owner.agent.clone(), action.name.clone());
        let earlier = locked(&self.problems).insert(key, problem.clone());
        if earlier.as_ref() != Some(&problem) {
            tracing::warn!(agent = %action.owner.agent, action = %action.name, "{problem}");
        }
    }
}

fn sources_of(active: &Active) -> BTreeMap<ToolSource, Vec<MappedAction>> {
    let mut sources = BTreeMap::<ToolSource, Vec<MappedAction>>::new();
    for (agent_name, agent) in &active.generation.policy().agents {
        for (name, action) in &agent.actions {
            let Target::Mcp(target) = &action.definition.target else { continue };
            let owner = Owner { tenant: agent.tenant.clone(), agent: agent_name.clone() };
            let source = ToolSource {
                url: active.url_with_query(&target.url, &owner, name),
                credential: target
                    .auth
                    .as_ref()
                    .map(|auth| (agent_name.clone(), auth.secret.clone())),
            };
            let mapped = MappedAction { owner, name: name.clone(), target: target.clone() };
            sources.entry(source).or_default().push(mapped);
        }
    }
    sources
}

/// Gives the policy with these pins, or `None` if it has them all.
fn with_pins(policy: &Policy, mut pins: Vec<(&MappedAction, Pin)>) -> Option<Policy> {
    pins.retain(|(action, pin)| is_a_change(policy, action, pin));
    if pins.is_empty() {
        return None;
    }
    let mut policy = policy.clone();
    for (mapped, pin) in pins {
        let action = policy.agents.get_mut(&mapped.owner.agent)?.actions.get_mut(&mapped.name)?;
        action.definition.schema = pin.schema;
        action.source_description = pin.description;
    }
    Some(policy)
}

/// A pin counts only if its action still leads to the tool that was asked about.
fn is_a_change(policy: &Policy, mapped: &MappedAction, pin: &Pin) -> bool {
    let agent = policy.agents.get(&mapped.owner.agent);
    let Some(action) = agent.and_then(|agent| agent.actions.get(&mapped.name)) else {
        return false;
    };
    matches!(&action.definition.target, Target::Mcp(target) if *target == mapped.target)
        && (action.definition.schema != pin.schema || action.source_description != pin.description)
}
