//! Denials in words: what happened, which key says so, and what to change.

use std::fmt::Display;

use super::{Denial, IdentityFailure, Overrun, PdfRule};
use crate::call::{ReplyFault, StoredIds};
use crate::content::BodyFault;
use crate::detection::{DetectorFault, DetectorKind};
use crate::ids::ProviderName;
use crate::limits::{CapSource, Period};
use crate::policy::{Layer, List};

const DEFAULTS: &str = "gateway.organization_policy.defaults";
pub(crate) const CONSTRAINTS: &str = "gateway.organization_policy.constraints";
const PAYLOAD_LIMIT: &str = "gateway.openshell.max_payload_bytes";

/// A denial in words, for the person who must deal with it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Explanation {
    /// What happened.
    pub reason: String,
    /// The configuration key that holds the rule, or `built_in`.
    pub rule: String,
    /// What to change so that the call passes.
    pub fix: String,
}

fn explanation(
    reason: impl Into<String>,
    rule: impl Into<String>,
    fix: impl Into<String>,
) -> Explanation {
    Explanation { reason: reason.into(), rule: rule.into(), fix: fix.into() }
}

/// Explains a rule that no configuration key changes.
pub(crate) fn built_in(reason: impl Into<String>, fix: impl Into<String>) -> Explanation {
    explanation(reason, "built_in", fix)
}

/// Explains a rule that a key sets. `{}` in `fix` stands for the key and the file that holds it.
pub(crate) fn keyed(reason: impl Into<String>, rule: String, fix: &str) -> Explanation {
    let in_agent = ["policies.", "capabilities.", "agent."].iter().any(|top| rule.starts_with(top));
    let file = if in_agent { "the agent's file" } else { "talon.config.yaml" };
    let fix = fix.replace("{}", &format!("{rule} in {file}"));
    explanation(reason, rule, fix)
}

