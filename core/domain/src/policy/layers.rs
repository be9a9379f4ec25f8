//! The three layers of policy, and the rules that they hold.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

use super::{Glob, Lists, NamedModel};
use crate::action::{Action, ActionRule, Approvals, WildcardSource};
use crate::choices::choices;
use crate::content::{Finding, Recognizer, Tier};
use crate::detection::ExtraDetector;
use crate::encoding::is_default;
use crate::family::Family;
use crate::flow::FlowPolicy;
use crate::ids::{
    ActionName, AgentName, Digest, Host, Label, ModelName, ProviderName, SecretName, Subject,
    TenantId,
};
use crate::interception::InterceptionRules;
use crate::limits::SharedLimits;
use crate::mcp::McpServer;
use crate::money::{Money, PriceDetails, PriceList, ServiceTier, Tariff};
use crate::route::RouteGroup;
use crate::run::{RunApi, RunPolicy};

/// All the rules of an installation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub organization: Organization,
    pub providers: BTreeMap<ProviderName, Provider>,
    pub agents: BTreeMap<AgentName, Agent>,
    /// The currency of every price and cap.
    pub currency: SmolStr,
    /// The names of the webhooks, and of the exporters that start when they are added. Their addresses
    /// are in the sealed settings.
    pub webhooks: BTreeSet<Label>,
    /// Those of them that export evidence. One that is removed and added again goes on where it was.
    #[serde(default, skip_serializing_if = "is_default")]
    pub evidence_exporters: BTreeSet<Label>,
    /// The names that the proxy serves at its root address.
    #[serde(default, skip_serializing_if = "is_default")]
    pub models: BTreeMap<ModelName, NamedModel>,
}

impl Policy {
    /// The hosts that a sandbox must reach only through Talon.
    pub fn governed_hosts(&self) -> BTreeSet<&Host> {
        let of_servers = self.organization.mcp_servers.values().map(|server| &server.host);
        self.providers.values().map(|provider| &provider.host).chain(of_servers).collect()
    }

    /// Copies the accepted MCP tools and their schemas from an earlier policy. The files do not hold
    /// those, so they carry over for as long as an action names the same tool.
    pub fn keep_pins(&mut self, earlier: &Self) {
        for (agent_name, agent) in &mut self.agents {
            if let Some(earlier_agent) = earlier.agents.get(agent_name) {
                agent.keep_pins(earlier_agent);
            }
        }
    }
}

/// The part of the configuration that a rule is written in.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layer {
    Organization,
    Provider,
    Agent,
}

/// The baseline, which binds every agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Organization {
    /// What an agent gets if it sets no cap of its own.
    pub default_caps: Caps,
    /// What no agent can exceed.
    pub ceilings: Caps,
    pub rules: Rules,
    pub tool_content: ToolContent,
    /// What to do with content that Talon cannot read.
    pub uninspected: Permission,
    /// What to do, under `redact`, with personal data in signed reasoning.
    pub unredactable: Permission,
    pub unpriced: Unpriced,
    /// The size of reply to expect where a request sets no cap, or where Talon cannot count it.
    pub assumed_output_tokens: u64,
    /// Only providers in the regions `EU` and `LOCAL` may be used.
    pub eu_only: bool,
    pub global_requests_per_min: Option<u32>,
    /// How long an operation's sealed content is kept.
    pub retention: Duration,
    /// How long a sandbox's reservation waits for its response.
    pub settlement_timeout: Duration,
    pub sandbox_streams: SandboxStreams,
    /// A keyed digest of `pii_allow`, if it exempts anything. The values are in the sealed
    /// settings.
    pub exemptions: Option<Digest>,
    /// A named model's targets in the regions `EU` and `LOCAL` are tried first.
    #[serde(skip_serializing_if = "is_default")]
    pub prefers_eu: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub enabled_routes: BTreeSet<RouteGroup>,
    /// The model and the scanner. There is at most one of each.
    #[serde(skip_serializing_if = "is_default")]
    pub detectors: Vec<ExtraDetector>,
    #[serde(skip_serializing_if = "is_default")]
    pub attachments: Attachments,
    /// What becomes of a sandbox's policy that could let traffic around Talon.
    #[serde(skip_serializing_if = "is_default")]
    pub interception: InterceptionRules,
    /// The MCP servers that sandboxes may call, by name.
    #[serde(skip_serializing_if = "is_default")]
    pub mcp_servers: BTreeMap<ActionName, McpServer>,
    /// The limits on many agents together, and on each key holder.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: SharedLimits,
}

/// The rules on the files that come with a request.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachments {
    pub action: AttachmentAction,
    /// Under [`AttachmentAction::Block`], a larger file is denied.
    pub max_bytes: Option<u64>,
    /// What to do, under `redact`, with personal data in a PDF, and with a PDF that cannot be read.
    pub pii_in_pdf: Permission,
}

