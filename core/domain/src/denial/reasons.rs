//! The reasons for which a call is denied, each with its stable code.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::call::ReplyFault;
use crate::content::{BodyFault, PdfFault, Tier, Unreadable};
use crate::detection::{DetectorFault, DetectorKind};
use crate::flow::FlowDenial;
use crate::ids::{ApprovalId, Label, ModelName, ToolName};
use crate::limits::{CapSource, Period, SharedOverrun, TokenOverrun};
use crate::mcp::McpDenial;
use crate::money::{Money, ServiceTier};
use crate::policy::{Layer, List};
use crate::route::RouteGroup;
use crate::time::Timestamp;

/// One reason to deny a call or to stop its reply. [`Denial::explain`] puts it in words.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Denial {
    Identity(IdentityFailure),
    /// The runtime asked in another phase than the one before it adds credentials.
    WrongPhase,
    /// The request names no valid host.
    TargetMissing,
    PayloadTooLarge {
        bytes: u64,
        limit: u64,
    },
    /// The sandbox is bound to no agent.
    Unbound,
    /// No enabled provider has the request's host.
    DestinationUnknown,
    /// Two enabled providers have the request's host.
    DestinationShared,
    AgentDisabled {
        by_command: bool,
    },
    /// Talon would not see, or could not read, the messages of this WebSocket.
    WebSocket,
    MethodNotAllowed,
    RouteUnknown,
    /// A sandbox called one of Talon's own routes that an agent's key does not open.
    NotAnAgentRoute,
    SessionCompleted,
    RunEnded,
    /// `layer` is `None` for the limit that all agents share.
    RateLimited {
        layer: Option<Layer>,
        per_min: u32,
        retry_at: Timestamp,
    },
    Body(BodyFault),
    ProviderNotAllowed {
        layer: Layer,
    },
    RegionNotAllowed,
    PiiBlocked {
        layer: Layer,
        entities: BTreeSet<Label>,
    },
    /// Policy asks for redaction where Talon cannot rewrite.
    PiiUnredactable {
        signed: bool,
        entities: BTreeSet<Label>,
    },
    /// The rewritten body is missing, or did not pass its second inspection.
    PiiRemains,
    Uninspected {
        kinds: BTreeSet<Unreadable>,
    },
    Unpriced {
        model: Option<ModelName>,
    },
    /// Data of this tier may not go to the provider. Without rules for the tier, the default
    /// decided.
    Egress {
        layer: Layer,
        tier: Tier,
        tier_has_rules: bool,
    },
    TierExceeded {
        layer: Layer,
        tier: Tier,
        max: Tier,
    },
    ModelNotAllowed {
        layer: Layer,
        list: List,
        model: ModelName,
    },
    /// A list of models is set, and a model that the request does not name may serve it.
    ModelRequired,
    ServiceTierForbidden {
        layer: Layer,
        tier: ServiceTier,
    },
    /// `fixed` says that policy asked for the tool to be taken out, but the request depends on it.
    ToolForbidden {
        layer: Layer,
        list: List,
        tool: ToolName,
        fixed: bool,
    },
    ReplacementTooLarge {
        bytes: u64,
        limit: u64,
    },
    Budget(Overrun),
    /// A proxied call has a header that is no token. Only rules before version 3 deny that.
    HeaderInvalid,
    /// A proxied call has an id that is too long or is not UTF-8. A sandbox's is left out instead.
    HeaderUnreadable,
    /// The vault has no key of the provider's that this agent may use.
    SecretUnavailable,
    /// A sandbox asked for a stream, which Talon could not redact.
    StreamRefused,
    ReplyHoldsPii {
        entities: BTreeSet<Label>,
    },
    ReplyCallsTool {
        layer: Layer,
        list: List,
        tool: ToolName,
    },
    ReplyUnreadable(ReplyFault),
    RouteNotEnabled {
        group: RouteGroup,
    },
    /// The route cannot be governed without its reply, and the runtime does not show Talon replies.
    ReplyNotShown,
    /// The request names a stored object that is another agent's, or that Talon never saw.
    ObjectNotOwned,
    /// A batch has no requests that Talon has inspected.
    BatchNotInspected,
    /// Policy asks for redaction in one piece of an upload, which would move the later pieces.
    PiiInUploadPiece {
        entities: BTreeSet<Label>,
    },
    /// Policy asks for redaction in the id of a batch's request, or in a file's encoded name.
    PiiInIdentifier {
        entities: BTreeSet<Label>,
    },
    /// A call to the root address names no listed model.
    ModelNameUnknown,
    /// No target of the model's name takes requests in the call's format.
    FormatNotServed,
    /// The path of a proxied call names no enabled provider.
    ProviderUnknown,
    /// The agent's own `pii_action` is `block`.
    PiiBlockedByAgent {
        entities: BTreeSet<Label>,
    },
    /// A model or a scanner did not read all of the request.
    DetectorFailed {
        kind: DetectorKind,
        fault: DetectorFault,
    },
    /// Policy asks for redaction in a PDF.
    PiiInPdf {
        entities: BTreeSet<Label>,
    },
    /// The attachment policy blocks files that hold personal data.
    PiiInAttachment {
        entities: BTreeSet<Label>,
    },
    PdfUnread {
        faults: BTreeSet<PdfFault>,
        rule: PdfRule,
    },
    AttachmentTooLarge {
        bytes: u64,
        limit: u64,
    },
    Mcp(McpDenial),
    Flow(Box<FlowDenial>),
    /// A cap that agents share, or a key holder's.
    SharedBudget(Box<SharedOverrun>),
    /// A limit on tokens a minute.
    Tokens(Box<TokenOverrun>),
}

