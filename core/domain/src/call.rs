//! A model call as the log records it: the facts that Talon observed, and its verdict on them.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::policy::choices;
use crate::{
    AgentName, BodyFault, Content, Denial, Digest, Estimate, Finding, Host, Label, ModelName,
    Money, Owner, PiiAction, PolicyDigests, Price, ProviderName, Route, RuntimeRef, SecretName,
    Seq, SessionId, TenantId, Tier, Token, ToolContent, ToolName, Zone, is_default,
};
use schemars::JsonSchema;

/// Everything about a call that a policy could ask, whether or not today's does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub channel: Channel,
    /// `None` if the caller named no valid host.
    pub host: Option<Host>,
    pub method: Method,
    /// `None` for a path that Talon cannot read. The path itself is the caller's text.
    pub route: Option<Route>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Claims,
    pub body_bytes: u64,
    pub body: Body,
    /// What went out in the body's place, if policy asked for a change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewrite: Option<Rewrite>,
}

/// How the call reached Talon, and who Talon verified the caller to be.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Channel {
    /// A runtime asked for a verdict that it enforces itself.
    Delegated(Delegation),
    /// Talon sends the call itself, for the holder of an agent's key.
    Proxied(Proxying),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proxying {
    pub provider: ProviderName,
    #[serde(default, skip_serializing_if = "is_default")]
    pub later: Option<LaterTry>,
}

/// A retry or a fallback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaterTry {
    /// The decision on the first try.
    pub first: Seq,
    /// How many tries have failed.
    pub failures: u8,
    /// 0 for the provider that the caller named, and from 1 its fallbacks.
    pub position: u8,
}

/// What the runtime shows Talon besides requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hooks {
    pub responses: bool,
    pub websockets: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delegation {
    pub issuer: SmolStr,
    pub audience: SmolStr,
    pub sandbox: RuntimeRef,
    /// The name that the runtime knows Talon by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registration: Option<RuntimeRef>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<RuntimeRef>,
    /// The most that the runtime carries, in either direction.
    pub limit_bytes: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub wrong_phase: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
}

impl Call {
    pub fn delegation(&self) -> Option<&Delegation> {
        if let Channel::Delegated(delegation) = &self.channel { Some(delegation) } else { None }
    }

    pub fn later(&self) -> Option<LaterTry> {
        if let Channel::Proxied(proxying) = &self.channel { proxying.later } else { None }
    }

    pub fn is_on_a_socket(&self) -> bool {
        matches!(self.method, Method::Upgrade | Method::Message)
    }

    /// Whether Talon expects to see the reply.
    pub fn settles(&self) -> bool {
        self.delegation().is_none_or(|it| it.hooks.responses && !self.is_on_a_socket())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Get,
    Post,
    /// A WebSocket's opening request.
    Upgrade,
    /// A text message on a WebSocket.
    Message,
    Other,
}

/// What the caller says about itself. It never selects an agent or a rule.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Claims {
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<(Token, SessionSource)>,
    #[serde(skip_serializing_if = "is_default")]
    pub client: Option<Token>,
    #[serde(skip_serializing_if = "is_default")]
    pub subagent: Option<Token>,
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<Token>,
    #[serde(skip_serializing_if = "is_default")]
    pub correlation: Option<Token>,
    /// A header was left out because it was malformed or held personal data.
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: bool,
}

choices! {
    /// How Talon came by a session's identity.
    SessionSource {
        #[default]
        Talon = "talon",
        ClientAsserted = "client_asserted",
        VendorAsserted = "vendor_asserted",
    }
    /// Where a subject is bound to its agent.
    BindingSource {
        #[default]
        AgentConfig = "agent_config",
        /// By `talon agents bind` or its route.
        Command = "command",
/// The caller presented the agent's key.
AgentKey = "agent_key",
        /// Talon made the call itself, for a run of the agent's.
        NativeRun = "native_run",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Body {
    /// The call is refused whatever its body holds.
    Unread,
    Unreadable(BodyFault),
    Read {
        digest: Digest,
        content: Content,
    },
}

impl Body {
    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::Read { content, .. } => Some(content),
            Self::Unread | Self::Unreadable(_) => None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewrite {
    pub bytes: u64,
    pub digest: Digest,
    /// A second inspection, of the new body, found nothing left to change.
    pub clean: bool,
}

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

/// Requests a minute.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pace {
    pub global: Option<u32>,
    pub agent: Option<u32>,
}

pub const DEFAULT_CURRENCY: &str = "USD";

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

impl CallDecided {
    /// The main model, with an alias resolved.
    pub fn model(&self) -> Option<&ModelName> {
        self.verdict.resolved_model.as_ref().or(self.call.body.content()?.models.first())
    }
}

/// Why a caller's token or key was not accepted.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "snake_case")]
pub enum IdentityFailure {
    Missing,
    Malformed,
    AlgUnsupported,
    TypeMismatch,
    KeyUnknown,
    SignatureInvalid,
    Expired,
    NotYetValid,
    IssuerMismatch,
    AudienceMismatch,
    ClaimsInvalid,
    LifetimeExceeded,
    KeySourceUnavailable,
    CallerKind,
    ContextMismatch,
    /// At a response, which has no decision of its own to say so.
    Unbound,
    AgentKey,
    /// A key or an assertion that REST or MCP does not know.
    ApiKey,
    /// A key that the console's sign-in does not take.
    SignIn,
}
