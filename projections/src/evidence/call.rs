//! The evidence of a model call.

use talon_domain::call::{
    AppLabels, AtRoot, Body, Call, CallDecided, Caller, Claims, CostBasis, Delegation, Destination,
    LaterTry, SelfCall, Verdict,
};
use talon_domain::content::Content;
use talon_domain::denial::{self, Denial, IdentityFailure, Overrun, PdfRule};
use talon_domain::ids::{
    Digest, Label, LogId, ModelName, ProviderName, RuntimeRef, Subject, Token, ToolName,
};
use talon_domain::limits::{Period, SharedOverrun};
use talon_domain::money::{Estimate, PricingBasis};
use talon_domain::policy::PiiAction;

use super::kind::gateway_id;
use super::record::{
    BudgetDenial, Change, Classification, EgressDecision, Enforcement, Evidence, Explanation,
    Failover, FindingView, Orchestration, PolicyDigests, RequestFacts, Runtime, Tokens,
    ToolGovernance, WorkloadIdentity,
};
use crate::text::or_empty;

const RUNTIME: &str = "openshell";

/// Says that Talon has decided, and expects OpenShell to enforce that.
pub(super) fn enforced_by_openshell(returned_via: &str, runtime: Runtime) -> Enforcement {
    Enforcement {
        mechanism: "delegate".into(),
        boundary: "external_runtime".into(),
        decision_authority: "talon".into(),
        provenance: "delegated_expected".into(),
        decision_returned_via: returned_via.into(),
        receipt: None,
        runtime: Runtime { r#type: RUNTIME.into(), ..runtime },
    }
}

/// These denials name the baseline's key even where the agent's own setting was the stricter.
fn agents_key_for(denial: &Denial) -> Option<&'static str> {
    match denial {
        Denial::ReplyHoldsPii { .. } => Some("policies.data_classification.response_pii_action"),
        Denial::PdfUnread { rule: PdfRule::PiiAction, .. } => {
            Some("policies.data_classification.pii_action")
        }
        _ => None,
    }
}

fn keyed_hash(digest: Digest) -> String {
    format!("blake3-keyed:{digest}")
}

/// The digests of the layers that judged a call, and one digest of them all.
fn policy_digests(caller: &Caller, destination: Option<&Destination>) -> PolicyDigests {
    let organization = caller.digests.organization;
    let agent = caller.digests.agent;
    let provider = destination.map(|destination| destination.digest);
    let mut all = blake3::Hasher::new();
    for digest in [organization, agent].into_iter().chain(provider) {
        all.update(&digest.0);
    }
    PolicyDigests { organization, agent, provider, effective: Digest::truncated(all.finalize()) }
}

impl Evidence {
    pub(super) fn describe_call(&mut self, decided: &CallDecided, log: LogId) {
        let CallDecided { call, caller, verdict, .. } = decided;
        let destination = verdict.destination.as_ref();
        let provider = destination.map(|destination| &destination.provider);
        self.policy_decision.policy_version = decided.generation.to_string();
        self.explain(&verdict.denials, provider, verdict.currency());
        self.request = Some(RequestFacts {
            host: or_empty(call.host.as_ref()),
            provider: or_empty(provider),
            route: call.route,
            body_bytes: Some(call.body_bytes),
            model_name: match call.at_root() {
                Some(AtRoot::Named(name)) => name.to_string(),
                _ => String::new(),
            },
            stored_objects: call.stored.all().collect(),
        });
        if let Some(caller) = caller {
            self.policy_decision.policy_digests = Some(policy_digests(caller, destination));
            self.team = caller.team.to_string();
            self.key = caller.key.map(Into::into);
        }
        if let Some(destination) = destination {
            self.describe_destination(destination, verdict);
        }
        if let Some(delegation) = call.delegation() {
            self.describe_delegation(delegation, caller.as_ref());
        }
        if let Body::Read { digest, content } = &call.body {
            self.audit_trail.input_hash = keyed_hash(*digest);
            self.describe_content(content, verdict);
        }
        if verdict.allowed() {
            self.describe_forwarding(call);
        }
        if let Some((name, _)) = &verdict.secret {
            self.upstream_auth_mode = "secret".into();
            self.secrets_accessed = vec![name.to_string()];
        }
        if let Some(later) = call.later() {
            self.describe_later_try(later, provider, decided.model(), log);
        }
        self.describe_claims(&call.claims);
        self.describe_cost(decided);
        self.describe_flow_of_request(decided);
    }

    fn describe_destination(&mut self, destination: &Destination, verdict: &Verdict) {
        self.compliance.data_location = or_empty(destination.region.as_ref());
        if !destination.egress_ruled {
            return;
        }
        let denial = verdict.denials.iter().find(|denial| matches!(denial, Denial::Egress { .. }));
        self.egress_decision = Some(EgressDecision {
            tier: verdict.tier,
            provider: destination.provider.to_string(),
            region: destination.region.as_ref().map_or("unknown", Label::as_str).into(),
            decision: if denial.is_some() { "deny" } else { "allow" }.into(),
            reason: or_empty(denial.map(Denial::code)),
        });
    }