pub(crate) fn comma_list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Denial {
    /// What the caller is told: the reason and then the fix, in one line.
    pub fn message(&self, provider: Option<&ProviderName>, currency: &str) -> String {
        let Explanation { reason, fix, .. } = self.explain(provider, currency);
        format!("{reason}; {fix}")
    }

    /// Puts the denial in words. `provider` and `currency` are those of the call's verdict.
    pub fn explain(&self, provider: Option<&ProviderName>, currency: &str) -> Explanation {
        let provider = provider.map_or("<name>", ProviderName::as_str);
        let key = |layer: &Layer, shared: &str, in_agent: &str| match layer {
            Layer::Organization => format!("{CONSTRAINTS}.{shared}"),
            Layer::Provider => format!("gateway.providers.{provider}.{shared}"),
            Layer::Agent => in_agent.to_owned(),
        };
        let tools = |layer: &Layer, list: &List| match list {
            List::Allowed => key(layer, "allowed_tools", "capabilities.allowed_tools"),
            List::Blocked => key(layer, "forbidden_tools", "capabilities.forbidden_tools"),
        };
        match self {
            Self::Identity(failure) => failure.explain(),
            Self::Mcp(denial) => denial.explain(),
            Self::Flow(denial) => denial.explain(),
            Self::WrongPhase => built_in(
                "the request was not sent in the phase before credentials",
                "use OpenShell v0.1.3 or a version with the same contract",
            ),
            Self::TargetMissing => {
                built_in("the request names no valid host", "send the destination's host name")
            }
            Self::PayloadTooLarge { bytes, limit } => keyed(
                format!("the body has {bytes} bytes, and the limit is {limit}"),
                PAYLOAD_LIMIT.into(),
                "send less, or raise {}",
            ),
            Self::ReplacementTooLarge { bytes, limit } => keyed(
                format!("the redacted body has {bytes} bytes, and the limit is {limit}"),
                PAYLOAD_LIMIT.into(),
                "send less, or raise {}",
            ),
            Self::Unbound => keyed(
                "the sandbox is bound to no agent",
                "agent.workload_identity.bindings".into(),
                "run `talon agents bind <agent> <sandbox id>`, or add the subject to {}",
            ),
            Self::DestinationUnknown => keyed(
                "no enabled provider has this host",
                "gateway.providers".into(),
                "add an enabled provider whose base_url has this host to {}",
            ),
            Self::DestinationShared => keyed(
                "two enabled providers have this host",
                "gateway.providers".into(),
                "leave one enabled provider with this host under {}",
            ),
            Self::AgentDisabled { by_command: true } => explanation(
                "an operator disabled the agent",
                "talon agents disable",
                "run `talon agents enable <agent>`",
            ),
            Self::AgentDisabled { by_command: false } => {
                keyed("the agent is disabled", "agent.enabled".into(), "set {} to true")
            }
            Self::WebSocket => keyed(
                "Talon would not see, or could not read, the messages of this WebSocket",
                "gateway.openshell.websocket_governance.enabled".into(),
                "make the client use HTTP requests or, for /v1/responses in a sandbox, set {}",
            ),
            Self::MethodNotAllowed => built_in(
                "this method is not governed here",
                "use POST for model calls, and GET for /v1/models",
            ),
            Self::RouteUnknown => built_in(
                "Talon cannot inspect requests to this path",
                "use OpenAI's chat, responses, embeddings or list of models, Anthropic's messages or Gemini's generateContent",
            ),
            Self::NotAnAgentRoute => built_in(
                "a sandbox may call only the routes that an agent's key opens",
                "decide, reconcile and administer from outside the sandbox",
            ),
            Self::SessionCompleted => {
                built_in("the session is completed", "send a new session id for new work")
            }
            Self::RunEnded => built_in("the run has ended", "start another"),
            Self::RateLimited { layer, per_min, retry_at } => keyed(
                format!("the limit of {per_min} requests a minute is used up until {retry_at}"),
                match layer {
                    None => "gateway.rate_limits.global_requests_per_min",
                    Some(Layer::Agent) => "policies.rate_limits.requests_per_minute",
                    Some(_) => "gateway.rate_limits.per_agent_requests_per_min",
                }
                .into(),
                "wait, or raise {}",
            ),
            Self::Body(fault) => fault.explain(),
            Self::ProviderNotAllowed { layer } => keyed(
                format!("provider {provider} is not allowed"),
                key(layer, "allowed_providers", "policies.allowed_providers"),
                "use another provider, or add this one to {}",
            ),
            Self::RegionNotAllowed => keyed(
                format!("provider {provider} is not in the region EU or LOCAL"),
                "sovereignty.mode".into(),
                "use a provider in one of those regions, or change {}",
            ),
            Self::PiiBlocked { layer, entities } => keyed(
                format!("the request holds personal data: {}", comma_list(entities)),
                match layer {
                    Layer::Agent => "policies.data_classification.block_on_pii".into(),
                    _ => format!("{DEFAULTS}.pii_action"),
                },
                "leave the data out, exempt it with pii_allow, or change {}",
            ),
            Self::PiiUnredactable { signed: true, entities } => keyed(
                format!(
                    "signed reasoning, which cannot be changed, holds: {}",
                    comma_list(entities)
                ),
                format!("{CONSTRAINTS}.pii_in_signed_content"),
                "start a new conversation, or set {} to allow",
            ),
            Self::PiiUnredactable { signed: false, entities } => built_in(
                format!("a part that Talon cannot rewrite holds: {}", comma_list(entities)),
                "keep personal data out of the query string",
            ),
            Self::PiiRemains => built_in(
                "the rewritten body did not pass a second inspection",
                "leave the personal data out of the request",
            ),
            Self::Uninspected { kinds } => keyed(
                format!("the request holds content that Talon cannot read: {}", comma_list(kinds)),
                format!("{CONSTRAINTS}.uninspected_content"),
                "send text only, or set {} to allow",
            ),
            Self::Unpriced { model } => keyed(
                match model {
                    Some(model) => format!("model {model} has no price at provider {provider}"),
                    None => "the request does not name its model, so it has no price".into(),
                },
                "llm.pricing_file".into(),
                "give the model a price in the file named by {}",
            ),
            Self::Egress { layer, tier, .. } => keyed(
                format!("{tier} data may not go to provider {provider}"),
                key(layer, "egress", "policies.egress"),
                "use another provider, or allow this one for the tier in {}",
            ),
            Self::TierExceeded { layer, tier, max } => keyed(
                format!("the request holds {tier} data, and the limit is {max}"),
                key(layer, "max_data_tier", "policies.data_classification.max_data_tier"),
                "leave the data out, or raise {}",
            ),
            Self::ModelNotAllowed { layer, list: List::Allowed, model } => keyed(
                format!("model {model} is not on the allow list"),
                key(layer, "allowed_models", "policies.models.allowed"),
                "use an allowed model, or add this one to {}",
            ),
            Self::ModelNotAllowed { layer, list: List::Blocked, model } => keyed(
                format!("model {model} is blocked"),
                key(layer, "blocked_models", "policies.models.blocked"),
                "use another model, or take this one out of {}",
            ),
            Self::ModelRequired => built_in(
                "a model list is set, and the request does not name every model that may serve it",
                "name the model in the request",
            ),
            Self::ServiceTierForbidden { layer, tier } => keyed(
                format!("service tier {tier} is forbidden"),
                key(layer, "forbidden_service_tiers", "policies.forbidden_service_tiers"),
                "ask for another tier, or take this one out of {}",
            ),
            Self::ToolForbidden { layer, list, tool, fixed } => keyed(
                if *fixed {
                    format!("tool {tool} is forbidden, and the request depends on it")
                } else {
                    format!("tool {tool} is forbidden")
                },
                tools(layer, list),
                "leave the tool out of the request, or change {}",
            ),
            Self::Budget(overrun) => overrun.explain(currency),
            Self::SharedBudget(overrun) => overrun.explain(currency),
            Self::Tokens(overrun) => overrun.explain(),
            Self::HeaderInvalid => built_in(
                "a session, client or correlation header is malformed or holds personal data",
                "send an HTTP token of at most 128 characters, such as a UUID",
            ),
            Self::HeaderUnreadable => built_in(
                "a session, client or correlation header is not UTF-8 or has over 1,024 bytes",
                "send a short id in ASCII, such as a UUID",
            ),
            Self::SecretUnavailable => keyed(
                format!("the vault has no key of provider {provider} that this agent may use"),
                format!("gateway.providers.{provider}.secret_name"),
                "run `talon secrets set` with the name under {}",
            ),
            Self::StreamRefused => keyed(
                "a sandbox's stream cannot be held, so its personal data could not be redacted",
                "gateway.openshell.response_governance.streams".into(),
                "ask for a whole reply, or set {} to cut",
            ),
            Self::ReplyHoldsPii { entities } => keyed(
                format!("the reply holds personal data: {}", comma_list(entities)),
                format!("{DEFAULTS}.response_pii_action"),
                "exempt the data with pii_allow, or change {} or the agent's output_scan",
            ),
            Self::ReplyCallsTool { layer, list, tool } => keyed(
                format!("the reply calls tool {tool}, which is forbidden"),
                tools(layer, list),
                "ask again, or change {}",
            ),
            Self::ReplyUnreadable(ReplyFault::NoRoom) => built_in(
                "the agent's other replies use up its share of Talon's memory",
                "read each reply as it comes, or ask for fewer large ones at once",
            ),
            Self::ReplyUnreadable(ReplyFault::AfterLastEvent) => built_in(
                "the stream goes on after its last event",
                "have the provider end the stream with its last event",
            ),
            Self::ReplyUnreadable(ReplyFault::PartOfAFile) => built_in(
                "the reply is only a part of a file",
                "ask for the whole file, without a Range header",
            ),
            Self::ReplyUnreadable(ReplyFault::NoOwnEntries) => built_in(
                "the list goes on, but the pages that Talon read hold only other agents' entries",
                "ask for larger pages, with the list's limit or pageSize",
            ),
            Self::ReplyUnreadable(ReplyFault::DetectorFailed) => built_in(
                "the model or the scanner that finds personal data did not read the reply",
                "ask again; if it lasts, `talon doctor` and the server's messages say why",
            ),
            Self::ReplyUnreadable(ReplyFault::NoTransform) => built_in(
                "the server marks its reply no-transform, and OpenShell shows Talon no such body",
                "have the server answer with JSON, or drop no-transform from its Cache-Control header",
            ),
            Self::ReplyUnreadable(fault) => built_in(
                format!("the reply cannot be inspected ({fault})"),
                "have the provider send uncompressed JSON or events, within the size limit",
            ),
            Self::RouteNotEnabled { group } => keyed(
                format!("the routes for {group} are off"),
                format!("{CONSTRAINTS}.enabled_routes"),
                &format!("add {group} to {{}}"),
            ),
            Self::ReplyNotShown => keyed(
                "Talon must see the reply to know whose a stored object is",
                "gateway.openshell.response_governance.enabled".into(),
                "set {}, and register Talon's response hook with OpenShell",
            ),
            Self::ObjectNotOwned => built_in(
                "the request names a stored object that this agent did not make through Talon",
                "name only files, batches, responses and the like that this agent made at this provider",
            ),
            Self::BatchNotInspected => built_in(
                "the batch has no requests that Talon has inspected",
                "upload its file through Talon, in one piece and with the purpose `batch` where there is one",
            ),
            Self::PiiInUploadPiece { entities } => built_in(
                format!(
                    "a piece of an upload, which cannot be changed, holds: {}",
                    comma_list(entities)
                ),
                "leave the data out, or split the file so that each part goes in one piece",
            ),
            Self::PiiInIdentifier { entities } => built_in(
                format!(
                    "a name or an id, which cannot be changed, holds: {}",
                    comma_list(entities)
                ),
                "keep personal data out of file names and out of the ids of a batch's requests",
            ),
            Self::ModelNameUnknown => keyed(
                "the request names no model that is listed at this address",
                "gateway.models".into(),
                "use a name from GET /v1/models, or add this one to {}",
            ),
            Self::ProviderUnknown => keyed(
                "no enabled provider has the name in the call's path",
                "gateway.providers".into(),
                "correct the app's base URL, or enable that provider under {}",
            ),
            Self::FormatNotServed => keyed(
                "none of the model's targets takes requests on this route",
                "gateway.models".into(),
                "use the API of the targets' providers, or add a target under {}",
            ),
            Self::PiiBlockedByAgent { entities } => keyed(
                format!("the request holds personal data: {}", comma_list(entities)),
                "policies.data_classification.pii_action".into(),
                "leave the data out, exempt it with pii_allow, or change {}",
            ),
            Self::DetectorFailed { kind, fault } => fault.explain(*kind),
            Self::PiiInPdf { entities } => keyed(
                format!("a PDF, which cannot be redacted, holds: {}", comma_list(entities)),
                format!("{CONSTRAINTS}.pii_in_pdf"),
                "send its text instead, or set {} to allow",
            ),
            Self::PiiInAttachment { entities } => keyed(
                format!("an attached file holds personal data: {}", comma_list(entities)),
                format!("{DEFAULTS}.attachment_policy.action"),
                "leave the data out, exempt it with pii_allow, or change {}",
            ),
            Self::PdfUnread { faults, rule } => keyed(
                format!("the text of a PDF cannot be read ({})", comma_list(faults)),
                match rule {
                    PdfRule::AttachmentPolicy => format!("{DEFAULTS}.attachment_policy.action"),
                    PdfRule::PiiInPdf => format!("{CONSTRAINTS}.pii_in_pdf"),
                    PdfRule::PiiAction => format!("{DEFAULTS}.pii_action"),
                },
                "send its text instead, or a smaller PDF that opens without a password, or change {}",
            ),
            Self::AttachmentTooLarge { bytes, limit } => keyed(
                format!("an attached file has {bytes} bytes, and the limit is {limit}"),
                format!("{DEFAULTS}.attachment_policy.max_file_size_mb"),
                "send a smaller file, or raise {}",
            ),
        }
    }
}

