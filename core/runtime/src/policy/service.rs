//! What adapters may ask about policy, and the operator's commands that change it.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use talon_domain::command::{Command, Refusal};
use talon_domain::ids::{ActionName, AgentName, Owner, Subject};
use talon_engine::SubmitError;

use super::active::Active;
use super::live::LivePolicy;
use super::pins::findings::{SourceProblem, ToolChange};
use super::pins::service::Pins;
use super::publisher::FileStatus;
use super::rollout::ReloadCause;
use crate::error::Fault;
use crate::ledger::service::{CommandEffect, Ledger};
use crate::permits::rules::AdminPermit;

/// With reloading off, a reload by request can still turn it on. This is how soon that is noticed.
const POLL_WHILE_OFF: Duration = Duration::from_secs(1);

/// A request that comes before the next look loads the model itself.
const MODEL_POLL: Duration = Duration::from_secs(2);

/// The service for the policy in force.
pub struct Policies {
    live: Arc<LivePolicy>,
    pins: Arc<Pins>,
    ledger: Arc<Ledger>,
}

impl Policies {
    /// Reads the files for the first time. If they are broken, the last good generation stays in force,
    /// and a server that has none fails.
    pub(crate) async fn start(
        live: Arc<LivePolicy>,
        pins: Arc<Pins>,
        ledger: Arc<Ledger>,
    ) -> Result<Self, Fault> {
        let policies = Self { live, pins, ledger };
        policies.reload_for(ReloadCause::Routine).await?;
        policies.live.check_started().await?;
        Ok(policies)
    }

    /// The policy in force. A server always has one, and a command has none if the files never loaded.
    /// It is at least as new as it was when the caller's key was checked.
    pub fn active(&self) -> Result<Arc<Active>, Fault> {
        self.live.active()
    }

    /// An agent with its tenant, or the refusal for a name that no agent has.
    pub fn owner(&self, agent: &AgentName) -> Result<Owner, Fault> {
        self.live.owner(agent)
    }

    /// The same after a look at the files, if the agent's may be newer than the last look.
    pub async fn owner_after_reload(
        &self,
        _: &AdminPermit,
        agent: &AgentName,
    ) -> Result<Owner, Fault> {
        let find = || async {
            let owner = self.live.owner(agent).ok();
            owner.ok_or_else(|| SubmitError::Refused(Refusal::AgentNotFound(agent.clone())))
        };
        self.retry_after_reload(find).await
    }

    /// What the last reading of this node's files found.
    pub fn file_status(&self) -> FileStatus {
        self.live.file_status()
    }

    /// Why an action's MCP server, or its tool there, could not be used when it was last asked.
    pub fn source_problem(&self, agent: &AgentName, action: &ActionName) -> Option<String> {
        let active = self.active().ok()?;
        let catalogued = active.generation.agent(agent)?.actions.get(action)?;
        let unmatched = active.generation.unmatched_pattern(agent);
        let unmatched = unmatched.filter(|pattern| pattern.refuses(action, catalogued));
        self.pins.findings.action_problem(agent, action).or(unmatched.map(ToString::to_string))
    }

    /// What keeps the sources that have `tools` from being used, as this node last found them.
    pub fn wildcard_problems(&self, _: &AdminPermit) -> Result<Vec<SourceProblem>, Fault> {
        let mut problems = self.pins.findings.source_problems();
        let active = self.active()?;
        for (name, agent) in &active.generation.policy().agents {
            let Some(unmatched) = active.generation.unmatched_pattern(name) else { continue };
            // The problem belongs to no one source, so it is reported once, under the first.
            let Some(first_source) = agent.sources.keys().next() else { continue };
            problems.push(SourceProblem {
                agent: name.clone(),
                source: first_source.clone(),
                problem: unmatched.to_string(),
            });
        }
        Ok(problems)
    }

    /// The new tools and the new wordings that this node has seen, and that wait for an operator.
    pub fn tool_changes(&self, _: &AdminPermit) -> Vec<ToolChange> {
        self.pins.findings.changes()
    }

    /// The agents that have any such change.
    pub fn agents_with_tool_changes(&self) -> BTreeSet<AgentName> {
        self.pins.findings.agents_with_changes()
    }

