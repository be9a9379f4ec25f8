//! The shape of an evidence record.

use std::collections::{BTreeMap, BTreeSet};

use talon_domain::access::{Actor, Rights};
use talon_domain::action::{
    ActionVerdict, ApprovalStatus, AttemptStatus, ConditionResults, ExecutionProfile,
    OperationStatus, Provenance,
};
use talon_domain::call::{BindingSource, ConnectFailure, CostBasis, Ending, SessionSource};
use talon_domain::content::{Finding, PdfFault, Tier, Unreadable, Zone};
use talon_domain::detection::{DetectorFault, DetectorKind};
use talon_domain::event::Place;
use talon_domain::ids::{
    ActionName, ApprovalId, CredentialId, Digest, Group, InputDigest, Label, ModelName,
    OperationId, OperationRef, PersonId, PersonName, ProviderName, RunId, Seq, SessionId, TagId,
    ToolName,
};
use talon_domain::limits::{BudgetPoolKind, CapSource, Period};
use talon_domain::money::{BilledTool, Money, PricingBasis, ServiceTier, Usage};
use talon_domain::policy::PiiAction;
use talon_domain::route::Route;
use talon_domain::run::RunStatus;
use talon_domain::time::Timestamp;

use super::access::KeyRef;
use super::flow::FlowView;
use super::handling::HandledData;
use super::interception::InterceptionView;
use super::mcp::McpView;
use crate::views::views;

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
        /// The agent's key that was used, issued or revoked.
        #[optional]
        key: Option<KeyRef>,
        /// The opaque id of the user whom the app made the call for, in the app's word.
        #[optional]
        end_user: Option<PersonId>,
        /// The opaque ids of the app's tags on the call.
        #[optional]
        tags: Vec<TagId>,
        /// Who made an administrative change: a person's opaque id, `admin_key`, or `files`.
        #[optional]
        changed_by: String,
        /// The distributed trace that the call is part of.
        #[optional]
        trace_id: String,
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
        interception: Option<InterceptionView>,
        #[optional]
        mcp: Option<McpView>,
        #[optional]
        flow: Option<FlowView>,
        #[optional]
        request: Option<RequestFacts>,
        #[optional]
        response: Option<ResponseFacts>,
        #[optional]
        session: Option<SessionPlace>,
        #[optional]
        change: Option<Change>,
        log: LogPlace,
        /// The names behind the record's opaque ids. Views add them. They are no part of the record, so
        /// no signed export or delivery has them.
        #[optional]
        names: BTreeMap<String, String>,
    }
    /// What was decided, why, and under which policy.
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
    /// Salted digests of the parts of the policy that judged a call.
    struct PolicyDigests {
        organization: Digest,
        agent: Digest,
        #[optional]
        provider: Option<Digest>,
        effective: Digest,
    }
    /// The kinds of personal data that Talon found, and what it did about them.
    #[derive(Default)]
    struct Classification {
        input_tier: Tier,
        output_tier: Tier,
        /// Entity types, never values.
        #[optional]
        pii_detected: BTreeSet<Label>,
        /// Whether anything was redacted. `handling` says what.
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
        /// What the detectors that are on trial found. Policy did not act on it.
        #[optional]
        trial_findings: Vec<FindingView>,
        /// Why the text of some of the request's PDFs was not read.
        #[optional]
        unread_pdfs: BTreeSet<PdfFault>,
        /// The model that finds names, if it was to read this text.
        #[optional]
        model: Option<DetectorView>,
        /// The external scanner, if it was to read this text.
        #[optional]
        scanner: Option<DetectorView>,
        /// What was done with each kind that was found.
        #[optional]
        handling: BTreeSet<HandledData>,
    }
    /// A model or an external scanner.
    struct DetectorView {
        /// A model's folder or repository as it is configured, or the scanner's name.
        engine: String,
        r#type: DetectorKind,
        /// For a model, a digest of its files. For a scanner, the configured `engine_version`.
        #[optional]
        version: String,
        #[optional]
        on_trial: bool,
        /// Why it did not read all of the text.
        #[optional]
        failure: Option<DetectorFault>,
    }
    /// What came of inspecting a reply.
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
    /// How a provider's reply ended.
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
        /// Salted digests of the ids of the objects that the provider has stored for the agent.
        #[optional]
        stored_objects: Vec<Digest>,
    }
    /// A record's part in the retries and fallbacks of one call.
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
    /// The matches of one rule in one zone of a body.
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
        /// What found it, unless a pattern did.
        #[optional]
        detector: Option<DetectorKind>,
    }
    /// The tools that a request declared, and those that went on to the provider.
    struct ToolGovernance {
        tools_requested: Vec<ToolName>,
        #[optional]
        tools_filtered: Vec<ToolName>,
        #[optional]
        tools_forwarded: Vec<ToolName>,
    }
    /// The model, tokens, cost and duration of a call.
    #[derive(Default)]
    struct Execution {
        model_used: String,
        /// The model that the reply says has run.
        #[optional]
        model_reported: String,
        /// The service tier that the reply says the call ran at.
        #[optional]
        service_tier: Option<ServiceTier>,
        /// What this record adds to the spend. A reservation adds its part when it is settled.
        cost: Money,
        #[optional]
        cost_basis: Option<CostBasis>,
        /// The parts of `cost`. Absent if all of it is tokens at the price that was reserved.
        #[optional]
        charges: Vec<ChargeView>,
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
        /// Why no connection was made.
        #[optional]
        connect_failure: Option<ConnectFailure>,
    }
    /// One part of a call's cost: a model's tokens, or the fee for a tool.
    #[derive(Default)]
    struct ChargeView {
        /// The model whose price applied.
        #[optional]
        model: String,
        #[optional]
        service_tier: Option<ServiceTier>,
        #[optional]
        tokens: Tokens,
        #[optional]
        pricing_basis: Option<PricingBasis>,
        #[optional]
        tool: Option<BilledTool>,
        #[optional]
        uses: u32,
        cost: Money,
    }
    /// Counts of tokens, by how they are billed.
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
        /// These four are parts of `input` and of `output`.
        #[optional]
        input_audio: u64,
        #[optional]
        input_image: u64,
        #[optional]
        output_audio: u64,
        #[optional]
        output_image: u64,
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
    /// Where the data went.
    #[derive(Default)]
    struct Compliance {
        /// The provider's region.
        #[optional]
        data_location: String,
    }
    /// One reason for a denial, with its fix.
    struct Explanation {
        code: String,
        decision: String,
        stage: String,
        reason: String,
        fix: String,
        /// The configuration key that holds the rule, or `built_in`.
        policy_ref: String,
        /// The key by which an agent's file can set the same rule, if the log does not say which of the two
        /// applied. The stricter did.
        #[optional]
        agent_policy_ref: String,
        #[optional]
        version_identity: String,
    }
    /// What the egress rules made of a call.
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
    /// A cap that denied a call, or of which a threshold was reached.
    #[derive(Default)]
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
        /// Who shares the cap. It is absent for an agent's own.
        #[optional]
        scope: Option<BudgetPoolKind>,
        /// The team, the tenant or the holder's opaque id.
        #[optional]
        scope_id: String,
        /// `spent` is given as 0, because other tenants have spent a part of it.
        #[optional]
        spent_withheld: bool,
        #[optional]
        resets_at: Option<Timestamp>,
    }
    /// What Talon verified about a sandbox.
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
    /// Who enforced a verdict, where that was not Talon.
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
    /// The runtime that a sandbox belongs to.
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
    /// Where a request was going.
    struct RequestFacts {
        #[optional]
        host: String,
        #[optional]
        provider: String,
        #[optional]
        route: Option<Route>,
        #[optional]
        body_bytes: Option<u64>,
        /// The name under `gateway.models` by which the caller asked for the model.
        #[optional]
        model_name: String,
        /// Salted digests of the ids of the stored objects that the request names.
        #[optional]
        stored_objects: Vec<Digest>,
    }
    /// A record's place in its session.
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
        /// The operations, runs and opaque ids whose content or name an erasure is about to destroy.
        #[optional]
        targets: Vec<String>,
        /// Refused calls by failure code, or what an erasure has destroyed by kind, from `since` on.
        #[optional]
        counts: BTreeMap<String, u64>,
        #[optional]
        since: Option<Timestamp>,
        /// All that a person may do from here on.
        #[optional]
        rights: Option<Rights>,
        /// When the key, credential or sign-in ends.
        #[optional]
        expires_at: Option<Timestamp>,
    }
    /// A record's place in its log.
    #[derive(Default)]
    struct LogPlace {
        id: String,
        sequence: Seq,
    }
}

