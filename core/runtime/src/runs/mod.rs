//! Native runs: starting and ending them. Their model calls take the proxy's way, and their tool
//! calls are operations.

mod checkpoints;
mod dialect;
mod driver;
mod schedule;

use std::sync::Arc;

pub(crate) use schedule::Drivers;
use talon_domain::{
    Actor, Agent, Command, Family, ModelName, Owner, PriceList, Provider, ProviderName, Refusal,
    Rows, Run, RunId, RunRefusal, RunStep, Said, StartRun, VaultEntry,
};

use crate::{Active, Fault, Mode, Talon, random};

const PROMPT_BYTES_MAX: usize = 128 * 1024;

pub struct NewRun {
    pub prompt: String,
    pub provider: Option<ProviderName>,
    pub model: Option<ModelName>,
    /// The same key and prompt give the same run.
    pub idempotency_key: Option<String>,
}

fn lists(provider: &Provider, model: &ModelName) -> bool {
    matches!(&provider.prices, PriceList::Models(prices) if prices.contains_key(model))
        || provider.aliases.contains_key(model)
}

impl Talon {
    /// Also says whether the run is new.
    pub async fn start_run(
        &self,
        (owner, by): (Owner, Actor),
        new: NewRun,
    ) -> Result<(bool, RunId), Fault> {
        let active = self.active()?;
        if self.mode != Mode::Serve {
            return Err(Fault::refused("a run needs a server; start `talon serve`"));
        } else if active.settings.proxy.is_none() {
            return Err(Fault::refused("a run calls a model, and gateway.enabled is false"));
        } else if new.prompt.trim().is_empty() || new.prompt.len() > PROMPT_BYTES_MAX {
            return Err(Fault::refused("a prompt is not empty, and has at most 128 KiB"));
        }
        let agent = active
            .generation
            .agent(&owner.agent)
            .ok_or_else(|| Refusal::AgentNotFound(owner.agent.clone()))?;
        let (provider, model) = self.choose_model(&active, agent, &new).await?;
        let id = new
            .idempotency_key
            .map_or_else(|| RunId(random()), |key| active.generation.run_id(&owner, &key));
        let (checkpoint, bytes) = self.contents.checkpoint(id, None, &Said::Prompt(new.prompt));
        let share = self.share_of_agent(&owner.agent);
        let start = StartRun { id, owner, provider, model, by, checkpoint };
        let command = Command::StartRun(start.into());
        // A repeat must not bring back a prompt that has been erased.
        let entries = if self.run(id).await.is_ok() {
            self.submit_for(&share, command).await?
        } else {
            let to_seal = self.prompt_to_seal(id, checkpoint, bytes);
            self.submit_with_content(share, command, to_seal).await?
        };
        Ok((!entries.is_empty(), id))
    }

    /// What the caller names, or else the agent's file, or else the likeliest. Policy judges it later.
    async fn choose_model(
        &self,
        active: &Active,
        agent: &Agent,
        new: &NewRun,
    ) -> Result<(ProviderName, ModelName), Fault> {
        let policy = active.generation.policy();
        let named = new.provider.as_ref().or(agent.runs.provider.as_ref());
        // The file's model belongs to the file's provider.
        let of_file = agent
            .runs
            .model
            .as_ref()
            .filter(|_| agent.runs.provider.is_none() || named == agent.runs.provider.as_ref());
        let wanted = new.model.as_ref().or(of_file);
        let allowed = [&agent.rules, &policy.organization.rules].map(|it| it.models.allowed.iter());
        let allowed: Vec<ModelName> =
            allowed.into_iter().flatten().filter_map(|it| it.as_str().parse().ok()).collect();
        let mut candidates = Vec::new();
        for (name, provider) in
            policy.providers.iter().filter(|it| named.is_none_or(|named| named == it.0))
        {
            let usual = match provider.family {
                Family::OpenAi | Family::Azure => "gpt-5.4-mini",
                Family::Anthropic => "claude-haiku-4-5",
                Family::Gemini => continue,
            };
            let usual = usual.parse().ok().filter(|it| lists(provider, it));
            let model = wanted
                .or(allowed.iter().find(|it| lists(provider, it)))
                .or(allowed.first())
                .cloned()
                .or(usual);
            let key = provider.secret.as_ref().map(VaultEntry::key);
            let has_key = self
                .engine
                .peek(move |state| key.is_some_and(|it| state.get(&it).is_some()))
                .await?;
            let is_allowed = [&agent.rules, &policy.organization.rules]
                .iter()
                .all(|it| it.providers.is_empty() || it.providers.contains(name));
            candidates.push((
                (!is_allowed, !has_key, !model.as_ref().is_some_and(|it| lists(provider, it))),
                name.clone(),
                model,
            ));
        }
        match candidates.into_iter().min() {
            Some((_, name, Some(model))) => Ok((name, model)),
            Some((_, name, None)) => Err(Fault::refused(format!(
                "name a model of provider {name}, or set policies.runs.model"
            ))),
            None => Err(Fault::refused(
                "a run needs an enabled provider of the openai, azure or anthropic family; see gateway.providers",
            )),
        }
    }

    pub async fn run(&self, id: RunId) -> Result<Run, Fault> {
        let run = self.engine.peek(move |state| state.get(&Run::key(id))).await?;
        Ok(run.ok_or(Refusal::Run(RunRefusal::NotFound))?)
    }

    /// Also withdraws the operation or plan that it waits for.
    pub async fn cancel_run(self: &Arc<Self>, id: RunId) -> Result<(), Fault> {
        Ok(self.engine.submit(Command::Run(id, RunStep::Cancel)).await.map(drop)?)
    }
}