    /// Describes what went on to the provider, and what Talon will not see of it.
    fn describe_forwarding(&mut self, call: &Call) {
        if let Some(rewrite) = call.rewrite {
            self.audit_trail.forwarded_hash = keyed_hash(rewrite.digest);
        }
        if call.is_on_a_socket() {
            self.gateway_annotations.push("websocket_binary_messages_not_seen".into());
            self.gateway_annotations.push("websocket_upstream_messages_not_seen".into());
        }
    }

    fn describe_later_try(
        &mut self,
        later: LaterTry,
        provider: Option<&ProviderName>,
        model: Option<&ModelName>,
        log: LogId,
    ) {
        let role = if later.position == 0 { "retry_decision" } else { "fallback_decision" };
        self.correlation_id = gateway_id(log, later.first);
        self.failover = Some(Failover {
            role: role.into(),
            failover_group_id: self.correlation_id.clone(),
            provider: or_empty(provider),
            model: or_empty(model),
            chain_position: later.position,
            retry: later.failures,
            ..Failover::default()
        });
    }

    pub(super) fn describe_refusal(
        &mut self,
        failure: IdentityFailure,
        sandbox: Option<&RuntimeRef>,
    ) {
        self.explain(&[Denial::Identity(failure)], None, "");
        if matches!(
            failure,
            IdentityFailure::AgentKey | IdentityFailure::ApiKey | IdentityFailure::SignIn
        ) {
            return;
        }
        self.delegate(Runtime { reference: or_empty(sandbox), ..Runtime::default() });
        self.workload_identity = Some(WorkloadIdentity {
            status: if failure == IdentityFailure::Missing { "absent" } else { "failed" }.into(),
            runtime: RUNTIME.into(),
            failure_code: failure.code(),
            ..WorkloadIdentity::default()
        });
    }

    pub(super) fn describe_self_call(&mut self, call: &SelfCall) {
        self.policy_decision.policy_version = call.generation.to_string();
        self.explain(call.denial.as_slice(), None, "");
        self.describe_delegation(&call.delegation, call.caller.as_ref());
        self.change = Some(Change::about(or_empty(call.route)));
    }

    /// Sets the decision from a list of denials, which is empty for an allowed call. The record's
    /// `policy_version` must be set first.
    pub(super) fn explain(
        &mut self,
        denials: &[Denial],
        provider: Option<&ProviderName>,
        currency: &str,
    ) {
        match denials.first() {
            Some(first) => self.deny(first.code()),
            None => self.allow("allow"),
        }
        for denial in denials {
            self.add_reason(denial.code(), "pre_dispatch", denial.explain(provider, currency));
            if let Some((explanation, key)) =
                self.explanations.last_mut().zip(agents_key_for(denial))
            {
                explanation.agent_policy_ref = key.into();
            }
        }
    }

    /// Adds one reason for a denial, under the policy version that the record has by now.
    pub(super) fn add_reason(&mut self, code: &str, stage: &str, words: denial::Explanation) {
        self.policy_decision.reasons.push(format!("{code}: {}", words.reason));
        self.explanations.push(Explanation {
            code: code.into(),
            decision: "deny".into(),
            stage: stage.into(),
            reason: words.reason,
            fix: words.fix,
            policy_ref: words.rule,
            agent_policy_ref: String::new(),
            version_identity: self.policy_decision.policy_version.clone(),
        });
    }

    /// Notes that a runtime, and not Talon, was to enforce the verdict.
    pub(super) fn delegate(&mut self, runtime: Runtime) {
        self.upstream_auth_mode = "external_runtime".into();
        self.gateway_annotations.push("delegated_dispatch".into());
        self.enforcement = Some(enforced_by_openshell("openshell_middleware", runtime));
    }

    pub(super) fn describe_delegation(&mut self, delegation: &Delegation, caller: Option<&Caller>) {
        self.delegate(Runtime {
            id: delegation.issuer.to_string(),
            policy_ref: or_empty(delegation.registration.as_ref()),
            reference: delegation.sandbox.to_string(),
            request_id: or_empty(delegation.request.as_ref()),
            ..Runtime::default()
        });
        let subject = Subject::of_sandbox(&delegation.sandbox).to_string();
        self.workload_identity = Some(WorkloadIdentity {
            status: "verified".into(),
            runtime: RUNTIME.into(),
            auth_method: "jwt_eddsa".into(),
            issuer: delegation.issuer.to_string(),
            principal_id: subject.clone(),
            subject,
            audience: delegation.audience.to_string(),
            binding: caller.map(|caller| caller.binding),
            failure_code: if caller.is_none() { Denial::Unbound.code() } else { "" }.into(),
            verified_at: Some(self.timestamp),
        });
    }

