//! Asks the MCP servers for their tools, and pins what they say. A server that cannot be reached keeps its
//! last pins, and holds up no other.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::access::Administrator;
use talon_domain::ids::{ActionName, AgentName, Label, Owner};
use talon_domain::policy::Policy;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::findings::{Findings, FindingsByServer, SourceProblem, ToolChange};
use super::survey::{ChangeAllowances, Survey};
use crate::destinations::mcp::listing::PinnedTools;
use crate::destinations::mcp::pool::McpSessions;
use crate::destinations::mcp::unavailable::McpUnavailable;
use crate::destinations::mcp::upstream::{Endpoint, Upstream};
use crate::error::Fault;
use crate::policy::active::Active;
use crate::policy::live::LivePolicy;
use crate::support::{blocking, locked};

/// A notice can be lost, and not every server sends them.
const POLL: Duration = Duration::from_secs(10);
/// A server that sends notices all the time is asked no more often than this.
const NOTICE_INTERVAL: Duration = Duration::from_secs(1);
/// A start or a reload waits this long for servers. A slower one is pinned when it answers.
const PATIENCE: Duration = Duration::from_secs(2);
/// The servers that answer within this of each other share one generation.
const GATHER: Duration = Duration::from_millis(500);
/// A program may have to be downloaded when it first starts.
const PROGRAM_PATIENCE: Duration = Duration::from_secs(60);

/// A server as it is asked. One answer serves all the agents that it cannot tell apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Server {
    endpoint: Endpoint,
    agent: Option<AgentName>,
}

impl Server {
    fn of(upstream: &Upstream) -> Self {
        let agent = upstream.knows_its_agent().then(|| upstream.agent.clone());
        Self { endpoint: upstream.endpoint.clone(), agent }
    }
}

impl fmt::Display for Server {
    /// A URL may hold a token, and is not shown.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.endpoint, &self.agent) {
            (Endpoint::Program { source, .. }, Some(agent)) => {
                write!(f, "source {source} of agent {agent}")
            }
            _ => f.write_str("a remote server"),
        }
    }
}

/// What one agent has from one server.
#[derive(Default)]
struct MappedTools {
    actions: Vec<ActionName>,
    wildcard_sources: Vec<Label>,
    timeout: Duration,
}

struct Answer {
    server: Server,
    tools: Result<PinnedTools, McpUnavailable>,
}

pub(crate) struct Pins {
    policy: Arc<LivePolicy>,
    sessions: Arc<McpSessions>,
    /// These have been asked, and their answers are not pinned yet.
    being_asked: Mutex<BTreeSet<Server>>,
    allowances: Mutex<ChangeAllowances>,
    pub(crate) findings: FindingsByServer,
}

impl Pins {
    pub(crate) fn new(policy: Arc<LivePolicy>, sessions: Arc<McpSessions>) -> Self {
        Self {
            policy,
            sessions,
            being_asked: Mutex::default(),
            allowances: Mutex::default(),
            findings: FindingsByServer::default(),
        }
    }

    /// Puts changes of one agent in force. They are among the findings.
    pub(crate) async fn accept(
        &self,
        by: Administrator,
        name: &AgentName,
        changes: &[ToolChange],
    ) -> Result<(), Fault> {
        let with_changes = |active: &Active| {
            let mut policy = active.generation.policy().clone();
            let agent = policy.agents.get_mut(name)?;
            for change in changes {
                change.apply(agent);
            }
            Some(policy)
        };
        self.policy.amend(by, with_changes).await?;
        self.findings.remove_accepted(changes);
        Ok(())
    }

    pub(crate) async fn keep_refreshing(self: &Arc<Self>) {
        let poll = async {
            loop {
                tokio::time::sleep(POLL).await;
                self.refresh().await;
            }
        };
        let follow_notices = async {
            loop {
                let changed = self.sessions.notices().take().await;
                self.refresh_some(Some(&changed)).await;
                tokio::time::sleep(NOTICE_INTERVAL).await;
            }
        };
        tokio::join!(poll, follow_notices);
    }

    /// Asks every server for its tools, and pins what has changed. Only a server does so.
    pub(crate) async fn refresh(self: &Arc<Self>) {
        self.refresh_some(None).await;
    }

    /// With `only`, it asks just those servers.
    pub(crate) async fn refresh_some(self: &Arc<Self>, only: Option<&BTreeSet<Upstream>>) {
        let Ok(active) = self.policy.active() else { return };
        if !self.policy.serves() {
            return;
        }
        let servers = servers_of(&active);
        self.sessions.close_unneeded(&servers.values().flat_map(BTreeMap::keys).cloned().collect());
        self.findings.keep_only(&servers.keys().cloned().collect());
        let wanted = only.map(|changed| changed.iter().map(Server::of).collect::<BTreeSet<_>>());
        let mut questions = JoinSet::new();
        for (server, mut users) in servers {
            let is_wanted = wanted.as_ref().is_none_or(|wanted| wanted.contains(&server));
            let Some((upstream, mapped)) = users.pop_first().filter(|_| is_wanted) else {
                continue;
            };
            if locked(&self.being_asked).insert(server) {
                questions.spawn(self.clone().ask(upstream, mapped.timeout));
            } else if wanted.is_some() {
                // The answer that is on its way may be from before the change.
                self.sessions.notices().add(&upstream);
            }
        }
        let pinning = tokio::spawn(self.clone().pin_as_they_answer(questions));
        // The task goes on by itself if it takes longer.
        timeout(PATIENCE, pinning).await.ok();
    }