impl DetectorFault {
    fn explain(self, kind: DetectorKind) -> Explanation {
        let (detector, block, source) = match kind {
            DetectorKind::Model => ("the model that finds names", "detection", "model"),
            DetectorKind::Presidio => ("the external scanner", "scanner", "endpoint"),
        };
        match self {
            Self::Unavailable => keyed(
                format!("{detector} is not available"),
                format!("{block}.{source}"),
                "run `talon doctor`, which says why, and check {}",
            ),
            Self::Failed => keyed(
                format!("{detector} failed on the request's text"),
                format!("{block}.{source}"),
                "read the server's messages, which say why, and check {}",
            ),
            Self::TimedOut => keyed(
                format!("{detector} did not finish in time"),
                format!("{block}.timeout"),
                "send the request again, since what was read is remembered, or raise {}",
            ),
            Self::TooMuchText => keyed(
                format!("the request has more new text than {detector} reads at once"),
                format!("{block}.zones"),
                "send less at a time, or list fewer zones in {}",
            ),
        }
    }
}

impl Period {
    /// The configuration key of a cap.
    pub fn key(self, source: CapSource) -> String {
        match (source, self) {
            (CapSource::Agent, Self::Request) => "policies.cost_limits.per_request".into(),
            (CapSource::Agent, Self::Session) => "policies.session_limits.max_cost".into(),
            (CapSource::Agent, Self::Run) => "policies.runs.max_cost".into(),
            (CapSource::Agent, _) => format!("policies.cost_limits.{self}"),
            (CapSource::Default, _) => format!("{DEFAULTS}.{self}_cost"),
            (CapSource::Ceiling, _) => format!("{CONSTRAINTS}.max_{self}_cost"),
        }
    }
}

