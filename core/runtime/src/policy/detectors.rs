//! Compiles the patterns of a policy: each distinct set of them once, however many agents have it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use talon_config::{Problem, Settings};
use talon_domain::content::Recognizer;
use talon_domain::ids::{AgentName, Label};
use talon_domain::policy::{Organization, Policy, Rules};
use talon_inspect::{Detectors, Exemptions, InvalidRecognizer, entities_of_detector};

pub(super) struct CompiledDetectors {
    pub(super) baseline: Arc<Detectors>,
    /// Only the agents that add to the baseline's detectors are listed.
    pub(super) own: BTreeMap<AgentName, Arc<Detectors>>,
}

pub(super) fn compile(policy: &Policy, settings: &Settings) -> Result<CompiledDetectors, Problem> {
    let organization = &policy.organization;
    let exemptions = Exemptions::from(&settings.pii_allow);
    let compile = |selection: &Selection<'_>| {
        let compiled = selection.compile(organization, &exemptions);
        compiled.map(Arc::new).map_err(|error| Problem::in_file(&settings.config_file, error))
    };
    let shared = Selection::default().with(&organization.rules);
    let baseline = compile(&shared)?;
    let mut compiled: BTreeMap<Selection<'_>, Arc<Detectors>> = BTreeMap::new();
    let mut own = BTreeMap::new();
    for (name, agent) in &policy.agents {
        let selection = shared.clone().with(&agent.rules);
        if selection == shared {
            continue;
        }
        let detectors = match compiled.get(&selection) {
            Some(same) => same.clone(),
            None => compile(&selection)?,
        };
        compiled.insert(selection, detectors.clone());
        own.insert(name.clone(), detectors);
    }
    Ok(CompiledDetectors { baseline, own })
}

/// The recognizers and optional rules of some layers of policy.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Selection<'a> {
    recognizers: Vec<&'a Recognizer>,
    optional_rules: BTreeSet<&'a Label>,
    trial_recognizers: Vec<&'a Recognizer>,
    trial_rules: BTreeSet<&'a Label>,
}

impl<'a> Selection<'a> {
    fn with(mut self, rules: &'a Rules) -> Self {
        self.recognizers.extend(&rules.recognizers);
        self.optional_rules.extend(&rules.optional_rules);
        self.trial_recognizers.extend(&rules.trial_recognizers);
        self.trial_rules.extend(&rules.trial_rules);
        // A rule that one layer enforces is not on trial.
        self.trial_rules.retain(|rule| !self.optional_rules.contains(rule));
        self
    }

    fn compile(
        &self,
        organization: &Organization,
        exemptions: &Exemptions,
    ) -> Result<Detectors, InvalidRecognizer> {
        let mut recognizers: Vec<Recognizer> = self.recognizers.iter().copied().cloned().collect();
        let mut rules: Vec<Label> = self.optional_rules.iter().copied().cloned().collect();
        let extra = organization.detectors.iter().filter(|detector| !detector.on_trial);
        let enforced = Detectors::new(&recognizers, exemptions)?
            .with_optional_rules(&rules)
            .with_extra_entities(extra.flat_map(entities_of_detector).collect());

        let of_recognizers = self.trial_recognizers.iter().map(|recognizer| &recognizer.name);
        let on_trial: Vec<Label> =
            of_recognizers.chain(self.trial_rules.iter().copied()).cloned().collect();
        if on_trial.is_empty() {
            return Ok(enforced);
        }
        recognizers.extend(self.trial_recognizers.iter().copied().cloned());
        rules.extend(self.trial_rules.iter().copied().cloned());
        let with_trial = Detectors::new(&recognizers, exemptions)?.with_optional_rules(&rules);
        Ok(enforced.with_trial(with_trial, on_trial))
    }
}
