//! The ids that stand in the log for names which can be erased.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{CredentialId, PersonId, PersonName, TagId};

/// An id whose name is sealed outside the log.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OpaqueId {
    Person(PersonId),
    Tag(TagId),
}

impl OpaqueId {
    /// The id, if it is a person's.
    pub fn person(self) -> Option<PersonId> {
        match self {
            Self::Person(id) => Some(id),
            Self::Tag(_) => None,
        }
    }
}

impl From<PersonId> for OpaqueId {
    fn from(id: PersonId) -> Self {
        Self::Person(id)
    }
}

impl From<TagId> for OpaqueId {
    fn from(id: TagId) -> Self {
        Self::Tag(id)
    }
}

impl fmt::Display for OpaqueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(id) => id.fmt(f),
            Self::Tag(id) => id.fmt(f),
        }
    }
}

impl FromStr for OpaqueId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self::Tag).or_else(|_| text.parse().map(Self::Person))
    }
}

impl PersonId {
    /// The id under which the person reviews operations, whichever way they have signed in.
    pub fn credential(self) -> CredentialId {
        CredentialId(std::array::from_fn(|index| self.0[index]))
    }

    /// The id as text, for the places where the log holds an approver's name.
    pub fn as_name(self) -> PersonName {
        self.to_string().parse().expect("an id has only the characters of a name")
    }
}

impl PersonName {
    /// Whether two names are one person's. Letter case does not tell people apart.
    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        self.as_str().to_lowercase() == other.as_str().to_lowercase()
    }
}
