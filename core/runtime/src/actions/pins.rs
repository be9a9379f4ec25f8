//! Keeps the schemas of MCP tools in the generation. A server that cannot be reached keeps its
//! last ones, and holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::{Action, ActionName, AgentName, McpTarget, Owner, Target};
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::source::{Listing, Pin};
use crate::{Active, Mode, Talon, locked};

const POLL: Duration = Duration::from_secs(10);
/// The longest that a start or a reload waits for servers. A slower one is pinned when it answers.
const PATIENCE: Duration = Duration::from_secs(2);
/// The servers that answer within this of each other share one generation.
const GATHER: Duration = Duration::from_millis(500);

/// A server's address and, if that takes a credential, who asks.
type Server = (String, Option<(AgentName, String)>);
type Mapped = Vec<(Owner, ActionName, McpTarget)>;

#[derive(Default)]
pub(crate) struct Pins {
    asked: Mutex<BTreeSet<Server>>,
    problems: Mutex<BTreeMap<(AgentName, ActionName), String>>,
}

fn servers(active: &Active) -> BTreeMap<Server, Mapped> {
    let mut servers = BTreeMap::<_, Mapped>::new();
    for (agent, it) in &active.generation.policy().agents {
        for (name, action) in &it.actions {
            let Target::Mcp(target) = &action.definition.target else { continue };
            let owner = Owner { tenant: it.tenant.clone(), agent: agent.clone() };
            let asker = target.auth.as_ref().map(|it| (agent.clone(), it.secret.to_string()));
            let server = (active.with_query(&target.url, &owner, name), asker);
            servers.entry(server).or_default().push((owner, name.clone(), target.clone()));
        }
    }
    servers
}

impl Talon {
    /// Why an action's MCP server, or its tool there, could not be used when it was last asked.
    pub fn source_problem(&self, agent: &AgentName, action: &ActionName) -> Option<String> {
        locked(&self.pins.problems).get(&(agent.clone(), action.clone())).cloned()
    }

    pub(crate) async fn watch_sources(self: &Arc<Self>) {
        loop {
            tokio::time::sleep(POLL).await;
            self.refresh_pins().await;
        }
    }

    pub(crate) async fn refresh_pins(self: &Arc<Self>) {
        let Some(active) = self.active().ok().filter(|_| self.mode == Mode::Serve) else { return };
        let (talon, mut asking) = (self.clone(), JoinSet::new());
        for (server, mapped) in servers(&active) {
            if locked(&self.pins.asked).insert(server.clone()) {
                asking.spawn(self.clone().ask(server, mapped));
            }
        }
        let pinning = tokio::spawn(async move {
            while let Some(first) = asking.join_next().await {
                let (mut answers, deadline) = (Vec::from_iter(first), Instant::now() + GATHER);
                while let Ok(Some(next)) = timeout_at(deadline, asking.join_next()).await {
                    answers.extend(next);
                }
                talon.pin(answers).await;
            }
        });
        timeout(PATIENCE, pinning).await.ok();
    }

    async fn ask(self: Arc<Self>, server: Server, mapped: Mapped) -> Answer {
        let (owner, _, target) = &mapped[0];
        let listing = match self.key(target.auth.as_ref(), owner).await {
            Ok(key) => {
                self.open_source(server.0.clone(), target, key.as_ref()).await.map(|it| it.1)
            }
            Err(_) => Err("the vault lacks its server's credential"),
        };
        Answer { server, mapped, listing }
    }

    async fn pin(self: &Arc<Self>, answers: Vec<Answer>) {
        let mut pins = Vec::new();
        for Answer { mapped, listing, .. } in &answers {
            for (owner, name, target) in mapped {
                let pin = listing.as_ref().map(|it| it.pin(&target.tool));
                let problem = pin
                    .as_ref()
                    .map_or_else(|it| Some(it.to_string()), |it| it.as_ref().err().cloned());
                let (key, mut problems) =
                    ((owner.agent.clone(), name.clone()), locked(&self.pins.problems));
                if let Some(problem) = problem.as_ref().filter(|it| problems.get(&key) != Some(it))
                {
                    tracing::warn!(agent = %owner.agent, action = %name, "{problem}");
                }
                problems.remove(&key);
                problems.extend(problem.map(|it| (key.clone(), it)));
                pins.extend(pin.ok().map(|it| (key, target, it.unwrap_or_default())));
            }
        }
        let differs = |action: &Action, target: &McpTarget, pin: &Pin| {
            matches!(&action.definition.target, Target::Mcp(it) if it == target)
                && (&action.definition.schema, &action.source_description)
                    != (&pin.schema, &pin.description)
        };
        let amended = self.amend_policy(|policy| {
            pins.retain(|((agent, name), target, pin)| {
                policy
                    .agents
                    .get(agent)
                    .and_then(|it| it.actions.get(name))
                    .is_some_and(|it| differs(it, target, pin))
            });
            let mut policy = (!pins.is_empty()).then(|| policy.clone())?;
            for ((agent, name), _, Pin { schema, description }) in pins {
                let action = policy.agents.get_mut(&agent)?.actions.get_mut(&name)?;
                (action.definition.schema, action.source_description) = (schema, description);
            }
            Some(policy)
        });
        if let Err(fault) = amended.await {
            tracing::error!("cannot pin the schemas of MCP tools: {fault}");
        }
        answers.iter().for_each(|it| _ = locked(&self.pins.asked).remove(&it.server));
    }
}

struct Answer {
    server: Server,
    mapped: Mapped,
    listing: Result<Listing, &'static str>,
}
