//! Chooses a new run's provider and model: what the caller names, or else what the agent's file names,
//! or else the likeliest to work. Policy judges the choice later, with each call.

use talon_domain::family::Family;
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::money::PriceList;
use talon_domain::policy::{Agent, Policy, Provider};
use talon_domain::state::VaultEntry;
use talon_inspect::providers;

use crate::error::Fault;
use crate::ledger::service::Ledger;

/// What the caller has named.
pub(super) struct ModelWish<'a> {
    pub(super) provider: Option<&'a ProviderName>,
    pub(super) model: Option<&'a ModelName>,
}

pub(super) struct ChosenModel {
    pub(super) provider: ProviderName,
    pub(super) model: ModelName,
}

/// The least candidate wins, so the fields come in the order of their weight.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    is_forbidden: bool,
    /// A Gemini provider is taken only for a model that it lists, or if there is no other. Adding one for
    /// the proxy must not move the runs that name no provider.
    is_last_resort: bool,
    lacks_key: bool,
    lacks_price: bool,
    provider: ProviderName,
    model: Option<ModelName>,
}

pub(super) async fn choose_model(
    ledger: &Ledger,
    policy: &Policy,
    agent: &Agent,
    wish: ModelWish<'_>,
) -> Result<ChosenModel, Fault> {
    let wanted_provider = wish.provider.or(agent.runs.provider.as_ref());
    let mut wanted_model = wish.model;
    // The file's model belongs to the file's provider.
    if agent.runs.provider.is_none() || wanted_provider == agent.runs.provider.as_ref() {
        wanted_model = wanted_model.or(agent.runs.model.as_ref());
    }
    let allowed_models = allowed_by_name(policy, agent);
    let mut candidates = Vec::new();
    for (name, provider) in &policy.providers {
        let Some(usual_model) = providers::usual_run_model(provider.family) else { continue };
        if wanted_provider.is_some_and(|wanted| wanted != name) {
            continue;
        }
        let model = match wanted_model {
            Some(wanted) => Some(wanted.clone()),
            None => likeliest_model(provider, &allowed_models, usual_model),
        };
        let lists_wanted_model = wanted_model.is_some_and(|model| lists(provider, model));
        candidates.push(Candidate {
            is_forbidden: !may_use(policy, agent, name),
            is_last_resort: provider.family == Family::Gemini && !lists_wanted_model,
            lacks_key: !has_key(ledger, provider).await?,
            lacks_price: !model.as_ref().is_some_and(|model| lists(provider, model)),
            provider: name.clone(),
            model,
        });
    }
    match candidates.into_iter().min() {
        Some(Candidate { provider, model: Some(model), .. }) => Ok(ChosenModel { provider, model }),
        Some(Candidate { provider, model: None, .. }) => Err(Fault::invalid_request(format!(
            "name a model of provider {provider}, or set policies.runs.model"
        ))),
        None => Err(Fault::invalid_request(format!(
            "a run needs an enabled provider of the {} family; see gateway.providers",
            providers::run_families_in_words()
        ))),
    }
}

/// The entries of the lists of allowed models that are a model's name, and no pattern.
fn allowed_by_name(policy: &Policy, agent: &Agent) -> Vec<ModelName> {
    let entries =
        agent.rules.models.allowed.iter().chain(&policy.organization.rules.models.allowed);
    entries.filter_map(|entry| entry.as_str().parse().ok()).collect()
}

fn likeliest_model(provider: &Provider, allowed: &[ModelName], usual: &str) -> Option<ModelName> {
    let allowed_and_listed = allowed.iter().find(|model| lists(provider, model));
    if let Some(model) = allowed_and_listed.or(allowed.first()) {
        return Some(model.clone());
    }
    usual.parse().ok().filter(|model| lists(provider, model))
}

fn lists(provider: &Provider, model: &ModelName) -> bool {
    matches!(&provider.prices, PriceList::Models(prices) if prices.contains_key(model))
        || provider.aliases.contains_key(model)
}

fn may_use(policy: &Policy, agent: &Agent, provider: &ProviderName) -> bool {
    let layers = [&agent.rules, &policy.organization.rules];
    layers.iter().all(|rules| rules.providers.is_empty() || rules.providers.contains(provider))
}

async fn has_key(ledger: &Ledger, provider: &Provider) -> Result<bool, Fault> {
    let Some(name) = &provider.secret else { return Ok(false) };
    Ok(ledger.row(VaultEntry::key(name)).await?.is_some())
}