/// The rules that both the organization and an agent can set. A call must pass both sets.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// The providers that may be used. An empty list sets no limit.
    #[serde(skip_serializing_if = "is_default")]
    pub providers: Vec<ProviderName>,
    #[serde(skip_serializing_if = "is_default")]
    pub models: Lists,
    #[serde(skip_serializing_if = "is_default")]
    pub forbidden_service_tiers: Vec<ServiceTier>,
    #[serde(skip_serializing_if = "is_default")]
    pub tools: Lists,
    #[serde(skip_serializing_if = "is_default")]
    pub tool_action: ToolAction,
    #[serde(skip_serializing_if = "is_default")]
    pub pii_action: PiiAction,
    #[serde(skip_serializing_if = "is_default")]
    pub response_pii_action: PiiAction,
    #[serde(skip_serializing_if = "is_default")]
    pub approvals: Approvals,
    #[serde(skip_serializing_if = "is_default")]
    pub flow: FlowPolicy,
    #[serde(skip_serializing_if = "is_default")]
    pub max_tier: Option<Tier>,
    #[serde(skip_serializing_if = "is_default")]
    pub egress: Option<Egress>,
    /// The rate limit, which each agent has to itself.
    #[serde(skip_serializing_if = "is_default")]
    pub requests_per_min: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub recognizers: Vec<Recognizer>,
    /// The built-in rules that are off by default and that this layer turns on.
    #[serde(skip_serializing_if = "is_default")]
    pub optional_rules: BTreeSet<Label>,
    /// What these two find is recorded, and changes nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub trial_recognizers: Vec<Recognizer>,
    #[serde(skip_serializing_if = "is_default")]
    pub trial_rules: BTreeSet<Label>,
    /// An agent's file says `pii_action: block`, so a denial names that key and not `block_on_pii`.
    #[serde(skip_serializing_if = "is_default")]
    pub blocks_by_pii_action: bool,
    /// The findings that this layer's rules look at.
    #[serde(skip_serializing_if = "is_default")]
    pub entities: Entities,
    /// Redaction writes keyed placeholders, which tell values apart.
    #[serde(skip_serializing_if = "is_default")]
    pub pseudonyms: bool,
    /// An agent's setting replaces the organization's.
    #[serde(skip_serializing_if = "is_default")]
    pub retry: Option<Retry>,
    /// The limit on tokens, which each agent has to itself.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens_per_min: Option<u32>,
}

/// How the proxy tries a failed call again at the same provider.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Retry {
    /// How many tries may follow the first.
    pub retries: u8,
    pub initial_backoff: Duration,
    pub max_backoff: Duration,
}

/// Selects findings by the name of their rule or entity type, in lower case.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entities {
    /// An empty list selects every finding that is not disabled.
    pub enabled: Vec<Label>,
    pub disabled: Vec<Label>,
}

impl Entities {
    pub(crate) fn cover(&self, finding: &Finding) -> bool {
        let names = |label: &Label| {
            *label == finding.entity || label.as_str().eq_ignore_ascii_case(finding.rule.as_str())
        };
        (self.enabled.is_empty() || self.enabled.iter().any(names))
            && !self.disabled.iter().any(names)
    }
}

/// The most that may be spent in each period. `None` sets no cap.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Caps {
    #[serde(skip_serializing_if = "is_default")]
    pub request: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub daily: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub monthly: Option<Money>,
    #[serde(skip_serializing_if = "is_default")]
    pub run: Option<Money>,
}

/// One upstream that serves models.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Provider {
    pub host: Host,
    /// The base URL, with no final `/`.
    pub url: SmolStr,
    /// The path of the base URL without a final `/` or `/v1`.
    pub base_path: SmolStr,
    pub family: Family,
    /// The region, in upper case. `None` matches no region list.
    pub region: Option<Label>,
    /// The vault entry that holds the provider's key.
    pub secret: Option<SecretName>,
    pub models: Lists,
    /// Names that this provider resolves to other models, such as Azure's deployments.
    pub aliases: BTreeMap<ModelName, ModelName>,
    pub tools: Lists,
    /// This replaces the organization's setting.
    pub tool_action: Option<ToolAction>,
    pub prices: PriceList,
    #[serde(default, skip_serializing_if = "is_default")]
    pub price_details: PriceDetails,
    /// Where the proxy goes next, and with which model if not the caller's.
    pub fallbacks: Vec<(ProviderName, Option<ModelName>)>,
    /// The proxy asks for the usage of a streamed chat completion.
    pub asks_for_usage: bool,
    pub store: StoreMode,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_api: RunApi,
    /// Without this, each caller's path says where at Vertex AI its call runs.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vertex_place: Option<VertexPlace>,
}

/// The project that pays for calls to Vertex AI, and the location in which they run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct VertexPlace {
    pub project: SmolStr,
    pub location: SmolStr,
}

