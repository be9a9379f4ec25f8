//! An agent's settings for its native runs.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{ModelName, ProviderName};

/// An agent's defaults and limits. The limit on cost is one of its caps.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunPolicy {
    pub provider: Option<ProviderName>,
    pub model: Option<ModelName>,
    /// The most times that the model may reply.
    pub max_steps: u32,
    /// The longest that a run may take, with the time that it waits for people.
    pub max_duration: Duration,
    pub max_output_tokens: u32,
}

impl Default for RunPolicy {
    fn default() -> Self {
        let max_duration = Duration::from_secs(86_400);
        Self { provider: None, model: None, max_steps: 25, max_duration, max_output_tokens: 4096 }
    }
}