impl Evidence {
    /// Marks the record as one of something that was allowed, or done.
    pub(super) fn allow(&mut self, action: &str) {
        self.policy_decision.allowed = true;
        self.policy_decision.action = action.into();
    }

    /// Marks the record as one of something that was denied.
    pub(super) fn deny(&mut self, reason_code: &str) {
        self.policy_decision.allowed = false;
        self.policy_decision.action = "deny".into();
        self.policy_decision.reason_code = reason_code.into();
        self.status = "denied".into();
    }
}

impl Change {
    pub(super) fn about(subject: String) -> Self {
        Self { subject, ..Self::default() }
    }
}

impl Tokens {
    pub(crate) fn add(&mut self, usage: &Usage) {
        let add = |to: &mut u64, more: u64| *to = to.saturating_add(more);
        add(&mut self.input, usage.input);
        add(&mut self.output, usage.output);
        add(&mut self.cache_read, usage.cache_read);
        add(&mut self.cache_write, usage.all_cache_writes());
        add(&mut self.reasoning, usage.reasoning);
        add(&mut self.input_audio, usage.input_audio);
        add(&mut self.input_image, usage.input_image);
        add(&mut self.output_audio, usage.output_audio);
        add(&mut self.output_image, usage.output_image);
    }

    /// All the tokens that went in and came out. Those of reasoning are counted once.
    pub fn total(&self) -> u64 {
        [self.output, self.cache_read, self.cache_write]
            .into_iter()
            .fold(self.input, u64::saturating_add)
    }
}

