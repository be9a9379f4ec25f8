//! Validates `gateway.models`, the names that the proxy serves at its root address.

use std::collections::BTreeMap;
use std::time::Duration;

use talon_domain::cloud_names::{may_be_claude, names_its_publisher};
use talon_domain::family::Family;
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::policy::{NamedModel, Provider, Target};

use crate::files::config::{ModelBlock, TargetBlock};
use crate::gateway::GatewayReader;

const NAMES_MAX: usize = 1024;
const TARGETS_MAX: usize = 16;
const WEIGHT_MAX: u32 = 1_000_000;
const REST_DEFAULT: Duration = Duration::from_secs(30);
const REST_MAX: Duration = Duration::from_secs(3600);

type Providers = BTreeMap<ProviderName, Option<Provider>>;

impl GatewayReader<'_> {
    pub(crate) fn model_names(
        &mut self,
        blocks: BTreeMap<ModelName, ModelBlock>,
        providers: &Providers,
    ) -> BTreeMap<ModelName, NamedModel> {
        let mut models = BTreeMap::new();
        if blocks.len() > NAMES_MAX {
            self.fail("gateway.models", format!("at most {NAMES_MAX}"));
            return models;
        }
        for (name, block) in blocks {
            let key = format!("gateway.models.{name}");
            let rest = block.rest.map_or(REST_DEFAULT, |span| span.0);
            if rest > REST_MAX {
                self.fail(&format!("{key}.rest"), "expected at most 1h");
            }
            if !(1..=TARGETS_MAX).contains(&block.targets.len()) {
                self.fail(&key, format!("expected 1 to {TARGETS_MAX} targets"));
                continue;
            }
            let targets = self.targets(block.targets, providers, &key);
            if !targets.is_empty() {
                models.insert(name, NamedModel { targets, rest });
            }
        }
        models
    }

    /// A provider that is turned off is left out, so that one edit takes it out of every name.
    fn targets(
        &mut self,
        blocks: Vec<TargetBlock>,
        providers: &Providers,
        key: &str,
    ) -> Vec<Target> {
        let mut targets: Vec<Target> = Vec::new();
        for (index, TargetBlock { provider, model, weight }) in blocks.into_iter().enumerate() {
            let key = format!("{key}.targets.{index}");
            let target = Target { provider: provider.0, model, weight: weight.unwrap_or(1) };
            let name = &target.provider;
            let is_repeated =
                |other: &Target| other.provider == *name && other.model == target.model;
            match providers.get(name) {
                None => self.fail(&key, format!("{name} is not under gateway.providers")),
                Some(None) => {
                    self.warn(&key, format!("{name} is not enabled, so this target is not used"))
                }
                Some(Some(provider))
                    if provider.family == Family::Vertex && provider.vertex_place.is_none() =>
                {
                    self.fail(
                        &key,
                        format!("{name} needs `project` and `location` to be a target"),
                    );
                }
                Some(Some(provider)) if lacks_its_publisher(provider, &target.model) => {
                    self.fail(
                        &format!("{key}.model"),
                        "at Vertex, any model but Claude needs its publisher, as in google/gemini-2.5-flash",
                    );
                }
                _ if targets.iter().any(is_repeated) => {
                    self.fail(&key, "this target is listed already")
                }
                _ if target.weight > WEIGHT_MAX => {
                    self.fail(&format!("{key}.weight"), format!("expected 0 to {WEIGHT_MAX}"));
                }
                _ => targets.push(target),
            }
        }
        targets
    }
}

/// Whether this is a model at Vertex that neither Messages nor Chat Completions could reach.
fn lacks_its_publisher(provider: &Provider, model: &ModelName) -> bool {
    provider.family == Family::Vertex
        && !may_be_claude(Family::Vertex, model.as_str())
        && !names_its_publisher(model.as_str())
}
