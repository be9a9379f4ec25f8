//! The models that may answer a run: its own, and its provider's fallbacks. Each has a format of its own.

use talon_domain::ids::ProviderName;
use talon_domain::policy::{Policy, Provider};
use talon_domain::run::{Task, Transcript};
use talon_inspect::providers::RunModel;

pub(super) struct Chain<'a> {
    pub(super) primary: RunModel<'a>,
    pub(super) fallbacks: Vec<Fallback<'a>>,
}

pub(super) struct Fallback<'a> {
    /// The first fallback is at 1.
    pub(super) position: usize,
    pub(super) provider: &'a ProviderName,
    pub(super) model: RunModel<'a>,
}

impl<'a> Chain<'a> {
    pub(super) fn of(
        policy: &'a Policy,
        task: &Task,
        primary: &'a Provider,
        transcript: &Transcript,
    ) -> Self {
        let mut fallbacks = Vec::new();
        for (index, (name, model)) in primary.fallbacks.iter().enumerate() {
            let Some(provider) = policy.providers.get(name) else { continue };
            let model = model.as_ref().unwrap_or(&task.model);
            let model = RunModel::new(name, provider, model, transcript);
            fallbacks.push(Fallback { position: index + 1, provider: name, model });
        }
        Self { primary: RunModel::new(&task.provider, primary, &task.model, transcript), fallbacks }
    }

    /// The model whose request went to the provider at this position. A fallback that a reload has only
    /// just added got the primary's.
    pub(super) fn model_at(&mut self, position: usize) -> &mut RunModel<'a> {
        match self.fallbacks.iter_mut().find(|fallback| fallback.position == position) {
            Some(fallback) => &mut fallback.model,
            None => &mut self.primary,
        }
    }
}
