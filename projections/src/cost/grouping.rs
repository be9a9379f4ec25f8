//! What a cost report can be grouped by.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What a cost report has one line for.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    #[default]
    Agent,
    Model,
    Provider,
    Team,
    Tenant,
    Holder,
    Key,
    EndUser,
    Tag,
    Day,
    Month,
}

impl Grouping {
    /// Whether its values are opaque ids with names that can be erased.
    pub(super) fn is_opaque(self) -> bool {
        matches!(self, Self::Holder | Self::EndUser | Self::Tag)
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// One or more of `agent`, `team`, `tenant`, `holder`, `key`, `end_user`, `tag`, `provider`, `model`, `day`
/// and `month`, with commas between them.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Groupings(Vec<Grouping>);

impl Groupings {
    /// The groupings in their order. There is at least one, and none comes twice.
    pub fn as_slice(&self) -> &[Grouping] {
        &self.0
    }
}

impl Default for Groupings {
    fn default() -> Self {
        Grouping::default().into()
    }
}

impl From<Grouping> for Groupings {
    fn from(only: Grouping) -> Self {
        Self(vec![only])
    }
}

impl FromStr for Groupings {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected one or more of agent, team, tenant, holder, key, end_user, \
                                tag, provider, model, day and month, with commas between them";
        let mut groupings = Vec::new();
        for word in text.split(',').map(str::trim).filter(|word| !word.is_empty()) {
            let word = word.to_ascii_lowercase().replace(['-', ' '], "_");
            let grouping = serde_json::from_value(word.into()).or(Err(EXPECTED))?;
            if !groupings.contains(&grouping) {
                groupings.push(grouping);
            }
        }
        if groupings.is_empty() { Err(EXPECTED) } else { Ok(Self(groupings)) }
    }
}

impl TryFrom<String> for Groupings {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Groupings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words: Vec<_> = self.0.iter().map(Grouping::to_string).collect();
        f.write_str(&words.join(","))
    }
}
