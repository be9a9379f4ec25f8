//! Rate limits, kept as one token bucket for each agent and one for all of them together.

use serde::{Deserialize, Serialize};

/// Requests a minute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    pub global: Option<u32>,
    pub agent: Option<u32>,
}
