//! Turns LiteLLM's `model_prices_and_context_window.json` into a price file of Talon's.

mod entry;

use std::collections::BTreeMap;

use serde_json::Value;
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

    /// The models that LiteLLM lists under this `litellm_provider`, and prices by the token.
    pub fn models_of(&self, provider: &str) -> ImportedModels {
        let mut models = BTreeMap::new();
        let mut left_out = 0;
        for (key, entry) in &self.entries {
            let owner = entry["litellm_provider"].as_str().unwrap_or_default();
            if !owner.trim_start_matches("text-completion-").eq_ignore_ascii_case(provider) {
                continue;
            }
            let below_provider = key.strip_prefix(owner).and_then(|rest| rest.strip_prefix('/'));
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
        ImportedModels { models, left_out }
    }
}

impl ImportedModels {
    /// How many there are.
    pub fn count(&self) -> usize {
        self.models.len()
    }

    /// How many of the provider's entries are of no model that Talon can call and price by the token.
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