    fn describe_content(&mut self, content: &Content, verdict: &Verdict) {
        let mut findings = Vec::new();
        for (index, finding) in content.findings.iter().enumerate() {
            if verdict.reports(finding) {
                findings.push(FindingView::of(finding, verdict.actions.get(index).copied()));
            }
        }
        let took = |action| verdict.allowed() && verdict.actions.contains(&action);
        if took(PiiAction::Warn) {
            self.gateway_annotations.push("pii_forwarded".into());
        }
        self.classification = Classification {
            input_tier: verdict.tier,
            pii_detected: findings.iter().map(|finding| finding.entity.clone()).collect(),
            pii_redacted: took(PiiAction::Redact),
            input_pii_redacted: took(PiiAction::Redact),
            inspected: true,
            not_inspected: content.not_inspected.clone(),
            findings,
            unread_pdfs: content.unread_pdfs.clone(),
            ..Classification::default()
        };
        let reported_on_trial =
            content.trial_findings.iter().filter(|finding| verdict.reports(finding));
        self.classification.describe_detectors(&content.detectors, reported_on_trial);
        if !content.tools.is_empty() {
            self.describe_tools(content, verdict);
        }
    }

    fn describe_tools(&mut self, content: &Content, verdict: &Verdict) {
        let tools_filtered: Vec<_> = verdict.forbidden_tools(content).cloned().collect();
        let is_forwarded = |tool: &&ToolName| verdict.allowed() && !tools_filtered.contains(tool);
        self.tool_governance = Some(ToolGovernance {
            tools_requested: content.tools.clone(),
            tools_forwarded: content.tools.iter().filter(is_forwarded).cloned().collect(),
            tools_filtered,
        });
    }

    pub(super) fn describe_claims(&mut self, claims: &Claims) {
        self.trace_id = or_empty(claims.trace.map(|parent| parent.trace));
        self.describe_labels(&claims.labels);
        if let Some(correlation) = &claims.correlation {
            self.correlation_id = correlation.to_string();
        }
        if claims.dropped {
            self.gateway_annotations.push("client_header_ignored".into());
        }
        let Claims { session, client, subagent, parent, .. } = claims;
        if session.is_none() && client.is_none() && subagent.is_none() && parent.is_none() {
            return;
        }
        let provenance = if claims.run().is_some() { "talon_enforced" } else { "client_asserted" };
        self.orchestration = Some(Orchestration {
            session_id: self.session_id.clone(),
            agent_id: or_empty(subagent.as_ref()),
            parent_agent_id: or_empty(parent.as_ref()),
            client: client.as_ref().map_or("generic", Token::as_str).into(),
            session_source: session.as_ref().map(|(_, source)| *source),
            provenance: provenance.into(),
        });
    }

    pub(super) fn describe_labels(&mut self, labels: &AppLabels) {
        self.end_user = labels.end_user;
        self.tags = labels.tags.clone();
        if let Some(why) = labels.left_out {
            self.gateway_annotations.push(format!("labels_left_out_{why}"));
        }
    }

    fn describe_cost(&mut self, decided: &CallDecided) {
        let verdict = &decided.verdict;
        self.execution.model_used = or_empty(decided.model());
        if let Some(estimate) = &verdict.estimate {
            self.describe_estimate(estimate, verdict.currency());
            self.execution.estimated_tokens = Tokens {
                input: estimate.input_tokens,
                output: estimate.output_tokens,
                ..Tokens::default()
            };
            // No settlement will follow, so the estimate is the cost.
            if verdict.allowed() && verdict.reserved_price().is_none() {
                self.execution.cost = estimate.cost;
                self.execution.cost_basis = Some(CostBasis::Estimated);
            }
        }
        for denial in &verdict.denials {
            match denial {
                Denial::Budget(overrun) => self.describe_overrun(overrun),
                Denial::SharedBudget(overrun) => self.describe_shared_overrun(overrun),
                _ => {}
            }
        }
    }

    pub(super) fn describe_estimate(&mut self, estimate: &Estimate, currency: &str) {
        self.execution.estimated_cost = estimate.cost;
        self.execution.currency = currency.into();
        self.describe_pricing(estimate.basis);
    }

    pub(super) fn describe_pricing(&mut self, basis: PricingBasis) {
        self.execution.pricing_basis = Some(basis);
        self.execution.pricing_known = Some(basis != PricingBasis::HighestListed);
    }

    /// A record has one field for each of two kinds of cap, and shows the first overrun of each.
    fn describe_overrun(&mut self, overrun: &Overrun) {
        let field = match overrun.period {
            Period::Session | Period::Run => &mut self.session_budget,
            Period::Request | Period::Daily | Period::Monthly => &mut self.cost_budget,
        };
        field.get_or_insert(BudgetDenial {
            period: overrun.period,
            limit: overrun.cap,
            spent: overrun.spent,
            estimate: overrun.estimate,
            source: Some(overrun.source),
            resets_at: overrun.resets_at,
            ..BudgetDenial::default()
        });
    }

    fn describe_shared_overrun(&mut self, overrun: &SharedOverrun) {
        self.cost_budget.get_or_insert(BudgetDenial {
            period: overrun.period,
            limit: overrun.cap.amount,
            spent: overrun.spent.unwrap_or_default(),
            spent_withheld: overrun.spent.is_none(),
            estimate: overrun.estimate,
            scope: Some(overrun.cap.pool.kind()),
            scope_id: overrun.cap.pool.id(),
            resets_at: Some(overrun.resets_at),
            ..BudgetDenial::default()
        });
    }
}