/// One agent's identity, caps, rules and catalog.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agent {
    pub tenant: TenantId,
    #[serde(skip_serializing_if = "is_default")]
    pub team: SmolStr,
    /// The agent's file says `enabled: false`. An operator's command can override that.
    #[serde(skip_serializing_if = "is_default")]
    pub disabled: bool,
    /// The vault entry that holds the agent's own key.
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<SecretName>,
    #[serde(skip_serializing_if = "is_default")]
    pub ignores_client_metadata: bool,
    /// The workloads that the agent's file binds to it.
    #[serde(skip_serializing_if = "is_default")]
    pub subjects: Vec<Subject>,
    #[serde(skip_serializing_if = "is_default")]
    pub caps: Caps,
    #[serde(skip_serializing_if = "is_default")]
    pub rules: Rules,
    #[serde(skip_serializing_if = "is_default")]
    pub actions: BTreeMap<ActionName, Action>,
    #[serde(skip_serializing_if = "is_default")]
    pub approvals_expire_after: Option<Duration>,
    /// Who approves the plan of each native run.
    #[serde(skip_serializing_if = "is_default")]
    pub plan_review: Option<ActionRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub runs: RunPolicy,
    /// The sources that have `tools`.
    #[serde(skip_serializing_if = "is_default")]
    pub sources: BTreeMap<Label, WildcardSource>,
}

impl Provider {
    pub(crate) fn tariff(&self) -> Tariff<'_> {
        Tariff { list: &self.prices, details: &self.price_details, family: self.family }
    }

    /// Whether the provider's region is `EU` or `LOCAL`.
    pub fn is_in_the_eu(&self) -> bool {
        matches!(self.region.as_ref().map(Label::as_str), Some("EU" | "LOCAL"))
    }
}

impl Agent {
    pub(crate) fn approval_lifetime(&self) -> Duration {
        self.approvals_expire_after.unwrap_or(Duration::from_secs(3600))
    }
}

impl Organization {
    /// Whether a rule's pattern may be meant for a tool of an MCP server that sandboxes call.
    pub fn has_server_for(&self, pattern: &Glob) -> bool {
        let text = pattern.as_str().to_ascii_lowercase();
        let server = text.split_once(McpServer::SEPARATOR).map(|(server, _)| server);
        self.mcp_servers.keys().any(|name| text == "*" || server == Some(name.as_str()))
    }

    /// The retry setting that applies to an agent. Without one, there are no retries.
    pub fn retry(&self, agent: &Agent) -> Retry {
        agent.rules.retry.or(self.rules.retry).unwrap_or_default()
    }

    /// Whether either layer asks for keyed placeholders.
    pub fn uses_pseudonyms(&self, agent: &Agent) -> bool {
        self.rules.pseudonyms || agent.rules.pseudonyms
    }

    /// What happens to a finding in what comes back to an agent.
    pub fn response_action(&self, agent: &Agent, finding: &Finding) -> PiiAction {
        let layers =
            [&self.rules, &agent.rules].into_iter().filter(|rules| rules.entities.cover(finding));
        layers.map(|rules| rules.response_pii_action).max().unwrap_or_default()
    }
}

/// Which providers may receive data of each tier.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Egress {
    /// What happens to data of a tier that has no rule.
    pub default: Permission,
    pub rules: Vec<EgressRule>,
}

/// Allows one tier to go to any provider, to the named ones, or to those in the named regions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct EgressRule {
    pub tier: Tier,
    pub any_provider: bool,
    pub providers: Vec<ProviderName>,
    pub regions: Vec<Label>,
}

/// Digests of the parts of a policy that judged a call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct PolicyDigests {
    pub organization: Digest,
    pub agent: Digest,
}

choices! {
    /// What is done about personal data, from the mildest to the strictest.
    PiiAction {
        #[default]
        Allow = "allow",
        Warn = "warn",
        Redact = "redact",
        Block = "block",
    }
    /// What is done about a request that declares a forbidden tool.
    ToolAction {
        /// Take the forbidden tools out of the request.
        #[default]
        Filter = "filter",
        Block = "block",
    }
    /// How personal data in tool arguments and results is treated.
    ToolContent {
        /// Like any other text.
        #[default]
        Enforce = "enforce",
        /// Reported, and never acted on.
        EvidenceOnly = "evidence_only",
        Off = "off",
    }
    /// How personal data in an attached file is treated.
    AttachmentAction {
        /// In a PDF it is reported, and never acted on. A text file is treated like any other text.
        Allow = "allow",
        /// Like any other text, as far as the file can be changed.
        #[default]
        Warn = "warn",
        /// Any finding denies the request, and so does a file that is too large or a PDF that cannot be read.
        Block = "block",
    }
    /// Whether something may pass.
    Permission {
        #[default]
        Allow = "allow",
        Deny = "deny",
    }
    /// What happens to a model that has no price.
    Unpriced {
        /// Charge the provider's highest listed price.
        #[default]
        Charge = "charge",
        Deny = "deny",
    }
    /// What the proxy does with `store` in a Responses request.
    StoreMode {
        #[default]
        Preserve = "preserve",
        ForceIfAbsent = "force_if_absent",
        ForceTrue = "force_true",
    }
    /// What becomes of a sandbox's event stream that cannot be held, and so cannot be redacted.
    SandboxStreams {
        /// End the stream when a match completes.
        #[default]
        Cut = "cut",
        /// Deny a request that asks for a stream.
        Refuse = "refuse",
    }
}