    /// Puts in force some of the changes that [`tool_changes`](Self::tool_changes) gave for an agent.
    pub async fn accept_tool_changes(
        &self,
        permit: &AdminPermit,
        agent: &AgentName,
        changes: &[ToolChange],
    ) -> Result<(), Fault> {
        self.pins.accept(permit.administrator(), agent, changes).await
    }

    /// Puts this node's files in force. Broken files are no fault: they are recorded, and show in
    /// [`file_status`](Self::file_status).
    pub async fn reload(&self, permit: &AdminPermit) -> Result<(), Fault> {
        self.reload_for(ReloadCause::Operator(permit.administrator())).await
    }

    /// Enables or disables an agent, whatever its file says. It holds on every node when this returns.
    pub async fn switch_agent(
        &self,
        permit: &AdminPermit,
        agent: AgentName,
        enabled: bool,
    ) -> Result<CommandEffect, Fault> {
        self.submit_about_agent(permit, Command::Switch { agent, enabled }).await
    }

    /// Makes a sandbox an agent's. It is refused if the sandbox is another agent's.
    pub async fn bind(
        &self,
        permit: &AdminPermit,
        agent: AgentName,
        subject: Subject,
    ) -> Result<CommandEffect, Fault> {
        self.submit_about_agent(permit, Command::Bind { agent, subject }).await
    }

    /// Ends a binding that [`bind`](Self::bind) made. One that a file makes can only be ended there.
    pub async fn unbind(
        &self,
        permit: &AdminPermit,
        agent: AgentName,
        subject: Subject,
    ) -> Result<CommandEffect, Fault> {
        self.submit_about_agent(permit, Command::Unbind { agent, subject }).await
    }

    async fn submit_about_agent(
        &self,
        permit: &AdminPermit,
        command: Command,
    ) -> Result<CommandEffect, Fault> {
        self.retry_after_reload(|| self.ledger.submit_by(permit.administrator(), command.clone()))
            .await
    }

    /// Submits a command that names an agent, and again after a reload if the writer does not know the
    /// agent. Its file may be newer than the last look at the files.
    pub(crate) async fn retry_after_reload<T, F: Future<Output = Result<T, SubmitError>>>(
        &self,
        submit: impl Fn() -> F,
    ) -> Result<T, Fault> {
        let watches_files = self.active()?.settings.reload_interval.is_some() && self.live.serves();
        match submit().await {
            Err(SubmitError::Refused(Refusal::AgentNotFound(_))) if watches_files => {
                self.reload_for(ReloadCause::Routine).await?;
                Ok(submit().await?)
            }
            result => Ok(result?),
        }
    }

    pub(crate) async fn reload_for(&self, cause: ReloadCause) -> Result<(), Fault> {
        self.live.load(cause).await?;
        self.pins.refresh().await;
        Ok(())
    }

    pub(crate) async fn catch_up(&self) {
        self.live.catch_up().await;
    }

    /// Keeps the policy up to the files, to the MCP servers and to the other nodes. It never ends.
    pub(crate) async fn keep_current(&self) {
        tokio::join!(
            self.watch_files(),
            self.pins.keep_refreshing(),
            self.follow_other_nodes(),
            self.keep_model_loaded()
        );
    }

    /// Loads the model of each new generation, and tries again if that fails.
    async fn keep_model_loaded(&self) {
        loop {
            if let Ok(slow_detectors) = self.active().map(|active| active.slow_detectors.clone()) {
                slow_detectors.load_model().await;
            }
            tokio::time::sleep(MODEL_POLL).await;
        }
    }

    async fn watch_files(&self) {
        loop {
            let interval = self.active().ok().and_then(|active| active.settings.reload_interval);
            tokio::time::sleep(interval.unwrap_or(POLL_WHILE_OFF)).await;
            if interval.is_some()
                && self.live.files_have_changed().await
                && let Err(fault) = self.reload_for(ReloadCause::Routine).await
            {
                tracing::error!("cannot reload the files: {fault}");
            }
        }
    }

    async fn follow_other_nodes(&self) {
        loop {
            self.ledger.peers().may_have_appended().await;
            self.live.catch_up().await;
        }
    }
}
