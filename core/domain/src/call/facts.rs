//! A model call as the log records it: the facts that Talon observed, and its verdict on them.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use crate::choices::choices;
use crate::content::{BodyFault, Content};
use crate::encoding::is_default;
use crate::ids::{Digest, Host, ProviderName, RuntimeRef, Seq, Token};
use crate::route::Route;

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