/// The setting which demands that the text of a PDF is read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PdfRule {
    AttachmentPolicy,
    PiiInPdf,
    PiiAction,
}

/// A cap that a call would have passed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Overrun {
    pub period: Period,
    pub cap: Money,
    pub source: CapSource,
    pub spent: Money,
    pub estimate: Money,
    pub resets_at: Option<Timestamp>,
}

impl Denial {
    /// Whether a reply was stopped for how it travelled and not for what it held, so that no other
    /// policy can be tried on it.
    pub fn rests_on_the_transport(&self) -> bool {
        match self {
            Self::ReplyUnreadable(fault) => *fault != ReplyFault::DetectorFailed,
            other => *other == Self::StreamRefused,
        }
    }

    /// Whether the same request could be allowed at another provider or for another model, although the
    /// rules that need no state allow it at this one.
    pub fn depends_on_the_target(&self) -> bool {
        matches!(
            self,
            Self::SecretUnavailable | Self::Budget(Overrun { period: Period::Request, .. })
        )
    }

    /// When a rate limit will have room for the call, or `None` for any other denial.
    pub fn retry_at(&self) -> Option<Timestamp> {
        match self {
            Self::RateLimited { retry_at, .. } => Some(*retry_at),
            Self::Tokens(overrun) => overrun.retry_at,
            _ => None,
        }
    }

    /// The approval that a tool call of the stopped reply was held for.
    pub fn approval(&self) -> Option<ApprovalId> {
        match self {
            Self::Flow(denial) => match **denial {
                FlowDenial::Held { approval, .. } => approval,
                _ => None,
            },
            _ => None,
        }
    }

