//! A model call as the log records it: the facts that Talon observed, before any verdict on them.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{AppLabels, AtRoot, StoredIds, TraceParent};
use crate::choices::choices;
use crate::content::{BodyFault, Content};
use crate::denial::Denial;
use crate::encoding::is_default;
use crate::flow::RequestFlow;
use crate::ids::{Digest, Host, ProviderName, RuntimeRef, Seq, Token};
use crate::route::Route;

/// Everything about a call that a policy could ask, whether or not today's does.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub channel: Channel,
    /// This is `None` if the caller named no valid host.
    pub host: Option<Host>,
    pub method: Method,
    /// This is `None` for a path that Talon cannot read. The path is the caller's text, and is not
    /// kept.
    pub route: Option<Route>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub claims: Claims,
    pub body_bytes: u64,
    pub body: Body,
    /// What went out in the body's place, if policy asked for a change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rewrite: Option<Rewrite>,
    /// The objects at the provider that the request names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored: StoredIds,
    /// What its conversation shows, if the agent has a flow policy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: Option<Box<RequestFlow>>,
}

impl Call {
    /// The largest body that the proxy takes, which is as much as any provider does.
    pub const PROXIED_BYTES_MAX: u64 = 32 * 1024 * 1024;

    /// What the runtime said about the call, or `None` if the call came through the proxy.
    pub fn delegation(&self) -> Option<&Delegation> {
        match &self.channel {
            Channel::Delegated(delegation) => Some(delegation),
            Channel::Proxied(_) => None,
        }
    }

    /// Which retry or fallback this is, or `None` for a caller's own request.
    pub fn later(&self) -> Option<LaterTry> {
        match &self.channel {
            Channel::Proxied(proxying) => proxying.later,
            Channel::Delegated(_) => None,
        }
    }

    /// The provider that the caller named, if this try goes to one of its fallbacks.
    pub(super) fn fallback_of(&self) -> Option<&ProviderName> {
        match &self.channel {
            Channel::Proxied(proxying) => proxying.fallback_of.as_ref(),
            Channel::Delegated(_) => None,
        }
    }

    /// What came of the model's name, if the call was made at the proxy's root address.
    pub fn at_root(&self) -> Option<&AtRoot> {
        match &self.channel {
            Channel::Proxied(proxying) => proxying.at_root.as_ref(),
            Channel::Delegated(_) => None,
        }
    }

    /// Whether the call opens a WebSocket or is a message on one.
    pub fn is_on_a_socket(&self) -> bool {
        matches!(self.method, Method::Upgrade | Method::Message)
    }

    /// Whether Talon expects to see the reply.
    pub fn settles(&self) -> bool {
        match self.delegation() {
            Some(delegation) => delegation.hooks.responses && !self.is_on_a_socket(),
            None => true,
        }
    }

    /// Whether Talon can hold back and change the parts of a streamed reply.
    pub fn can_rewrite_a_stream(&self) -> bool {
        let holds_streams =
            self.delegation().is_none_or(|delegation| delegation.hooks.holds_streams);
        holds_streams && self.settles()
    }

    /// The route under which Talon reads the body, or the denial that makes reading it needless.
    pub fn readable_route(&self) -> Result<Route, Denial> {
        self.check_envelope()?;
        let sees_messages = self.delegation().is_some_and(|delegation| delegation.hooks.websockets);
        match (self.method, self.route) {
            (Method::Upgrade, Some(Route::Responses)) if sees_messages => {
                Ok(Route::ResponsesSocket)
            }
            (Method::Message, Some(route @ (Route::Responses | Route::ResponsesEvent))) => {
                Ok(route)
            }
            (Method::Upgrade | Method::Message, _) => Err(Denial::WebSocket),
            (method, Some(route)) if method == route.method() => Ok(route),
            (Method::Get | Method::Post, None) => Err(Denial::RouteUnknown),
            _ => Err(Denial::MethodNotAllowed),
        }
    }

