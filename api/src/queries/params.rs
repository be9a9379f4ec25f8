//! The parameters that many queries take: whose objects are wanted, and of which days.

use std::str::FromStr;

use schemars::JsonSchema;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer, Serialize};
use talon_domain::access::Scope;
use talon_domain::ids::{AgentName, TenantId};
use talon_domain::time::Timestamp;
use talon_runtime::ReadPermit;

use crate::error::ApiError;

/// Whose objects the caller asks for.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct OwnerParams {
    #[serde(deserialize_with = "blank_as_none")]
    pub(crate) tenant_id: Option<TenantId>,
    #[serde(deserialize_with = "blank_as_none")]
    pub(crate) agent_id: Option<AgentName>,
}

impl OwnerParams {
    /// The permit for only what was asked for. It is `None` if that is outside the permit's scope.
    pub(crate) fn narrow(self, permit: &ReadPermit) -> Option<ReadPermit> {
        permit.narrowed_to(Scope { tenant: self.tenant_id, agent: self.agent_id })
    }
}

/// Reads a parameter that counts as absent when it is empty, as in `?tenant_id=&status=open`.
pub(crate) fn blank_as_none<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    match Option::<String>::deserialize(deserializer)? {
        Some(text) if !text.is_empty() => T::deserialize(text.into_deserializer()).map(Some),
        _ => Ok(None),
    }
}

/// A UTC day.
#[derive(Debug, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(into = "String", try_from = "String")]
pub struct Day(Timestamp);

impl Day {
    /// The day that an instant is in.
    pub fn of(instant: Timestamp) -> Self {
        Self(instant.day_start())
    }

    /// The day's first instant.
    pub fn start(self) -> Timestamp {
        self.0
    }
}

impl FromStr for Day {
    type Err = &'static str;

    /// The year must come first, since 03/04/2026 is two different days.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str = "expected a UTC day as YYYY-MM-DD";
        let with_dashes = text.trim().replace(['/', '.'], "-");
        let date = jiff::civil::Date::strptime("%Y-%m-%d", with_dashes).or(Err(EXPECTED))?;
        if date.year() < 1970 {
            return Err(EXPECTED);
        }
        let start = jiff::tz::Offset::UTC.to_timestamp(date.into()).or(Err(EXPECTED))?;
        Ok(Self(start.into()))
    }
}

impl TryFrom<String> for Day {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Day> for String {
    fn from(day: Day) -> Self {
        day.0.date().to_string()
    }
}

/// The first and the last day of a query, each as the moment at which it starts.
pub(crate) struct DayRange {
    pub(crate) from: Option<Timestamp>,
    pub(crate) to: Option<Timestamp>,
}

impl DayRange {
    /// Refuses days that are in the wrong order.
    pub(crate) fn new(from: Option<Day>, to: Option<Day>) -> Result<Self, ApiError> {
        if let (Some(from), Some(to)) = (from, to)
            && from.0 > to.0
        {
            return Err(ApiError::invalid("from is later than to"));
        }
        Ok(Self { from: from.map(|day| day.0), to: to.map(|day| day.0) })
    }
}
