//! Who is behind an administrative event.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ids::PersonId;

/// Who has asked for a change.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Administrator {
    /// Whoever holds the admin key, or can run a command on the data directory itself.
    AdminKey,
    /// Someone who has signed in through the identity provider.
    Person(PersonId),
    /// Talon read changed files by itself, and cannot know who edited them.
    Files,
    /// Talon made the change with no one asking, as when it pins an MCP tool or erases expired content.
    Talon,
}

impl fmt::Display for Administrator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AdminKey => f.pad("admin_key"),
            Self::Person(person) => person.fmt(f),
            Self::Files => f.pad("files"),
            Self::Talon => f.pad("talon"),
        }
    }
}