impl Overrun {
    fn explain(&self, currency: &str) -> Explanation {
        let Self { period, cap, source, spent, estimate, resets_at } = self;
        let reason = match period {
            Period::Request => format!(
                "the request may cost {estimate} {currency}, and the cap for one request is {cap}"
            ),
            _ => format!(
                "{spent} {currency} of the {period} cap of {cap} is spent, and this request is \
                 estimated at {estimate}"
            ),
        };
        let fix = match (period, resets_at) {
            (_, Some(at)) => format!("wait until the budget resets at {at}, or raise {{}}"),
            (Period::Session, _) => "start a new session, or raise {}".into(),
            _ => "send less, lower the output cap, or raise {}".into(),
        };
        keyed(reason, period.key(*source), &fix)
    }
}

impl BodyFault {
    fn explain(&self) -> Explanation {
        let at = |what: &str, offset: &u64| format!("the body {what} at byte {offset}");
        match self {
            Self::Compressed => {
                built_in("the body is compressed", "turn off request compression in the client")
            }
            Self::InvalidUtf8 { offset } => built_in(at("is not UTF-8", offset), "send UTF-8"),
            Self::MalformedJson { offset } => {
                built_in(at("is not JSON", offset), "send one JSON object")
            }
            Self::DuplicateKey { offset } => {
                built_in(at("repeats a key", offset), "send each key of an object once")
            }
            Self::TooDeep { offset } => built_in(
                at("is nested too deeply", offset),
                format!("nest at most {} levels", Self::DEPTH_MAX),
            ),
            Self::NotAnObject => built_in("the body is not an object", "send one JSON object"),
            Self::UnexpectedBody => built_in("this route takes no body", "send no body"),
            Self::InvalidField { offset } => built_in(
                at("has a model, tool or output cap that Talon cannot accept", offset),
                "use the type and spelling of the provider's API, and no personal data in names",
            ),
            Self::Background => built_in(
                "Talon would see neither the reply nor the cost of a background response",
                "leave out `background`, and stream a long response",
            ),
            Self::TooManyNames => built_in(
                "the body names more models or tools than one record holds",
                "declare fewer tools",
            ),
            Self::MalformedForm { offset } => built_in(
                at("is not a well-formed multipart form", offset),
                "send multipart/form-data with each field once, as the provider's SDK does",
            ),
            Self::InvalidBatchLine { line } => built_in(
                format!("line {line} of the batch's file is no request that Talon can inspect"),
                "write one JSON object on each line, in UTF-8, for a route that Talon governs, and check that its model, tools and output cap have the right JSON types",
            ),
            Self::FieldMask => built_in(
                "the request asks for only some fields of its reply, and Talon needs them all",
                "leave out the fields parameter and the X-Goog-FieldMask header",
            ),
            Self::TooManyObjects => built_in(
                format!("the request names more than {} stored objects", StoredIds::MAX),
                "send their content, or name the previous response instead of its items",
            ),
        }
    }
}