    /// The stable code that the caller is given. It fits `^[a-z][a-z0-9_]{0,63}$`, because
    /// OpenShell takes any other code for a failure and not a denial.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Identity(
                IdentityFailure::AgentKey
                | IdentityFailure::KeyRevoked
                | IdentityFailure::KeyExpired
                | IdentityFailure::KeySuspended
                | IdentityFailure::ApiKey,
            ) => "invalid_agent_key",
            Self::Identity(IdentityFailure::SignIn) => "sign_in_failed",
            Self::Identity(IdentityFailure::Unbound) => "workload_identity_unbound",
            Self::Identity(_) => "workload_identity_required",
            Self::WrongPhase => "phase_unsupported",
            Self::TargetMissing => "target_missing",
            Self::PayloadTooLarge { .. } => "payload_too_large",
            Self::Unbound => "workload_identity_unbound",
            Self::DestinationUnknown | Self::DestinationShared => "destination_not_governed",
            Self::AgentDisabled { .. } => "agent_disabled",
            Self::WebSocket => "websocket_not_governed",
            Self::MethodNotAllowed => "method_not_allowed",
            Self::RouteUnknown | Self::NotAnAgentRoute => "route_not_governed",
            Self::SessionCompleted => "session_completed",
            Self::RunEnded => "run_ended",
            Self::RateLimited { .. } => "rate_limited",
            Self::Body(fault) => match fault {
                BodyFault::Compressed => "body_compressed",
                BodyFault::InvalidUtf8 { .. } => "body_invalid_utf8",
                BodyFault::MalformedJson { .. } => "body_malformed_json",
                BodyFault::DuplicateKey { .. } => "body_duplicate_key",
                BodyFault::TooDeep { .. } => "body_nesting_too_deep",
                BodyFault::NotAnObject => "body_not_json_object",
                BodyFault::UnexpectedBody => "body_unexpected",
                BodyFault::InvalidField { .. } | BodyFault::FieldMask => "body_invalid_field",
                BodyFault::TooManyNames | BodyFault::TooManyObjects => "body_too_many_names",
                BodyFault::Background => "background_not_governed",
                BodyFault::MalformedForm { .. } => "body_malformed_form",
                BodyFault::InvalidBatchLine { .. } => "batch_line_invalid",
            },
            Self::ProviderNotAllowed { .. } => "provider_not_allowed",
            Self::RegionNotAllowed => "region_not_allowed",
            Self::PiiBlocked { .. }
            | Self::PiiUnredactable { .. }
            | Self::PiiInUploadPiece { .. }
            | Self::PiiInIdentifier { .. }
            | Self::PiiBlockedByAgent { .. }
            | Self::PiiInPdf { .. }
            | Self::PiiInAttachment { .. }
            | Self::PiiRemains
            | Self::ReplyHoldsPii { .. } => "pii_policy_violation",
            Self::Uninspected { .. } | Self::PdfUnread { .. } => "content_not_inspected",
            Self::AttachmentTooLarge { .. } => "attachment_too_large",
            Self::DetectorFailed { .. } | Self::ReplyUnreadable(ReplyFault::DetectorFailed) => {
                "scanner_unavailable"
            }
            Self::Unpriced { .. } => "pricing_unavailable",
            Self::Egress { tier_has_rules: true, .. } => "egress_tier_destination_disallowed",
            Self::Egress { tier_has_rules: false, .. } => "egress_destination_disallowed",
            Self::TierExceeded { .. } => "data_tier_exceeded",
            Self::ModelNotAllowed { .. } => "model_not_allowed",
            Self::ModelRequired => "model_required_for_policy_evaluation",
            Self::ServiceTierForbidden { .. } => "service_tier_not_allowed",
            Self::ToolForbidden { .. } | Self::ReplyCallsTool { .. } => "tool_policy_violation",
            Self::ReplacementTooLarge { .. } => "replacement_too_large",
            Self::Budget(Overrun { period: Period::Session, .. }) => "session_budget_exceeded",
            Self::Budget(Overrun { period: Period::Run, .. }) => "run_budget_exceeded",
            Self::Budget(_) | Self::SharedBudget(_) => "budget_exceeded",
            Self::Tokens(overrun) if overrun.retry_at.is_some() => "rate_limited",
            Self::Tokens(_) => "token_limit_exceeded",
            Self::HeaderInvalid | Self::HeaderUnreadable => "header_invalid",
            Self::SecretUnavailable => "provider_key_unavailable",
            Self::StreamRefused => "streaming_not_allowed",
            Self::ReplyUnreadable(_) => "response_not_inspectable",
            // These two are the codes that such a request got before its route could be turned on.
            Self::RouteNotEnabled { group: RouteGroup::Background } => "background_not_governed",
            Self::RouteNotEnabled { .. } => "route_not_governed",
            Self::ReplyNotShown => "response_governance_required",
            Self::ObjectNotOwned => "stored_object_not_owned",
            Self::BatchNotInspected => "batch_not_inspected",
            Self::ModelNameUnknown => "model_not_found",
            Self::FormatNotServed => "route_not_served",
            Self::ProviderUnknown => "provider_unknown",
            Self::Mcp(denial) => denial.code(),
            Self::Flow(_) => FlowDenial::CODE,
        }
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
    /// These three are keys that were issued for an agent, and no longer work.
    KeyRevoked,
    KeyExpired,
    KeySuspended,
    /// A key or an assertion that REST or MCP does not know.
    ApiKey,
    /// A key that the console's sign-in does not take.
    SignIn,
    /// A token for the interceptor has another audience than the interceptor's.
    InterceptorAudience,
    /// A token for the interceptor is not the gateway's own.
    NotTheGateway,
}
