//! Starts and cancels runs, and reads their conversations.

use std::sync::Arc;

use talon_domain::access::{Actor, Administrator, UsedKey};
use talon_domain::command::{Command, Refusal};
use talon_domain::ids::{AgentName, ModelName, Owner, ProviderName, RunId};
use talon_domain::run::{Run, RunRefusal, RunStep, Said, StartRun, Transcript};

use super::model_choice::{ModelWish, choose_model};
use super::transcript::read_transcript;
use crate::admission::service::Admission;
use crate::admission::share::Party;
use crate::error::Fault;
use crate::foundation::Foundation;
use crate::ledger::sealing::Sealer;
use crate::ledger::service::Ledger;
use crate::permits::rules::{AdminPermit, AgentOrAdminPermit, AgentPermit, Permit};
use crate::policy::active::Active;
use crate::policy::live::LivePolicy;
use crate::refusals::service::Refusals;
use crate::storage::contents::Contents;
use crate::support::random;

const PROMPT_BYTES_MAX: usize = 128 * 1024;

/// A task for an agent.
pub struct NewRun {
    /// It is not blank, and has at most 128 KiB. It is sealed, and can be erased.
    pub prompt: String,
    /// Without one, the agent's file names the provider, or else Talon takes the likeliest.
    pub provider: Option<ProviderName>,
    /// The same holds for the model.
    pub model: Option<ModelName>,
    /// The same key and prompt give the same run.
    pub idempotency_key: Option<String>,
}

/// A run that is in the log. The leading node carries it out.
pub struct StartedRun {
    pub id: RunId,
    /// It is false if this was a repeat of an earlier request.
    pub is_new: bool,
}

/// Who starts a run.
#[derive(Clone, Copy)]
pub(crate) enum Starter {
    /// The agent does, with this key or from a sandbox.
    Agent(Option<UsedKey>),
    Administrator(Administrator),
}

/// The service for native runs.
pub struct Runs {
    ledger: Arc<Ledger>,
    sealer: Arc<Sealer>,
    policy: Arc<LivePolicy>,
    admission: Arc<Admission>,
    refusals: Arc<Refusals>,
    contents: Contents,
}

impl Runs {
    pub(crate) fn new(foundation: &Foundation) -> Self {
        Self {
            ledger: foundation.ledger.clone(),
            sealer: foundation.sealer.clone(),
            policy: foundation.policy.clone(),
            admission: foundation.admission.clone(),
            refusals: foundation.refusals.clone(),
            contents: foundation.contents.clone(),
        }
    }

    /// Starts a run of the agent's own.
    pub async fn start(&self, permit: &AgentPermit, new: NewRun) -> Result<StartedRun, Fault> {
        self.start_and_count(permit.owner(), Starter::Agent(permit.acting().key), new).await
    }

    /// Starts a run of any agent's. It is held to that agent's policy and budget.
    pub async fn start_for(
        &self,
        permit: &AdminPermit,
        agent: AgentName,
        new: NewRun,
    ) -> Result<StartedRun, Fault> {
        let owner = self.policy.owner(&agent)?;
        self.start_and_count(&owner, Starter::Administrator(permit.administrator()), new).await
    }

    async fn start_and_count(
        &self,
        owner: &Owner,
        starter: Starter,
        new: NewRun,
    ) -> Result<StartedRun, Fault> {
        let started = self.start_as(owner.clone(), starter, new).await;
        started.inspect_err(|fault| self.refusals.count_fault(owner, fault))
    }

    pub(crate) async fn start_as(
        &self,
        owner: Owner,
        starter: Starter,
        new: NewRun,
    ) -> Result<StartedRun, Fault> {
        let active = self.policy.active()?;
        self.check_can_run(&active, &new.prompt)?;
        let Some(agent) = active.generation.agent(&owner.agent) else {
            return Err(Refusal::AgentNotFound(owner.agent).into());
        };
        let wish = ModelWish { provider: new.provider.as_ref(), model: new.model.as_ref() };
        let chosen = choose_model(&self.ledger, active.generation.policy(), agent, wish).await?;
        let id = match &new.idempotency_key {
            Some(key) => active.generation.run_id(&owner, key),
            None => RunId(random()),
        };
        let prompt = self.contents.new_checkpoint(id, None, &Said::Prompt(new.prompt));
        let share = self.admission.share_of_agent(&owner.agent);
        let (by, key, administrator) = match starter {
            Starter::Agent(key) => (Actor::Agent, key, None),
            Starter::Administrator(administrator) => (Actor::Admin, None, Some(administrator)),
        };
        let request = StartRun {
            id,
            owner,
            key,
            provider: chosen.provider,
            model: chosen.model,
            by,
            checkpoint: prompt.id,
        };
        // A repeat must not bring back a prompt that has been erased.
        let is_known = self.ledger.row(Run::key(id)).await?.is_some();
        let to_seal = if is_known { None } else { Some(prompt) };
        let effect = self.sealer.start_run(share, request, administrator, to_seal).await?;
        Ok(StartedRun { id, is_new: effect.is_recorded() })
    }

    fn check_can_run(&self, active: &Active, prompt: &str) -> Result<(), Fault> {
        let problem = if !self.policy.serves() {
            "a run needs a server; start `talon serve`"
        } else if active.settings.proxy.is_none() {
            "a run calls a model, and gateway.enabled is false"
        } else if prompt.trim().is_empty() || prompt.len() > PROMPT_BYTES_MAX {
            "a prompt is not empty, and has at most 128 KiB"
        } else {
            return Ok(());
        };
        Err(Fault::invalid_request(problem))
    }

    /// Ends a run, and withdraws the operation or plan that it waits for.
    pub async fn cancel(&self, permit: &AgentOrAdminPermit, id: RunId) -> Result<(), Fault> {
        check_covers(permit, &self.ledger.run(id).await?)?;
        self.ledger.submit(permit.attribute(Command::Run(id, RunStep::Cancel))).await?;
        Ok(())
    }

    /// Reads a run's conversation, which is `None` once it is erased. An approver gets no such permit: they
    /// see the plan or the values that are put to them, and no more.
    pub async fn transcript(
        &self,
        permit: &AgentOrAdminPermit,
        run: &Run,
    ) -> Result<Option<Transcript>, Fault> {
        check_covers(permit, run)?;
        self.transcript_for(permit.read().caller().party(), run).await
    }

    pub(crate) async fn transcript_for(
        &self,
        party: Party,
        run: &Run,
    ) -> Result<Option<Transcript>, Fault> {
        let share = self.admission.share_of(party);
        read_transcript(&share, &self.contents, run).await
    }
}

fn check_covers(permit: &AgentOrAdminPermit, run: &Run) -> Result<(), Refusal> {
    if permit.read().covers(&run.task.owner) { Ok(()) } else { Err(RunRefusal::NotFound.into()) }
}
