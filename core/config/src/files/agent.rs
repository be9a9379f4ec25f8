//! `agent.talon.yaml`.

use schemars::JsonSchema;
use serde::Deserialize;
use talon_domain::ids::{AgentName, Label, ModelName, SecretName, Subject, TenantId};
use talon_domain::money::{Money, ServiceTier};
use talon_domain::policy::{Glob, PiiAction, ToolAction};

use super::actions::{Actions, ApprovalsBlock};
use super::block::blocks;
use super::flow::FlowBlock;
use super::shared::{
    EgressBlock, ProviderOrAny, ProviderRef, RecognizerBlock, RetryBlock, Span, TierName,
};
use crate::{AgentDeclarations, ClaimableBy, Metadata, UseCase};

/// One AI use case: its identity, its contacts and its override of the baseline.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "agent.talon.yaml")]
pub(crate) struct AgentFile {
    pub(crate) agent: AgentBlock,
    #[serde(default)]
    pub(crate) metadata: Metadata,
    #[serde(default)]
    pub(crate) capabilities: Capabilities,
    #[serde(default)]
    pub(crate) actions: Actions,
    #[serde(default)]
    pub(crate) policies: Policies,
    #[serde(default)]
    pub(crate) compliance: AgentDeclarations,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct AgentBlock {
    /// Unique in the installation.
    pub(crate) name: AgentName,
    pub(crate) tenant_id: Option<TenantId>,
    pub(crate) version: Option<String>,
    pub(crate) description: Option<String>,
    #[serde(rename = "model_tier")]
    _model_tier: Option<u8>,
    /// `false` refuses new work.
    pub(crate) enabled: Option<bool>,
    #[serde(default)]
    pub(crate) key: KeyBlock,
    /// `false` ignores vendors' headers and client labels.
    pub(crate) accept_client_metadata: Option<bool>,
    #[serde(default)]
    pub(crate) workload_identity: WorkloadIdentity,
    #[serde(default)]
    pub(crate) use_case: UseCase,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct BindingBlock {
    #[serde(rename = "runtime")]
    _runtime: Runtime,
    /// `spiffe://openshell/sandbox/<sandbox id>`.
    pub(crate) subject: Subject,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Runtime {
    OpenShell,
}

blocks! {
    struct KeyBlock {
        /// The vault entry with the agent's key.
        secret_name: Option<SecretName>,
    }
    struct WorkloadIdentity {
        /// A subject belongs to one agent.
        bindings: Vec<BindingBlock>,
        /// Who may create a sandbox with the label `talon-agent` and this agent's name. By default, no one.
        claimable_by: ClaimableBy,
    }
    struct Capabilities {
        allowed_tools: Vec<Glob>,
        forbidden_tools: Vec<Glob>,
        /// `block` tightens the baseline's `filter`.
        tool_policy_action: ToolAction,
    }
    struct Policies {
        cost_limits: CostLimits,
        session_limits: SessionLimits,
        rate_limits: RateLimits,
        models: Models,
        /// A call that asks for one of these is denied.
        forbidden_service_tiers: Vec<ServiceTier>,
        allowed_providers: Vec<ProviderOrAny>,
        egress: Option<EgressBlock>,
        data_classification: DataClassification,
        approvals: ApprovalsBlock,
        flow: FlowBlock,
        /// Replaces the baseline's `retry`.
        retries: Option<RetryBlock>,
        runs: RunsBlock,
    }

    /// Native runs.
    struct RunsBlock {
        /// For a run that names none.
        provider: Option<ProviderRef>,
        model: Option<ModelName>,
        /// Replies of the model. The default is 25, and the most 1000.
        max_steps: Option<u32>,
        /// With the time that it waits for people. The default is 24h, and the most 720h.
        max_duration: Option<Span>,
        /// Unset or 0 leaves the baseline's `run_cost`.
        max_cost: Money,
        /// For each reply. The default is 4096.
        max_output_tokens: Option<u32>,
    }
    /// Unset or 0 leaves the baseline's default, such as 100 a day. 0 neither lifts a cap nor stops spending.
    struct CostLimits {
        /// Checked against the request's whole output cap.
        per_request: Money,
        daily: Money,
        monthly: Money,
    }
    struct SessionLimits {
        max_cost: Money,
    }
    struct RateLimits {
        requests_per_minute: u32,
        /// Input and output together. Unset or 0 means no limit of the agent's own.
        tokens_per_minute: u32,
    }
    struct Models {
        allowed: Vec<Glob>,
        blocked: Vec<Glob>,
    }
    /// These can only tighten the baseline.
    struct DataClassification {
        /// What is done about personal data in a request.
        pii_action: Option<PiiAction>,
        /// For what comes back. The default is `pii_action`.
        response_pii_action: Option<PiiAction>,
        /// With `redact_input` or `redact_pii`, asks for redaction.
        input_scan: bool,
        redact_input: Option<bool>,
        redact_pii: bool,
        block_on_pii: bool,
        /// With `block_on_pii`, `redact_output` or `redact_pii`, acts on what comes back.
        output_scan: bool,
        redact_output: Option<bool>,
        /// Redaction writes keyed placeholders, which the proxy restores in the reply.
        pseudonyms: bool,
        max_data_tier: Option<TierName>,
        /// The rules or entity types that this agent's own settings look at. Empty for all.
        enabled_entities: Vec<Label>,
        disabled_entities: Vec<Label>,
        /// Turns on built-in rules that are off by default, by their own or their entity type's name.
        additional_entities: Vec<Label>,
        /// Puts such rules on trial: what they find is recorded, and changes nothing.
        trial_entities: Vec<Label>,
        custom_recognizers: Vec<RecognizerBlock>,
    }
}
