//! Asks the MCP servers for their tools, and pins what they say. A server that cannot be reached keeps its
//! last pins, and holds up no other.
//!
//! What waits for an operator is kept in memory only. A server can change it at every listing, and must not
//! be able to make the log grow.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use talon_domain::ids::{ActionName, AgentName, Label, Owner};
use talon_domain::policy::Policy;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};

use super::survey::{Findings, Problem, Survey, ToolChange, Troubled};
use crate::destinations::mcp::listing::ToolList;
use crate::destinations::mcp::pool::McpSessions;
use crate::destinations::mcp::unavailable::McpUnavailable;
use crate::destinations::mcp::upstream::{Endpoint, Upstream};
use crate::error::Fault;
use crate::policy::active::Active;
use crate::policy::live::LivePolicy;
use crate::support::locked;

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
struct Server {
    endpoint: Endpoint,
    agent: Option<AgentName>,
}

impl Server {
    fn of(upstream: &Upstream) -> Self {
        let agent = upstream.knows_its_agent().then(|| upstream.agent.clone());
        Self { endpoint: upstream.endpoint.clone(), agent }
    }
}

/// What one agent has from one server.
#[derive(Default)]
struct Uses {
    actions: Vec<ActionName>,
    wildcard_sources: Vec<Label>,
    timeout: Duration,
}

struct Answer {
    server: Server,
    tools: Result<ToolList, McpUnavailable>,
}

/// Why a source with `tools` cannot be used, or one of its tools cannot become an action.
pub struct SourceProblem {
    pub agent: AgentName,
    pub source: Label,
    pub problem: String,
}

pub(crate) struct Pins {
    policy: Arc<LivePolicy>,
    sessions: Arc<McpSessions>,
    /// These have been asked, and their answers are not pinned yet.
    being_asked: Mutex<BTreeSet<Server>>,
    findings: Mutex<BTreeMap<Server, Findings>>,
}

impl Pins {
    pub(crate) fn new(policy: Arc<LivePolicy>, sessions: Arc<McpSessions>) -> Self {
        Self { policy, sessions, being_asked: Mutex::default(), findings: Mutex::default() }
    }

    pub(crate) fn action_problem(&self, agent: &AgentName, action: &ActionName) -> Option<String> {
        let troubled = Troubled::Action(action.clone());
        let findings = locked(&self.findings);
        let mut problems = findings.values().flat_map(|found| &found.problems);
        let found =
            problems.find(|problem| problem.agent == *agent && problem.troubled == troubled);
        found.map(|problem| problem.words.clone())
    }

    pub(crate) fn source_problems(&self) -> Vec<SourceProblem> {
        let mut of_sources = Vec::new();
        for problem in locked(&self.findings).values().flat_map(|found| &found.problems) {
            if let Problem { agent, troubled: Troubled::Source(source), words } = problem.clone() {
                of_sources.push(SourceProblem { agent, source, problem: words });
            }
        }
        of_sources
    }

    pub(crate) fn changes(&self) -> Vec<ToolChange> {
        locked(&self.findings).values().flat_map(|found| found.changes.clone()).collect()
    }

    pub(crate) fn agents_with_changes(&self) -> BTreeSet<AgentName> {
        let findings = locked(&self.findings);
        findings
            .values()
            .flat_map(|found| &found.changes)
            .map(|change| change.agent.clone())
            .collect()
    }

    /// Puts changes of one agent in force. They are those that [`changes`](Self::changes) gave.
    pub(crate) async fn accept(
        &self,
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
        self.policy.amend(with_changes).await?;
        let is_accepted = |held: &ToolChange| {
            held.agent == *name && changes.iter().any(|change| change.action == held.action)
        };
        for found in locked(&self.findings).values_mut() {
            found.changes.retain(|held| !is_accepted(held));
        }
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
        let upstreams = upstreams_of(&active);
        self.forget_all_but(&upstreams);
        let wanted = only.map(|changed| changed.iter().map(Server::of).collect::<BTreeSet<_>>());
        let mut seen = BTreeSet::new();
        let mut questions = JoinSet::new();
        for (upstream, uses) in upstreams {
            let server = Server::of(&upstream);
            let is_wanted = wanted.as_ref().is_none_or(|wanted| wanted.contains(&server));
            if !is_wanted || !seen.insert(server.clone()) {
                continue;
            }
            if locked(&self.being_asked).insert(server) {
                questions.spawn(self.clone().ask(upstream, uses.timeout));
            } else if wanted.is_some() {
                // The answer that is on its way may be from before the change.
                self.sessions.notices().add(&upstream);
            }
        }
        let pinning = tokio::spawn(self.clone().pin_as_they_answer(questions));
        // The task goes on by itself if it takes longer.
        timeout(PATIENCE, pinning).await.ok();
    }

    fn forget_all_but(&self, upstreams: &BTreeMap<Upstream, Uses>) {
        self.sessions.close_unneeded(&upstreams.keys().cloned().collect());
        let servers: BTreeSet<_> = upstreams.keys().map(Server::of).collect();
        locked(&self.findings).retain(|server, _| servers.contains(server));
    }

