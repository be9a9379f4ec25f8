//! Values and blocks that more than one kind of file holds.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::content::Tier;
use talon_domain::ids::{InvalidName, Label, ProviderName};
use talon_domain::policy::{Egress, EgressRule, Permission};

use super::block::blocks;

/// In these files, 0 means that a figure is not set.
pub(crate) fn if_set<T: Default + PartialEq>(figure: T) -> Option<T> {
    Some(figure).filter(|figure| *figure != T::default())
}

/// A length of time, such as `250ms`, `10s` or `1h30m`.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Span(pub(crate) Duration);

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = if text == "0" { "0s".into() } else { text.to_lowercase() };
        let signed = text.parse::<jiff::SignedDuration>().ok();
        let span = signed.and_then(|signed| signed.try_into().ok());
        span.map(Self).ok_or("expected a time that is not negative, with its unit, such as 10s")
    }
}

/// `public`, `internal` or `confidential`, or 0, 1 or 2.
#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(extend("type" = ["string", "integer"]))]
pub(crate) struct TierName(pub(crate) Tier);

impl TryFrom<String> for TierName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let mut tiers = [Tier::Public, Tier::Internal, Tier::Confidential].into_iter();
        let named = |tier: &Tier| {
            text.eq_ignore_ascii_case(&tier.to_string()) || text == u8::from(*tier).to_string()
        };
        tiers.find(named).map(Self).ok_or("expected public, internal, confidential, 0, 1 or 2")
    }
}

/// A provider's name, in any letter case.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct ProviderRef(pub(crate) ProviderName);

impl TryFrom<String> for ProviderRef {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.to_lowercase().parse().map(Self)
    }
}

/// A provider's name, or `*` for any.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct ProviderOrAny(pub(crate) Option<ProviderName>);

impl TryFrom<String> for ProviderOrAny {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        if text == "*" {
            return Ok(Self(None));
        }
        Ok(Self(Some(text.to_lowercase().parse()?)))
    }
}

/// A region such as `EU`, `US` or `LOCAL`, in any letter case.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(crate) struct Region(pub(crate) Option<Label>);

impl TryFrom<String> for Region {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let region: Label = text.to_uppercase().parse().or(Err("expected one word, such as EU"))?;
        Ok(Self(Some(region).filter(|region| region.as_str() != "UNKNOWN")))
    }
}

blocks! {
    /// The proxy's retries at one provider.
    struct RetryBlock {
        /// 0 to 5, after the first try.
        max_attempts: u8,
        /// The default is 250ms. It doubles with each retry.
        initial_backoff: Option<Span>,
        /// The default is 2s, and the most 30s.
        max_backoff: Option<Span>,
    }
    /// Where data of each tier may go.
    struct EgressBlock {
        /// For a tier that has no rule.
        default_action: Permission,
        rules: Vec<EgressRuleBlock>,
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct EgressRuleBlock {
    tier: TierName,
    #[serde(default)]
    allowed_providers: Vec<ProviderOrAny>,
    #[serde(default)]
    allowed_regions: Vec<Region>,
}

impl From<EgressBlock> for Egress {
    fn from(block: EgressBlock) -> Self {
        let rule = |rule: EgressRuleBlock| EgressRule {
            tier: rule.tier.0,
            any_provider: rule.allowed_providers.iter().any(|provider| provider.0.is_none()),
            providers: rule
                .allowed_providers
                .into_iter()
                .filter_map(|provider| provider.0)
                .collect(),
            regions: rule.allowed_regions.into_iter().filter_map(|region| region.0).collect(),
        };
        Self { default: block.default_action, rules: block.rules.into_iter().map(rule).collect() }
    }
}

/// A detection rule of your own.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct RecognizerBlock {
    pub(crate) name: String,
    /// What it finds. `EMPLOYEE_ID` gives the placeholder `[EMPLOYEE_ID]`.
    pub(crate) supported_entity: Label,
    /// 1 makes a request internal, 2 or 3 confidential. The default is 1.
    pub(crate) sensitivity: Option<u8>,
    pub(crate) patterns: Vec<PatternBlock>,
    /// Words near a match that add 0.35 to its score.
    #[serde(default)]
    pub(crate) context: Vec<String>,
    /// Records what it finds, and changes nothing.
    #[serde(default)]
    pub(crate) trial: bool,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PatternBlock {
    #[serde(rename = "name")]
    _name: Option<String>,
    pub(crate) regex: String,
    /// A match counts from 0.5. The default is 1.
    pub(crate) score: Option<f64>,
}