/// The words for one way in which a token or key can fail.
struct FailureWords {
    /// The failure's stable name, which is its code without `workload_identity_`.
    name: &'static str,
    cause: &'static str,
}

impl IdentityFailure {
    fn words(self) -> FailureWords {
        let words = |name, cause| FailureWords { name, cause };
        match self {
            Self::Missing => words("missing", "the call carries no token"),
            Self::Malformed => words("malformed", "the token is not a JWT"),
            Self::AlgUnsupported => words("alg_unsupported", "the token is not signed with EdDSA"),
            Self::TypeMismatch => words("type_mismatch", "the token is not meant for an extension"),
            Self::KeyUnknown => words("key_unknown", "the token's key is not in the key set"),
            Self::SignatureInvalid => words("signature_invalid", "the token's signature is wrong"),
            Self::Expired => words("expired", "the token has expired"),
            Self::NotYetValid => words("not_yet_valid", "the token is not valid yet"),
            Self::IssuerMismatch => words("issuer_mismatch", "the token has another issuer"),
            Self::AudienceMismatch => words("audience_mismatch", "the token has another audience"),
            Self::ClaimsInvalid => {
                words("claims_invalid", "the token's claims are missing or disagree")
            }
            Self::LifetimeExceeded => {
                words("lifetime_exceeded", "the token lives longer than an hour")
            }
            Self::KeySourceUnavailable => {
                words("key_source_unavailable", "the key set cannot be read")
            }
            Self::CallerKind => words("caller_kind", "the token is not a supervisor's"),
            Self::InterceptorAudience => {
                words("audience_mismatch", "the token is not for the interceptor")
            }
            Self::NotTheGateway => words("caller_kind", "the token is not the gateway's own"),
            Self::ContextMismatch => words("context_mismatch", "the token is another sandbox's"),
            Self::Unbound => words("unbound", "the sandbox is bound to no agent"),
            Self::AgentKey => words("key_invalid", "the call carries no key of any agent"),
            Self::KeyRevoked => words("key_revoked", "the call's key has been revoked"),
            Self::KeyExpired => words("key_expired", "the call's key has expired"),
            Self::KeySuspended => words("key_suspended", "the call's key is suspended"),
            Self::ApiKey => {
                words("api_key_invalid", "the request carries an unknown or revoked key")
            }
            Self::SignIn => {
                words("sign_in_failed", "someone tried to sign in with a key that is no person's")
            }
        }
    }