    /// The size of the largest body that the call's channel carries.
    pub(super) fn limit_bytes(&self) -> u64 {
        self.delegation().map_or(Self::PROXIED_BYTES_MAX, |delegation| delegation.limit_bytes)
    }

    /// Checks what needs neither the policy nor the body.
    pub(super) fn check_envelope(&self) -> Result<(), Denial> {
        if self.delegation().is_some_and(|delegation| delegation.wrong_phase) {
            return Err(Denial::WrongPhase);
        }
        if self.host.is_none() {
            return Err(Denial::TargetMissing);
        }
        let limit = self.limit_bytes();
        if self.body_bytes > limit {
            return Err(Denial::PayloadTooLarge { bytes: self.body_bytes, limit });
        }
        Ok(())
    }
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

/// The facts of a call that Talon sends itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Proxying {
    pub provider: ProviderName,
    /// This is `None` on the first try.
    #[serde(default, skip_serializing_if = "is_default")]
    pub later: Option<LaterTry>,
    /// The provider that the caller named, if this try goes to one of its fallbacks.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fallback_of: Option<ProviderName>,
    /// This is `None` unless the caller left the choice of a provider to Talon.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_root: Option<AtRoot>,
}

impl Proxying {
    /// The facts of the first try at a provider that the caller named.
    pub fn to(provider: ProviderName) -> Self {
        Self { provider, later: None, fallback_of: None, at_root: None }
    }
}

/// A retry or a fallback.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaterTry {
    /// The record of the decision on the first try.
    pub first: Seq,
    /// How many tries have failed.
    pub failures: u8,
    /// The place in the chain of providers: 0 is the one that the caller named, and the rest are
    /// its fallbacks.
    pub position: u8,
}

/// What the runtime shows Talon besides requests.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hooks {
    pub responses: bool,
    pub websockets: bool,
    /// The runtime lets Talon hold back and change the parts of a streamed response.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds_streams: bool,
}

/// The facts of a call that a sandbox's runtime asked about. The first three come from its verified
/// token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delegation {
    pub issuer: SmolStr,
    pub audience: SmolStr,
    pub sandbox: RuntimeRef,
    /// The name that the runtime knows Talon by.
    #[serde(default, skip_serializing_if = "is_default")]
    pub registration: Option<RuntimeRef>,
    /// The runtime's id for the request, which its response will carry too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub request: Option<RuntimeRef>,
    /// The size of the largest body that the runtime carries, in either direction.
    pub limit_bytes: u64,
    /// The runtime asked in another phase than the one before it adds credentials.
    #[serde(default, skip_serializing_if = "is_default")]
    pub wrong_phase: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub hooks: Hooks,
}

/// The kind of request, as far as the rules tell kinds apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    Get,
    Post,
    Delete,
    Patch,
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
    #[serde(skip_serializing_if = "is_default")]
    pub trace: Option<TraceParent>,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: AppLabels,
    /// A header was left out because its value could not be recorded.
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: bool,
}

impl Claims {
    /// The id under which the caller groups this request with others, if it gave one.
    pub fn asserted_session(&self) -> Option<&Token> {
        self.session.as_ref().map(|(asserted, _)| asserted)
    }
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
        /// By the label with which the sandbox was created.
        SandboxLabel = "sandbox_label",
    }
}

/// What came of reading a request's body.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(clippy::large_enum_variant, reason = "nearly every body is read")]
pub enum Body {
    /// The call is refused whatever its body holds.
    Unread,
    Unreadable(BodyFault),
    /// The body was inspected. `digest` is a keyed digest of its bytes.
    Read {
        digest: Digest,
        content: Content,
    },
}

impl Body {
    /// What inspection found, or `None` if the body was not or could not be read.
    pub fn content(&self) -> Option<&Content> {
        match self {
            Self::Read { content, .. } => Some(content),
            Self::Unread | Self::Unreadable(_) => None,
        }
    }
}

/// The size and keyed digest of a body from which personal data or tools were taken out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rewrite {
    pub bytes: u64,
    pub digest: Digest,
    /// A second inspection, of the new body, found nothing left to change.
    pub clean: bool,
}
