//! What the log says of configuration files that failed to load.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ids::Digest;

/// Where the files are broken. The messages stay out of the log, since they may quote a secret.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rejection {
    /// The digest of the messages, so that one broken state is recorded once.
    pub digest: Digest,
    pub places: Vec<Place>,
}

impl Rejection {
    /// The most places that one rejection names.
    pub const PLACES_MAX: usize = 10;
}

/// A place in a configuration file.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Place {
    pub file: String,
    pub line: Option<u64>,
}