    /// The stable code that evidence records. It is finer than the one that the caller is given.
    pub fn code(self) -> String {
        format!("workload_identity_{}", self.words().name)
    }

    fn explain(self) -> Explanation {
        let cause = self.words().cause;
        let about_token = |subkey: &str, fix: &str| {
            let reason = format!("{cause} ({})", self.code());
            keyed(reason, format!("gateway.openshell.identity{subkey}"), fix)
        };
        match self {
            Self::Unbound => Denial::Unbound.explain(None, ""),
            Self::AgentKey => built_in(
                cause,
                "send the key that `talon agents add` printed, where the provider's would go",
            ),
            Self::KeyRevoked | Self::KeyExpired => built_in(
                cause,
                "get a new one under My keys in the console, or from `talon agents keys add`",
            ),
            Self::KeySuspended => built_in(
                cause,
                "sign in to Talon again, so that it can confirm your groups; \
                 if that does not help, they may no longer use the agent, or it has left its tenant",
            ),
            Self::ApiKey | Self::SignIn => built_in(
                cause,
                "if no one of yours has mistyped a key, find out who can reach the port",
            ),
            Self::Missing => {
                about_token("", "register Talon over https, on a gateway that has gateway_jwt")
            }
            Self::IssuerMismatch => {
                about_token(".issuer", "set {} to openshell-gateway:<gateway_id>")
            }
            Self::AudienceMismatch => {
                about_token(".audience", "set {} to the registration's audience")
            }
            Self::InterceptorAudience => keyed(
                cause,
                "gateway.openshell.interceptor.audience".into(),
                "give both of the interceptor's registrations the audience in {}",
            ),
            Self::KeyUnknown | Self::SignatureInvalid | Self::KeySourceUnavailable => {
                about_token("", "check that jwks_url or jwks_file under {} gives the gateway's key")
            }
            Self::Expired | Self::NotYetValid => {
                about_token("", "check the clocks of Talon and the gateway")
            }
            _ => about_token("", "only an OpenShell supervisor may call, with its own token"),
        }
    }
}