impl FindingView {
    pub(super) fn of(finding: &Finding, action: Option<PiiAction>) -> Self {
        let Finding { rule, entity, zone, count, path, detector, .. } = finding.clone();
        Self { rule, entity, zone, count, path: path.into(), action, detector }
    }
}

views! {
    /// One step in an operation's life. It holds no argument and no reason.
    struct ActionLifecycle {
        event: String,
        /// Within the operation, from 1, with no gaps.
        sequence: u64,
        operation_id: OperationId,
        operation_ref: OperationRef,
        #[optional] run_id: Option<RunId>,
        #[optional] plan_version: Option<u32>,
        action: ActionName,
        /// After this event.
        operation_status: OperationStatus,
        verdict: ActionVerdict,
        #[optional]
        matched_rule_id: String,
        digest: InputDigest,
        definition_digest: Digest,
        policy_digest: Digest,
        execution_profile: ExecutionProfile,
        destination_id: String,
        /// `agent_key`, `workload_assertion` or `native_run`.
        #[optional]
        identity_source: String,
        #[optional]
        sandbox_id: String,
        #[optional]
        argument_rules: ConditionResults,
        #[optional]
        conflicting_digest: Option<InputDigest>,
        /// The id of an identical call that has joined this operation.
        #[optional]
        joined_operation_id: Option<OperationId>,
        /// The bound arguments have values where the agent wrote pseudonyms.
        #[optional]
        pseudonyms_restored: bool,
        /// They hold a placeholder such as `[EMAIL]`.
        #[optional]
        placeholder_in_arguments: bool,
        #[optional]
        refusal_code: String,
        #[optional]
        approval_id: Option<ApprovalId>,
        #[optional]
        approval_status: Option<ApprovalStatus>,
        #[optional]
        expires_at: Option<Timestamp>,
        #[optional]
        decision: String,
        /// Salted. The text is sealed.
        #[optional]
        reason_digest: Option<Digest>,
        #[optional]
        reviewer_principal: Option<PersonName>,
        #[optional]
        reviewer_tenant: String,
        #[optional]
        reviewer_group: Option<Group>,
        #[optional]
        reviewer_credential_id: Option<CredentialId>,
        #[optional]
        attempt_id: String,
        #[optional]
        attempt_ordinal: u32,
        #[optional]
        attempt_status: Option<AttemptStatus>,
        #[optional]
        idempotency_key: String,
        #[optional]
        http_status: Option<u16>,
        #[optional]
        result_provenance: Option<Provenance>,
        #[optional]
        outcome_code: String,
        #[optional]
        outcome_ref: Option<Digest>,
    }
}

views! {
    /// One step in a native run's life. It holds no prompt, reply or result.
    struct RunLifecycle {
        /// `run_started`, `run_replied`, `run_answered`, `run_ended` or `run_erased`.
        event: String,
        run_id: RunId,
        /// After this event.
        run_status: RunStatus,
        steps: u32,
        provider: ProviderName,
        model: ModelName,
        #[optional] started_by: Option<Actor>,
        /// Why the run ended, or the refusal that went back to the model.
        #[optional] code: String,
        /// Keyed.
        #[optional] checkpoint_digest: Option<Digest>,
    }
}
