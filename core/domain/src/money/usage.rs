//! The counts of tokens that a provider reports.

use serde::{Deserialize, Serialize};

use crate::encoding::is_default;

/// Tokens as a provider reports them.
///
/// `input`, `output` and the four counts of the cache add up to the whole. Each of the others says
/// how much of one of those was of a special kind.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub input: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_1h: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_write_12h: u64,
    pub output: u64,
    /// This is a part of `output`.
    #[serde(skip_serializing_if = "is_default")]
    pub reasoning: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub input_audio: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub input_image: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub cache_read_audio: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub output_audio: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub output_image: u64,
}

impl Usage {
    /// The tokens that were written to the cache, for any lifetime.
    pub fn all_cache_writes(&self) -> u64 {
        self.cache_write.saturating_add(self.cache_write_1h).saturating_add(self.cache_write_12h)
    }

    /// The tokens of the prompt, cached or not.
    pub fn all_input(&self) -> u64 {
        self.input.saturating_add(self.cache_read).saturating_add(self.all_cache_writes())
    }

    /// The sum of each count.
    pub fn plus(&self, other: &Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            cache_write_1h: self.cache_write_1h.saturating_add(other.cache_write_1h),
            cache_write_12h: self.cache_write_12h.saturating_add(other.cache_write_12h),
            output: self.output.saturating_add(other.output),
            reasoning: self.reasoning.saturating_add(other.reasoning),
            input_audio: self.input_audio.saturating_add(other.input_audio),
            input_image: self.input_image.saturating_add(other.input_image),
            cache_read_audio: self.cache_read_audio.saturating_add(other.cache_read_audio),
            output_audio: self.output_audio.saturating_add(other.output_audio),
            output_image: self.output_image.saturating_add(other.output_image),
        }
    }
}
