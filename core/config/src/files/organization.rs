//! The organization's policy and rate limits, in `talon.config.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::ids::{Label, TenantId};
use talon_domain::money::{Money, ServiceTier};
use talon_domain::policy::{Glob, Permission, PiiAction, ToolAction, ToolContent, Unpriced};
use talon_domain::route::RouteGroup;

use super::actions::ApprovalsBlock;
use super::block::blocks;
use super::detection::AttachmentBlock;
use super::flow::FlowBlock;
use super::shared::{EgressBlock, ProviderRef, RecognizerBlock, RetryBlock, TierName};
use crate::PiiAllow;

blocks! {
    /// A whole minute's figure may be used at once. Unset or 0 means no limit.
    struct RateLimits {
        global_requests_per_min: u32,
        per_agent_requests_per_min: u32,
        /// Input and output tokens, of all agents together.
        global_tokens_per_min: u32,
        per_agent_tokens_per_min: u32,
    }
    /// The baseline that every agent starts from.
    struct OrganizationPolicy {
        defaults: Defaults,
        constraints: Constraints,
        /// Caps on all agents together.
        total: TotalBlock,
        /// Limits on all the agents of a tenant together, by its id.
        tenants: BTreeMap<TenantId, PoolBlock>,
        /// Limits on all the agents of a team together. An agent joins by `metadata.team`, in any letter case.
        teams: BTreeMap<String, TeamBlock>,
        /// Limits on each person who holds keys, across all of their keys and agents.
        per_holder: PoolBlock,
        scan_tool_content: ToolContent,
        pii_allow: PiiAllow,
        custom_recognizers: Vec<RecognizerBlock>,
        /// Turns on built-in rules that are off by default, by their own or their entity type's name.
        additional_entities: Vec<Label>,
        /// Puts such rules on trial: what they find is recorded, and changes nothing.
        trial_entities: Vec<Label>,
        /// Told of budget thresholds, with no signature. Prefer `webhooks`.
        cost_webhook_url: Option<String>,
    }
    /// Unset or 0 means no cap. The limit on all tokens is `gateway.rate_limits.global_tokens_per_min`.
    struct TotalBlock {
        /// For each UTC day.
        daily_cost: Option<Money>,
        /// For each UTC month.
        monthly_cost: Option<Money>,
    }
    /// Unset or 0 means no limit.
    struct PoolBlock {
        /// For each UTC day.
        daily_cost: Option<Money>,
        /// For each UTC month.
        monthly_cost: Option<Money>,
        /// Input and output together.
        tokens_per_min: Option<u32>,
    }
    /// Unset or 0 means no limit.
    struct TeamBlock {
        /// For each UTC day.
        daily_cost: Option<Money>,
        /// For each UTC month.
        monthly_cost: Option<Money>,
        /// Input and output together.
        tokens_per_min: Option<u32>,
        /// Each limit here replaces the organization's `per_holder`, for calls through this team's agents.
        per_holder: PoolBlock,
    }
    /// Starting values. An agent's own cap replaces one; it can only tighten the actions.
    struct Defaults {
        /// For each agent and UTC day. Unset or 0 means 100.
        daily_cost: Money,
        /// For each agent and UTC month. Unset or 0 means 2000.
        monthly_cost: Money,
        /// For each session that a client names.
        session_cost: Money,
        /// For each native run. The default is 5.
        run_cost: Money,
        /// The default is `warn`.
        pii_action: Option<PiiAction>,
        /// For what comes back. The default is `pii_action`.
        response_pii_action: Option<PiiAction>,
        tool_policy_action: ToolAction,
        /// The output of a call that reports none, if its cap is no lower. The default is 500.
        assumed_output_tokens: Option<u32>,
        unpriced_models: Unpriced,
        /// Redaction writes keyed placeholders, which the proxy restores in the reply.
        pseudonyms: bool,
        retry: Option<RetryBlock>,
        attachment_policy: AttachmentBlock,
    }
    /// Bounds that no agent can loosen.
    struct Constraints {
        /// The highest daily cap that any one agent may have. `total.daily_cost` caps their sum.
        max_daily_cost: Money,
        /// The highest monthly cap that any one agent may have. `total.monthly_cost` caps their sum.
        max_monthly_cost: Money,
        max_session_cost: Money,
        max_data_tier: Option<TierName>,
        allowed_providers: Vec<ProviderRef>,
        allowed_models: Vec<Glob>,
        blocked_models: Vec<Glob>,
        /// A call that asks for one of these is denied.
        forbidden_service_tiers: Vec<ServiceTier>,
        allowed_tools: Vec<Glob>,
        forbidden_tools: Vec<Glob>,
        egress: Option<EgressBlock>,
        /// Added to each agent's own rules.
        action_approvals: ApprovalsBlock,
        /// Added to each agent's own flow policy.
        flow: FlowBlock,
        /// The routes that store data at a provider or cannot be inspected, and are off unless listed.
        enabled_routes: BTreeSet<RouteGroup>,
        /// Images, files, token ids and history that is stored at the provider.
        uninspected_content: Permission,
        /// Under `redact`: personal data in signed reasoning, which cannot be changed.
        pii_in_signed_content: Permission,
        /// Under `redact`: personal data in a PDF, which cannot be changed, and a PDF that cannot be read.
        pii_in_pdf: Permission,
    }
}
