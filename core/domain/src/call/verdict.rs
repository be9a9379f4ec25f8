//! The decision on a model call, as the log records it.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{BindingSource, Call};
use crate::content::{Content, Finding, Tier, Zone};
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::ids::{
    AgentName, Digest, Label, ModelName, Owner, ProviderName, SecretName, SessionId, TenantId,
    ToolName,
};
use crate::limits::Pace;
use crate::money::{DEFAULT_CURRENCY, Estimate, Money, Price};
use crate::policy::{PiiAction, PolicyDigests, ToolContent};

/// The decision on one call. It holds all that its evidence record shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallDecided {
    /// The version of the rules in the code that decided.
    pub rules: u16,
    pub generation: Digest,
    pub call: Call,
    /// `None` if the caller is bound to no agent.
    pub caller: Option<Caller>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub session: Option<InSession>,
    pub verdict: Verdict,
}

impl CallDecided {
    /// The main model, with an alias resolved.
    pub fn model(&self) -> Option<&ModelName> {
        self.verdict.resolved_model.as_ref().or(self.call.body.content()?.models.first())
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub agent: AgentName,
    pub tenant: TenantId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub binding: BindingSource,
    pub digests: PolicyDigests,
}

impl Caller {
    pub fn owner(&self) -> Owner {
        Owner { tenant: self.tenant.clone(), agent: self.agent.clone() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct InSession {
    pub id: SessionId,
    /// From 1, with no gaps, so that an export shows a missing record.
    pub ordinal: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// Empty if the call is allowed. The caller is told the first.
    #[serde(skip_serializing_if = "is_default")]
    pub denials: Vec<Denial>,
    #[serde(skip_serializing_if = "is_default")]
    pub destination: Option<Destination>,
    /// The model that an alias in the request stands for.
    #[serde(skip_serializing_if = "is_default")]
    pub resolved_model: Option<ModelName>,
    #[serde(skip_serializing_if = "is_default")]
    pub tier: Tier,
    /// The action for each of the content's findings, in their order.
    #[serde(skip_serializing_if = "is_default")]
    pub actions: Vec<PiiAction>,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_content: ToolContent,
    /// The forbidden tools, as indexes into the content's.
    #[serde(skip_serializing_if = "is_default")]
    pub forbidden_tools: Vec<u16>,
    #[serde(skip_serializing_if = "is_default")]
    pub estimate: Option<Estimate>,
    /// The estimate is a reservation, to be settled at these prices.
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_at: Option<Price>,
    /// The provider's key that the proxy is to use, and its sealed value.
    #[serde(skip_serializing_if = "is_default")]
    pub secret: Option<(SecretName, Digest)>,
    /// Empty for US dollars.
    #[serde(skip_serializing_if = "is_default")]
    pub currency: SmolStr,
    /// The rate limits that an allowed call draws on.
    #[serde(skip_serializing_if = "is_default")]
    pub pace: Pace,
}

impl Verdict {
    pub fn allowed(&self) -> bool {
        self.denials.is_empty()
    }

    /// What the call counts against the budgets.
    pub fn booked(&self) -> Money {
        self.estimate.filter(|_| self.allowed()).map_or(Money::ZERO, |estimate| estimate.cost)
    }

    pub fn currency(&self) -> &str {
        if self.currency.is_empty() { DEFAULT_CURRENCY } else { &self.currency }
    }

    /// Each finding with what policy does about it.
    pub fn findings<'a>(
        &'a self,
        content: &'a Content,
    ) -> impl Iterator<Item = (&'a Finding, PiiAction)> + Clone {
        content.findings.iter().zip(self.actions.iter().copied())
    }

    pub fn forbidden_tools<'a>(
        &'a self,
        content: &'a Content,
    ) -> impl Iterator<Item = &'a ToolName> {
        self.forbidden_tools.iter().filter_map(|at| content.tools.get(usize::from(*at)))
    }

    /// Whether a finding is shown to anyone. It is recorded in any case.
    pub fn reports(&self, finding: &Finding) -> bool {
        finding.zone != Zone::ToolContent || self.tool_content != ToolContent::Off
    }

    /// Whether the body must change before it leaves.
    pub fn rewrites(&self) -> bool {
        self.actions.contains(&PiiAction::Redact) || !self.forbidden_tools.is_empty()
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    pub provider: ProviderName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<Label>,
    pub digest: Digest,
    /// Egress rules are set, and judged this call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub egress_ruled: bool,
}
