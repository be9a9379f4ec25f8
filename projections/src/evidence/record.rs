//! The shape of an evidence record.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::{
    BindingSource, CapSource, CostBasis, Digest, Ending, Finding, Label, Money, Period, PiiAction,
    Place, PricingBasis, Route, Seq, SessionId, SessionSource, Tier, Timestamp, ToolName,
    Unreadable, Usage, Zone,
};

use super::{ActionLifecycle, RunLifecycle};
use crate::views;

views! {
    /// One decision or change. It holds no prompt, personal data or credential.
    #[derive(Default)]
    struct Evidence {
        id: String,
        correlation_id: String,
        /// As the caller asserted it.
        #[optional]
        session_id: String,
        timestamp: Timestamp,
        /// Empty if the record belongs to no agent.
        tenant_id: String,
        agent_id: String,
        #[optional]
        team: String,
        invocation_type: String,
        policy_decision: PolicyDecision,
        classification: Classification,
        #[optional]
        tool_governance: Option<ToolGovernance>,
        execution: Execution,
        #[optional]
        secrets_accessed: Vec<String>,
        #[optional]
        upstream_auth_mode: String,
        #[optional]
        gateway_annotations: Vec<String>,
        audit_trail: AuditTrail,
        compliance: Compliance,
        /// `denied`, `blocked`, `failed`, `cancelled` or `unknown`. Absent means completed.
        #[optional]
        status: String,
        /// The record's MAC in the chain.
        signature: String,
        #[optional]
        explanations: Vec<Explanation>,
        #[optional]
        egress_decision: Option<EgressDecision>,
        #[optional]
        failover: Option<Failover>,
        #[optional]
        orchestration: Option<Orchestration>,
        #[optional]
        session_budget: Option<BudgetDenial>,
        #[optional]
        cost_budget: Option<BudgetDenial>,
        #[optional]
        workload_identity: Option<WorkloadIdentity>,
        #[optional]
        enforcement: Option<Enforcement>,
        #[optional]
        action_lifecycle: Option<ActionLifecycle>,
        #[optional] run_lifecycle: Option<RunLifecycle>,
        #[optional]
        request: Option<RequestFacts>,
        #[optional]
        response: Option<ResponseFacts>,
        #[optional]
        session: Option<SessionPlace>,
        #[optional]
        change: Option<Change>,
        log: LogPlace,
    }
    #[derive(Default)]
    struct PolicyDecision {
        allowed: bool,
        /// `allow` or `deny` for a call, and otherwise what was done.
        action: String,
        /// The code that the caller was given.
        #[optional]
        reason_code: String,
        /// Each is `code: text`.
        #[optional]
        reasons: Vec<String>,
        /// The generation of policy.
        #[optional]
        policy_version: String,
        #[optional]
        policy_digests: Option<PolicyDigests>,
    }
    struct PolicyDigests {
        organization: Digest,
        agent: Digest,
        #[optional]
        provider: Option<Digest>,
        effective: Digest,
    }
    #[derive(Default)]
    struct Classification {
        input_tier: Tier,
        output_tier: Tier,
        /// Entity types, never values.
        #[optional]
        pii_detected: BTreeSet<Label>,
        pii_redacted: bool,
        #[optional]
        input_pii_redacted: bool,
        #[optional]
        output_pii_detected: bool,
        #[optional]
        output_pii_types: BTreeSet<Label>,
        /// Whether Talon read the body at all.
        inspected: bool,
        #[optional]
        not_inspected: BTreeSet<Unreadable>,
        #[optional]
        findings: Vec<FindingView>,
        #[optional]
        response_scan: Option<ResponseScan>,
    }
    struct ResponseScan {
        /// The strictest that a finding called for.
        action: PiiAction,
        /// `none`, `redacted`, `blocked`, or `cut` if earlier bytes were delivered.
        enforcement: String,
        streamed: bool,
        /// `complete` or `incomplete`.
        status: String,
        #[optional]
        incomplete_reason: String,
    }
    struct ResponseFacts {
        /// The decision on its request. Absent if that is unknown, or was settled before.
        #[optional]
        request_record: String,
        ending: Ending,
        #[optional]
        http_status: Option<u16>,
        #[optional]
        tools_called: Vec<ToolName>,
        #[optional]
        earlier_bytes_delivered: bool,
    }
    #[derive(Default)]
    struct Failover {
        /// `retry_decision`, `fallback_decision`, `failed_attempt`, `recovered` or `fail_closed`.
        role: String,
        /// The decision on the first try.
        failover_group_id: String,
        provider: String,
        #[optional]
        model: String,
        #[optional]
        error_class: String,
        #[optional]
        upstream_status: Option<u16>,
        /// 0 for the provider that the caller named.
        chain_position: u8,
        /// How many tries had failed before this one.
        retry: u8,
    }
    struct FindingView {
        rule: Label,
        entity: Label,
        zone: Zone,
        count: u32,
        /// Of the first match.
        #[optional]
        path: String,
        /// What policy asked for. Absent if the call was denied before that.
        #[optional]
        action: Option<PiiAction>,
    }
    struct ToolGovernance {
        tools_requested: Vec<ToolName>,
        #[optional]
        tools_filtered: Vec<ToolName>,
        #[optional]
        tools_forwarded: Vec<ToolName>,
    }
    #[derive(Default)]
    struct Execution {
        model_used: String,
        /// What this record adds to the spend. A reservation adds its part when it is settled.
        cost: Money,
        #[optional]
        cost_basis: Option<CostBasis>,
        #[optional]
        estimated_cost: Money,
        #[optional]
        currency: String,
        /// As the provider reported them: zero where Talon sees no response.
        tokens: Tokens,
        #[optional]
        estimated_tokens: Tokens,
        #[optional]
        pricing_basis: Option<PricingBasis>,
        #[optional]
        pricing_known: Option<bool>,
        #[optional]
        duration_ms: u64,
        #[optional]
        ttft_ms: Option<u32>,
        #[optional]
        error: String,
    }
    #[derive(Default)]
    struct Tokens {
        /// Without those of the cache.
        input: u64,
        /// With those of reasoning.
        output: u64,
        #[optional]
        cache_read: u64,
        #[optional]
        cache_write: u64,
        #[optional]
        reasoning: u64,
    }
    /// Digests under a key of this installation.
    #[derive(Default)]
    struct AuditTrail {
        #[optional]
        input_hash: String,
        /// Of the body that Talon returned in the input's place.
        #[optional]
        forwarded_hash: String,
    }
    #[derive(Default)]
    struct Compliance {
        /// The provider's region.
        #[optional]
        data_location: String,
    }
    struct Explanation {
        code: String,
        decision: String,
        stage: String,
        reason: String,
        fix: String,
        /// The configuration key that holds the rule, or `built_in`.
        policy_ref: String,
        #[optional]
        version_identity: String,
    }
    struct EgressDecision {
        tier: Tier,
        provider: String,
        region: String,
        decision: String,
        #[optional]
        reason: String,
    }
    /// What the caller said about itself.
    struct Orchestration {
        #[optional]
        session_id: String,
        #[optional]
        agent_id: String,
        #[optional]
        parent_agent_id: String,
        client: String,
        #[optional]
        session_source: Option<SessionSource>,
        provenance: String,
    }
    struct BudgetDenial {
        period: Period,
        limit: Money,
        spent: Money,
        estimate: Money,
        #[optional]
        threshold_pct: u8,
        /// On a threshold: the cap has denied its first call, whatever has been spent.
        #[optional]
        denied: bool,
        #[optional]
        source: Option<CapSource>,
        #[optional]
        resets_at: Option<Timestamp>,
    }
    #[derive(Default)]
    struct WorkloadIdentity {
        /// `verified`, `failed` or `absent`.
        status: String,
        runtime: String,
        #[optional]
        auth_method: String,
        #[optional]
        issuer: String,
        #[optional]
        subject: String,
        #[optional]
        principal_id: String,
        #[optional]
        audience: String,
        #[optional]
        binding: Option<BindingSource>,
        #[optional]
        failure_code: String,
        #[optional]
        verified_at: Option<Timestamp>,
    }
    struct Enforcement {
        mechanism: String,
        boundary: String,
        decision_authority: String,
        /// `delegated_expected`: Talon decided and returned the verdict, and did not see it enforced.
        /// `external_asserted`: the runtime says that it decided and enforced.
        provenance: String,
        #[optional]
        decision_returned_via: String,
        runtime: Runtime,
        #[optional]
        receipt: Option<Receipt>,
    }
    /// What an external runtime wrote, which nothing signs.
    struct Receipt {
        kind: String,
        /// Of the line, without the prefix that standard error gives it.
        digest: String,
        verified: bool,
        detail: String,
        occurred_at: Timestamp,
    }
    #[derive(Default)]
    struct Runtime {
        r#type: String,
        #[optional]
        id: String,
        /// The name of Talon's registration. OpenShell does not send the policy entry's key.
        #[optional]
        policy_ref: String,
        /// The sandbox.
        #[optional]
        reference: String,
        #[optional]
        request_id: String,
    }
    struct RequestFacts {
        #[optional]
        host: String,
        #[optional]
        provider: String,
        #[optional]
        route: Option<Route>,
        #[optional]
        body_bytes: Option<u64>,
    }
    struct SessionPlace {
        id: SessionId,
        /// From 1, with no gaps.
        sequence: u64,
    }
    /// A record that is not a call.
    #[derive(Default)]
    struct Change {
        /// The generation, subject, secret or session that it is about.
        #[optional]
        subject: String,
        /// Where the files are broken.
        #[optional]
        places: Vec<Place>,
        /// Refused calls by failure code, from `since` on.
        #[optional]
        counts: BTreeMap<String, u64>,
        #[optional]
        since: Option<Timestamp>,
    }
    #[derive(Default)]
    struct LogPlace {
        id: String,
        sequence: Seq,
    }
}

impl Tokens {
    pub(crate) fn add(&mut self, usage: &Usage) {
        let add = |to: &mut u64, more: u64| *to = to.saturating_add(more);
        add(&mut self.input, usage.input);
        add(&mut self.output, usage.output);
        add(&mut self.cache_read, usage.cache_read);
        add(&mut self.cache_write, usage.cache_write.saturating_add(usage.cache_write_1h));
        add(&mut self.reasoning, usage.reasoning);
    }

    pub fn total(&self) -> u64 {
        [self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }
}

impl FindingView {
    pub(super) fn of(finding: &Finding, action: Option<PiiAction>) -> Self {
        let Finding { rule, entity, zone, count, path, .. } = finding.clone();
        Self { rule, entity, zone, count, path: path.into(), action }
    }
}
