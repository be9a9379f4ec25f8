//! The decision on a model call, as the log records it.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{BindingSource, Call};
use crate::access::UsedKey;
use crate::content::{Content, Finding, Tier};
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::ids::{
    AgentName, Digest, Label, ModelName, Owner, ProviderName, SecretName, SessionId, TenantId,
    ToolName,
};
use crate::limits::Pace;
use crate::money::{AskedPrice, DEFAULT_CURRENCY, Estimate, Money, Price};
use crate::policy::{PiiAction, PolicyDigests, ToolContent};
use crate::time::Timestamp;

/// The decision on one call. It holds all that its evidence record shows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CallDecided {
    /// The version of the rules in the code that decided.
    pub rules: u16,
    pub generation: Digest,
    pub call: Call,
    /// This is `None` if the caller is bound to no agent.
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

/// The agent behind a call, as the policy of that moment described it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub agent: AgentName,
    pub tenant: TenantId,
    #[serde(default, skip_serializing_if = "is_default")]
    pub team: SmolStr,
    #[serde(default, skip_serializing_if = "is_default")]
    pub binding: BindingSource,
    /// The key that made the call, or that started its run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: Option<UsedKey>,
    pub digests: PolicyDigests,
}

impl Caller {
    /// The agent and the tenant that the call is booked to.
    pub fn owner(&self) -> Owner {
        Owner { tenant: self.tenant.clone(), agent: self.agent.clone() }
    }
}

/// An event's place in its session.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct InSession {
    pub id: SessionId,
    /// Ordinals count from 1 with no gaps, so that an export shows a missing record.
    pub ordinal: u64,
}

/// What policy makes of a call: whether it may go, where to, in what form and at what price.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    /// Every reason to deny the call. The list is empty if it is allowed. The caller is told the
    /// first.
    #[serde(skip_serializing_if = "is_default")]
    pub denials: Vec<Denial>,
    #[serde(skip_serializing_if = "is_default")]
    pub destination: Option<Destination>,
    /// The model that an alias in the request stands for.
    #[serde(skip_serializing_if = "is_default")]
    pub resolved_model: Option<ModelName>,
    /// The most sensitive tier among the findings that the organization's rules look at.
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
    /// A price, and not a time: the stored name means "reserved at these prices". Read it through
    /// [`Verdict::reserved_price`].
    #[serde(skip_serializing_if = "is_default")]
    pub reserved_at: Option<Price>,
    /// This is boxed, since few calls have one.
    #[serde(skip_serializing_if = "is_default")]
    pub asked_price: Option<Box<AskedPrice>>,
    /// The name of the provider's key that the proxy is to use, and the digest of its sealed value.
    #[serde(skip_serializing_if = "is_default")]
    pub secret: Option<(SecretName, Digest)>,
    /// This is empty for US dollars. Read it through [`Verdict::currency()`].
    #[serde(skip_serializing_if = "is_default")]
    pub currency: SmolStr,
    /// The clock has jumped, and this would be the time without that. The call counts in both.
    #[serde(skip_serializing_if = "is_default")]
    pub other_day: Option<Timestamp>,
    /// The rate limits that an allowed call draws on.
    #[serde(skip_serializing_if = "is_default")]
    pub pace: Pace,
    /// Flow rules are on for the reply, because the request or its session has shown untrusted text.
    #[serde(skip_serializing_if = "is_default")]
    pub is_exposed: bool,
    /// The call is allowed, and its tokens count against limits on tokens a minute.
    #[serde(skip_serializing_if = "is_default")]
    pub counts_tokens: bool,
}

impl Verdict {
    /// Whether the call may go to its provider.
    pub fn allowed(&self) -> bool {
        self.denials.is_empty()
    }

    /// A verdict that denies a call for one reason, and says nothing else about it.
    pub(super) fn denied(denial: Denial) -> Self {
        Self { denials: vec![denial], ..Self::default() }
    }

    /// The prices at which the call is reserved. This is `None` if the call holds no
    /// reservation, because it was denied or because Talon will not see its reply.
    pub fn reserved_price(&self) -> Option<Price> {
        self.reserved_at
    }

    /// Notes that the call holds no reservation.
    pub(super) fn drop_reservation(&mut self) {
        self.reserved_at = None;
        self.asked_price = None;
        self.counts_tokens = false;
    }

    /// What the call counts against the budgets.
    pub fn booked(&self) -> Money {
        match self.estimate {
            Some(estimate) if self.allowed() => estimate.cost,
            _ => Money::ZERO,
        }
    }

    /// The currency of the estimate, which is never empty.
    pub fn currency(&self) -> &str {
        if self.currency.is_empty() { DEFAULT_CURRENCY } else { &self.currency }
    }

    /// Pairs each finding with what policy does about it. `content` must be the one that was
    /// judged.
    pub fn findings<'a>(
        &'a self,
        content: &'a Content,
    ) -> impl Iterator<Item = (&'a Finding, PiiAction)> + Clone {
        content.findings.iter().zip(self.actions.iter().copied())
    }

    /// The names of the tools that policy forbids. `content` must be the one that was judged.
    pub fn forbidden_tools<'a>(
        &'a self,
        content: &'a Content,
    ) -> impl Iterator<Item = &'a ToolName> {
        self.forbidden_tools.iter().filter_map(|index| content.tools.get(usize::from(*index)))
    }

    /// Whether a finding is shown to anyone. It is recorded in any case.
    pub fn reports(&self, finding: &Finding) -> bool {
        !finding.zone.is_of_a_tool() || self.tool_content != ToolContent::Off
    }

    /// Whether the body must change before it leaves.
    pub fn rewrites(&self) -> bool {
        self.actions.contains(&PiiAction::Redact) || !self.forbidden_tools.is_empty()
    }
}

/// The provider that a call was meant for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Destination {
    pub provider: ProviderName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub region: Option<Label>,
    /// The digest of the provider's part of the policy.
    pub digest: Digest,
    /// Egress rules are set, and judged this call.
    #[serde(default, skip_serializing_if = "is_default")]
    pub egress_ruled: bool,
}