    async fn ask(self: Arc<Self>, upstream: Upstream, timeout: Duration) -> Answer {
        let patience =
            if upstream.is_a_program() { timeout.max(PROGRAM_PATIENCE) } else { timeout };
        let listed = self.sessions.list(&upstream, None, patience).await;
        Answer { server: Server::of(&upstream), tools: listed.map(|listed| listed.tools) }
    }

    async fn pin_as_they_answer(self: Arc<Self>, mut questions: JoinSet<Answer>) {
        while let Some(first) = questions.join_next().await {
            let mut answers = Vec::from_iter(first);
            let deadline = Instant::now() + GATHER;
            while let Ok(Some(next)) = timeout_at(deadline, questions.join_next()).await {
                answers.extend(next);
            }
            if let Err(fault) =
                self.policy.amend(|active| self.with_answers(active, &answers)).await
            {
                tracing::error!("cannot pin the schemas of MCP tools: {fault}");
            }
            for answer in &answers {
                locked(&self.being_asked).remove(&answer.server);
            }
        }
    }

    /// Gives the policy as the answers leave it, or `None` if they change nothing. An answer counts only for
    /// what leads to its server now.
    fn with_answers(&self, active: &Active, answers: &[Answer]) -> Option<Policy> {
        let policy = active.generation.policy();
        let upstreams = upstreams_of(active);
        let mut surveyed_agents = BTreeMap::new();
        for Answer { server, tools } in answers {
            let mut findings = Findings::default();
            for (upstream, uses) in
                upstreams.iter().filter(|(upstream, _)| Server::of(upstream) == *server)
            {
                let name = &upstream.agent;
                let tools = match tools {
                    Ok(tools) => tools,
                    Err(why) => {
                        findings.problems.extend(uses.all_troubled_by(name, why));
                        continue;
                    }
                };
                let agent = surveyed_agents
                    .entry(name.clone())
                    .or_insert_with(|| policy.agents[name].clone());
                let organization = &policy.organization;
                let mut survey =
                    Survey { organization, name, agent, tools, findings: &mut findings };
                for action in &uses.actions {
                    survey.update_action(action);
                }
                for source in &uses.wildcard_sources {
                    survey.update_source(source);
                }
            }
            self.keep_findings(server, findings, tools.as_ref().err());
        }
        surveyed_agents.retain(|name, agent| policy.agents[name] != *agent);
        if surveyed_agents.is_empty() {
            return None;
        }
        let mut policy = policy.clone();
        policy.agents.extend(surveyed_agents);
        Some(policy)
    }

    /// Tells the operator of what is new in them. A server that has not answered keeps its waiting changes.
    fn keep_findings(
        &self,
        server: &Server,
        mut findings: Findings,
        failure: Option<&McpUnavailable>,
    ) {
        let mut all = locked(&self.findings);
        let earlier = all.remove(server).unwrap_or_default();
        let new_problems =
            findings.problems.iter().filter(|problem| !earlier.problems.contains(problem));
        let mut has_new_problem = false;
        for Problem { agent, troubled, words } in new_problems {
            has_new_problem = true;
            match troubled {
                Troubled::Action(action) => tracing::warn!(%agent, %action, "{words}"),
                Troubled::Source(source) => tracing::warn!(%agent, %source, "{words}"),
            }
        }
        if has_new_problem && let Some(McpUnavailable::ProgramFailed { output }) = failure {
            tracing::warn!("the program's output was {output:?}");
        }
        for ToolChange { agent, action, .. } in &findings.changes {
            if !earlier.changes.iter().any(|held| held.agent == *agent && held.action == *action) {
                tracing::warn!(%agent, %action, "its server has changed it; see `talon actions changes`");
            }
        }
        if failure.is_some() {
            findings.changes = earlier.changes;
        }
        all.insert(server.clone(), findings);
    }
}

impl Uses {
    fn all_troubled_by(&self, agent: &AgentName, why: &McpUnavailable) -> Vec<Problem> {
        let actions = self.actions.iter().cloned().map(Troubled::Action);
        let sources = self.wildcard_sources.iter().cloned().map(Troubled::Source);
        let problem = |troubled| Problem { agent: agent.clone(), troubled, words: why.in_words() };
        actions.chain(sources).map(problem).collect()
    }
}

fn upstreams_of(active: &Active) -> BTreeMap<Upstream, Uses> {
    let mut upstreams = BTreeMap::<Upstream, Uses>::new();
    for (agent_name, agent) in &active.generation.policy().agents {
        let owner = Owner { tenant: agent.tenant.clone(), agent: agent_name.clone() };
        for (name, action) in &agent.actions {
            let Some(target) = action.mcp_target() else { continue };
            let uses =
                upstreams.entry(Upstream::of(active, &owner, Some(name), target)).or_default();
            uses.actions.push(name.clone());
            uses.timeout = uses.timeout.max(target.timeout);
        }
        for (label, source) in &agent.sources {
            let uses =
                upstreams.entry(Upstream::of(active, &owner, None, &source.template)).or_default();
            uses.wildcard_sources.push(label.clone());
            uses.timeout = uses.timeout.max(source.template.timeout);
        }
    }
    upstreams
}
