//! Turns LiteLLM's `model_prices_and_context_window.json` into a price file of Talon's.

mod entry;

use std::collections::BTreeMap;

use serde_json::Value;
use talon_domain::cloud_names::priced_names;
use talon_domain::family::Family;
use talon_domain::ids::{ModelName, ProviderName};
use talon_domain::snapshot::undated;

use self::entry::Entry;

/// LiteLLM's prices, as its file has them.
pub struct LiteLlmPrices {
    entries: serde_json::Map<String, Value>,
}

/// The models of one provider that could be imported.
pub struct ImportedModels {
    /// Each model's line of a price file.
    models: BTreeMap<ModelName, String>,
    left_out: usize,
}

impl LiteLlmPrices {
    /// The file had under 6 MiB when this was set.
    pub const FILE_BYTES_MAX: u64 = 64 * 1024 * 1024;

    /// Reads the file. An error says what is wrong with it.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        let entries: serde_json::Map<String, Value> = serde_json::from_str(&text)
            .map_err(|error| format!("it is not a JSON object of models: {error}"))?;
        if !entries.values().any(|entry| entry["litellm_provider"].is_string()) {
            return Err("it is not LiteLLM's price file: no entry has a `litellm_provider`".into());
        }
        Ok(Self { entries })
    }

    /// The models that LiteLLM lists under this `litellm_provider`, and that Talon can price.
    pub fn models_of(&self, provider: &str) -> ImportedModels {
        let mut models = BTreeMap::new();
        let mut left_out = 0;
        let cloud = cloud_named(provider);
        for (key, entry) in &self.entries {
            let owner = entry["litellm_provider"].as_str().unwrap_or_default();
            if !is_listed_under(owner, provider) {
                continue;
            }
            let prefix = if cloud == Some(Family::Vertex) { "vertex_ai" } else { owner };
            let below_provider = key.strip_prefix(prefix).and_then(|rest| rest.strip_prefix('/'));
            // At Bedrock, such a key has the price in one region or under a commitment.
            if cloud == Some(Family::Bedrock) && below_provider.unwrap_or(key).contains('/') {
                continue;
            }
            let name = below_provider.unwrap_or(key).parse::<ModelName>();
            let (Ok(name), Some(line)) = (name, Entry(entry).line()) else {
                left_out += 1;
                continue;
            };
            // A model may be listed twice. The entry that names its provider is the more exact.
            if below_provider.is_some() || !models.contains_key(&name) {
                models.insert(name, line);
            }
        }
        // Without an entry of its own, a snapshot follows its model, also when the operator's file
        // gives that another price.
        let all = models.clone();
        models.retain(|name, line| {
            let model = undated(name.as_str());
            model == name.as_str() || all.get(model) != Some(line)
        });
        if let Some(cloud) = cloud {
            drop_implied_entries(&mut models, cloud);
        }
        ImportedModels { models, left_out }
    }
}

fn cloud_named(provider: &str) -> Option<Family> {
    match &*provider.to_lowercase() {
        "bedrock" => Some(Family::Bedrock),
        "vertex" | "vertex_ai" => Some(Family::Vertex),
        _ => None,
    }
}

/// LiteLLM spreads each cloud's models over several providers.
fn is_listed_under(owner: &str, provider: &str) -> bool {
    match cloud_named(provider) {
        Some(Family::Bedrock) => matches!(owner, "bedrock" | "bedrock_converse"),
        Some(_) => owner.starts_with("vertex_ai"),
        None => owner.trim_start_matches("text-completion-").eq_ignore_ascii_case(provider),
    }
}

/// A cloud's model has many names. One that gets the same price without an entry needs none.
fn drop_implied_entries(models: &mut BTreeMap<ModelName, String>, cloud: Family) {
    let all = models.clone();
    models.retain(|name, line| {
        let others = priced_names(cloud, name.as_str());
        let mut others = others.iter().filter(|other| *other != name.as_str());
        others.find_map(|other| all.get(other.as_str())) != Some(line)
    });
}

impl ImportedModels {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.models.len()
    }

    /// How many of the provider's entries are of no model that Talon can call and price.
    pub fn left_out(&self) -> usize {
        self.left_out
    }

    /// Writes a price file that has these providers. `version` is its date.
    pub fn price_file(providers: &BTreeMap<ProviderName, Self>, version: &str) -> String {
        let mut text = format!(
            "# Written by `talon prices import`, which replaces this file each time.\n\
             version: \"{version}\"\nproviders:\n"
        );
        for (provider, Self { models, .. }) in providers {
            text += &format!("  \"{provider}\":\n    models:\n");
            for (name, line) in models {
                text += &format!("      \"{name}\": {line}\n");
            }
        }
        text
    }
}
