//! The operator's own names for models, each of which stands for a model at one or more providers.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::ids::{ModelName, ProviderName};

/// What one name under `gateway.models` stands for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct NamedModel {
    /// There is at least one.
    pub targets: Vec<Target>,
    /// How long a target is passed over after it has failed.
    pub rest: Duration,
}

/// One model at one provider.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Target {
    pub provider: ProviderName,
    pub model: ModelName,
    /// Its share of the calls. A target without a share is used only when no other can be.
    pub weight: u32,
}