    async fn ask(self: Arc<Self>, upstream: Upstream, timeout: Duration) -> Answer {
        let patience =
            if upstream.is_a_program() { timeout.max(PROGRAM_PATIENCE) } else { timeout };
        let listed = self.sessions.list(&upstream, None, patience).await;
        let listed = listed.map(|session| session.tools);
        let tools = blocking(move || listed.map(|tools| tools.pin_all())).await;
        Answer { server: Server::of(&upstream), tools }
    }

    async fn pin_as_they_answer(self: Arc<Self>, mut questions: JoinSet<Answer>) {
        while let Some(first) = questions.join_next().await {
            let mut answers = Vec::from_iter(first);
            let deadline = Instant::now() + GATHER;
            while let Ok(Some(next)) = timeout_at(deadline, questions.join_next()).await {
                answers.extend(next);
            }
            if let Err(fault) = self
                .policy
                .amend(Administrator::Talon, |active| self.survey(active, &answers))
                .await
            {
                tracing::error!("cannot pin the schemas of MCP tools: {fault}");
            }
            for answer in &answers {
                locked(&self.being_asked).remove(&answer.server);
            }
        }
    }

    /// Stores what the answers leave for an operator, and gives the policy as they leave it, or `None` if they
    /// change nothing. An answer counts only for what leads to its server now.
    fn survey(&self, active: &Active, answers: &[Answer]) -> Option<Policy> {
        let policy = active.generation.policy();
        let servers = servers_of(active);
        let mut allowances = locked(&self.allowances);
        let mut surveyed_agents = BTreeMap::new();
        for Answer { server, tools } in answers {
            let mut findings = Findings::default();
            for (upstream, mapped) in servers.get(server).into_iter().flatten() {
                let name = &upstream.agent;
                match tools {
                    Ok(tools) => mapped.update_by(Survey {
                        organization: &policy.organization,
                        name,
                        agent: surveyed_agents
                            .entry(name.clone())
                            .or_insert_with(|| policy.agents[name].clone()),
                        tools,
                        allowances: &mut allowances,
                        findings: &mut findings,
                    }),
                    Err(why) => mapped.report_unavailable(name, why, &mut findings),
                }
            }
            self.findings.replace(server, findings, tools.as_ref().err());
        }
        surveyed_agents.retain(|name, agent| policy.agents[name] != *agent);
        if surveyed_agents.is_empty() {
            return None;
        }
        let mut policy = policy.clone();
        policy.agents.extend(surveyed_agents);
        Some(policy)
    }
}

impl MappedTools {
    fn update_by(&self, mut survey: Survey<'_>) {
        for action in &self.actions {
            survey.update_action(action);
        }
        for source in &self.wildcard_sources {
            survey.update_source(source);
        }
    }

    fn report_unavailable(&self, agent: &AgentName, why: &McpUnavailable, findings: &mut Findings) {
        for action in &self.actions {
            findings.action_problems.insert((agent.clone(), action.clone()), why.in_words());
        }
        for source in &self.wildcard_sources {
            let problem = SourceProblem {
                agent: agent.clone(),
                source: source.clone(),
                problem: why.in_words(),
            };
            findings.source_problems.insert(problem);
        }
    }
}

/// Every server that the policy names, with what each agent has from it.
fn servers_of(active: &Active) -> BTreeMap<Server, BTreeMap<Upstream, MappedTools>> {
    let mut upstreams = BTreeMap::<Upstream, MappedTools>::new();
    for (agent_name, agent) in &active.generation.policy().agents {
        let owner = Owner { tenant: agent.tenant.clone(), agent: agent_name.clone() };
        for (name, action) in &agent.actions {
            let Some(target) = action.mcp_target() else { continue };
            let mapped =
                upstreams.entry(Upstream::of(active, &owner, Some(name), target)).or_default();
            mapped.actions.push(name.clone());
            mapped.timeout = mapped.timeout.max(target.timeout);
        }
        for (label, source) in &agent.sources {
            let mapped =
                upstreams.entry(Upstream::of(active, &owner, None, &source.template)).or_default();
            mapped.wildcard_sources.push(label.clone());
            mapped.timeout = mapped.timeout.max(source.template.timeout);
        }
    }
    let mut servers = BTreeMap::<Server, BTreeMap<_, _>>::new();
    for (upstream, mapped) in upstreams {
        servers.entry(Server::of(&upstream)).or_default().insert(upstream, mapped);
    }
    servers
}
