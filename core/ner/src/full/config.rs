//! Reads `config.json`, and refuses a model that the encoder would compute wrongly.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::folder::Folder;
use crate::ModelError;
use crate::model::CONFIG;

/// No model is trained on fewer positions, and windows need room to overlap.
const POSITIONS_MIN: usize = 16;

/// Attention takes quadratic time, so a model that could read more at once is not given more.
const WINDOW_TOKENS_MAX: usize = 512;

/// The settings that change the arithmetic, with the only values that the encoder implements.
const FIXED_SETTINGS: &[(&str, &str)] =
    &[("hidden_act", "gelu"), ("activation", "gelu"), ("position_embedding_type", "absolute")];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Architecture {
    Bert,
    Distilbert,
    #[serde(alias = "xlm-roberta")]
    Roberta,
}

/// The aliases are DistilBERT's names.
#[derive(Deserialize)]
pub(super) struct Config {
    #[serde(rename = "model_type")]
    pub(super) architecture: Architecture,
    pub(super) vocab_size: usize,
    #[serde(alias = "dim")]
    pub(super) hidden_size: usize,
    #[serde(alias = "hidden_dim")]
    pub(super) intermediate_size: usize,
    #[serde(alias = "n_layers")]
    pub(super) num_hidden_layers: usize,
    #[serde(alias = "n_heads")]
    pub(super) num_attention_heads: usize,
    pub(super) max_position_embeddings: usize,
    pub(super) type_vocab_size: Option<usize>,
    pub(super) layer_norm_eps: Option<f32>,
    pad_token_id: Option<u16>,
    #[serde(default)]
    pub(super) id2label: BTreeMap<usize, String>,
}

impl Config {
    pub(super) fn read(folder: &mut Folder) -> Result<Self, ModelError> {
        let text = folder.read_text(CONFIG)?;
        let settings =
            serde_json::from_str(&text).map_err(|cause| folder.invalid(CONFIG, cause))?;
        if let Some(setting) = unsupported_setting(&settings) {
            return Err(folder.unsupported(CONFIG, setting));
        }
        let config: Self =
            serde_json::from_str(&text).map_err(|cause| folder.invalid(CONFIG, cause))?;
        config.check().map_err(|cause| folder.invalid(CONFIG, cause))?;
        Ok(config)
    }

    /// The position of a window's first token. RoBERTa counts on from its padding token's id.
    pub(super) fn first_position(&self) -> usize {
        match self.architecture {
            Architecture::Bert | Architecture::Distilbert => 0,
            Architecture::Roberta => usize::from(self.pad_token_id.unwrap_or(1)) + 1,
        }
    }

    /// How many tokens the model reads at once, with the two that open and close a window.
    pub(super) fn window_tokens(&self) -> usize {
        let positions = self.max_position_embeddings.saturating_sub(self.first_position());
        positions.min(WINDOW_TOKENS_MAX)
    }

    fn check(&self) -> Result<(), &'static str> {
        if self.hidden_size == 0 || self.intermediate_size == 0 || self.num_hidden_layers == 0 {
            return Err("a size is 0");
        }
        if !self.hidden_size.is_multiple_of(self.num_attention_heads) {
            return Err("the attention heads do not divide the hidden size");
        }
        if self.window_tokens() < POSITIONS_MIN {
            return Err("`max_position_embeddings` is too small");
        }
        if !self.id2label.keys().copied().eq(0..self.id2label.len()) {
            return Err("the ids in `id2label` do not count up from 0");
        }
        Ok(())
    }
}

fn unsupported_setting(settings: &Value) -> Option<String> {
    let describe = |key: &str| format!("`{key}: {}`", settings[key]);
    if Architecture::deserialize(&settings["model_type"]).is_err() {
        return Some(describe("model_type"));
    }
    let class = settings["architectures"][0].as_str();
    if class.is_some_and(|class| !class.ends_with("ForTokenClassification")) {
        return Some(describe("architectures"));
    }
    if settings["is_decoder"] == true {
        return Some(describe("is_decoder"));
    }
    let differs = |key: &str, value: &str| !settings[key].is_null() && settings[key] != value;
    FIXED_SETTINGS.iter().find(|(key, value)| differs(key, value)).map(|(key, _)| describe(key))
}
