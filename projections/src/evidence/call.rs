//! The evidence of a model call.

use std::fmt::Display;

use talon_domain::{
    CallDecided, Caller, Claims, Content, CostBasis, Delegation, Denial, Digest, IdentityFailure,
    LogId, Overrun, Period, PiiAction, PricingBasis, ProviderName, RuntimeRef, SelfCall, Subject,
    Verdict,
};

use super::record::*;

const RUNTIME: &str = "openshell";

pub(super) fn text(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn keyed_hash(digest: Option<Digest>) -> String {
    text(digest.map(|digest| format!("blake3-keyed:{digest}")))
}

impl Evidence {
    pub(super) fn describe_call(&mut self, decided: &CallDecided, log: LogId) {
        let CallDecided { call, caller, verdict, .. } = decided;
        let destination = verdict.destination.as_ref();
        self.policy_decision.policy_version = decided.generation.to_string();
        self.policy_decision.policy_digests = caller.as_ref().map(|caller| {
            let (organization, agent) = (caller.digests.organization, caller.digests.agent);
            let provider = destination.map(|it| it.digest);
            let parts = [organization, agent].into_iter().chain(provider).flat_map(|it| it.0);
            let effective = Digest::truncated(blake3::hash(&parts.collect::<Vec<_>>()));
            PolicyDigests { organization, agent, provider, effective }
        });
        self.explain(&verdict.denials, destination.map(|it| &it.provider), verdict.currency());
        self.team = text(caller.as_ref().map(|caller| &caller.team));
        self.compliance.data_location = text(destination.and_then(|it| it.region.as_ref()));
        self.request = Some(RequestFacts {
            host: text(call.host.as_ref()),
            provider: text(destination.map(|it| &it.provider)),
            route: call.route,
            body_bytes: Some(call.body_bytes),
        });
        if let Some(delegation) = call.delegation() {
            self.describe_delegation(delegation, caller.as_ref());
        }
        if let talon_domain::Body::Read { digest, content } = &call.body {
            self.audit_trail.input_hash = keyed_hash(Some(*digest));
            self.describe_content(content, verdict);
        }
        let forwarded = call.rewrite.filter(|_| verdict.allowed());
        self.audit_trail.forwarded_hash = keyed_hash(forwarded.map(|rewrite| rewrite.digest));
        if let Some((name, _)) = &verdict.secret {
            (self.upstream_auth_mode, self.secrets_accessed) =
                ("secret".into(), vec![name.to_string()]);
        }
        if let Some(later) = call.later() {
            let role = if later.position == 0 { "retry_decision" } else { "fallback_decision" };
            let (provider, model) =
                (text(destination.map(|it| &it.provider)), text(decided.model()));
            self.correlation_id = super::id("gw", (log, later.first));
            self.failover =
                Some(Failover::of(role, self.correlation_id.clone(), Some(later), provider, model));
        }
        if call.is_on_a_socket() && verdict.allowed() {
            let unseen =
                ["websocket_binary_messages_not_seen", "websocket_upstream_messages_not_seen"];
            self.gateway_annotations.extend(unseen.map(String::from));
        }
        self.describe_claims(&call.claims);
        self.describe_cost(decided);
        self.egress_decision = destination.filter(|it| it.egress_ruled).map(|to| {
            let refused = verdict.denials.iter().find(|it| matches!(it, Denial::Egress { .. }));
            EgressDecision {
                tier: verdict.tier,
                provider: to.provider.to_string(),
                region: to.region.as_ref().map_or("unknown".into(), ToString::to_string),
                decision: if refused.is_some() { "deny" } else { "allow" }.into(),
                reason: text(refused.map(Denial::code)),
            }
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
        self.delegate(Runtime { reference: text(sandbox), ..Runtime::default() });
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
        self.change = Some(Change { subject: text(call.route), ..Change::default() });
    }

    pub(super) fn explain(
        &mut self,
        denials: &[Denial],
        provider: Option<&ProviderName>,
        currency: &str,
    ) {
        let decision = &mut self.policy_decision;
        decision.allowed = denials.is_empty();
        decision.action = if decision.allowed { "allow" } else { "deny" }.into();
        decision.reason_code = text(denials.first().map(Denial::code));
        self.status = text(denials.first().map(|_| "denied"));
        for denial in denials {
            let talon_domain::Explanation { reason, rule, fix } =
                denial.explain(provider, currency);
            decision.reasons.push(format!("{}: {reason}", denial.code()));
            self.explanations.push(Explanation {
                code: denial.code().into(),
                decision: "deny".into(),
                stage: "pre_dispatch".into(),
                reason,
                fix,
                policy_ref: rule,
                version_identity: decision.policy_version.clone(),
            });
        }
    }

    pub(super) fn delegate(&mut self, runtime: Runtime) {
        self.upstream_auth_mode = "external_runtime".into();
        self.gateway_annotations.push("delegated_dispatch".into());
        self.enforcement = Some(Enforcement {
            mechanism: "delegate".into(),
            boundary: "external_runtime".into(),
            decision_authority: "talon".into(),
            provenance: "delegated_expected".into(),
            decision_returned_via: "openshell_middleware".into(),
            receipt: None,
            runtime: Runtime { r#type: RUNTIME.into(), ..runtime },
        });
    }

    fn describe_delegation(&mut self, delegation: &Delegation, caller: Option<&Caller>) {
        self.delegate(Runtime {
            id: delegation.issuer.to_string(),
            policy_ref: text(delegation.registration.as_ref()),
            reference: delegation.sandbox.to_string(),
            request_id: text(delegation.request.as_ref()),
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
            failure_code: text(caller.is_none().then(|| Denial::Unbound.code())),
            verified_at: Some(self.timestamp),
        });
    }

    fn describe_content(&mut self, content: &Content, verdict: &Verdict) {
        let shown = content.findings.iter().enumerate().filter(|(_, it)| verdict.reports(it));
        let findings: Vec<_> = shown
            .map(|(at, finding)| FindingView::of(finding, verdict.actions.get(at).copied()))
            .collect();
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
            ..Classification::default()
        };
        self.tool_governance = (!content.tools.is_empty()).then(|| {
            let tools_filtered: Vec<_> = verdict.forbidden_tools(content).cloned().collect();
            let forwarded =
                content.tools.iter().filter(|it| verdict.allowed() && !tools_filtered.contains(it));
            let (tools_requested, tools_forwarded) =
                (content.tools.clone(), forwarded.cloned().collect());
            ToolGovernance { tools_requested, tools_filtered, tools_forwarded }
        });
    }

    pub(super) fn describe_claims(&mut self, claims: &Claims) {
        let session_source = claims.session.as_ref().map(|(_, source)| *source);
        if let Some(correlation) = &claims.correlation {
            self.correlation_id = correlation.to_string();
        }
        if claims.dropped {
            self.gateway_annotations.push("client_header_ignored".into());
        }
        let named =
            [&claims.client, &claims.subagent, &claims.parent].into_iter().any(Option::is_some);
        self.orchestration = (named || session_source.is_some()).then(|| Orchestration {
            session_id: self.session_id.clone(),
            agent_id: text(claims.subagent.as_ref()),
            parent_agent_id: text(claims.parent.as_ref()),
            client: claims.client.as_ref().map_or("generic".into(), ToString::to_string),
            session_source,
            provenance: if claims.run().is_some() { "talon_enforced" } else { "client_asserted" }
                .into(),
        });
    }

    fn describe_cost(&mut self, decided: &CallDecided) {
        let (verdict, execution) = (&decided.verdict, &mut self.execution);
        execution.model_used = text(decided.model());
        if let Some(estimate) = verdict.estimate {
            execution.estimated_cost = estimate.cost;
            if verdict.allowed() && verdict.reserved_at.is_none() {
                (execution.cost, execution.cost_basis) =
                    (estimate.cost, Some(CostBasis::Estimated));
            }
            execution.currency = verdict.currency().into();
            execution.estimated_tokens = Tokens {
                input: estimate.input_tokens,
                output: estimate.output_tokens,
                ..Tokens::default()
            };
            execution.pricing_basis = Some(estimate.basis);
            execution.pricing_known = Some(estimate.basis != PricingBasis::HighestListed);
        }
        for denial in &verdict.denials {
            if let Denial::Budget(Overrun { period, cap, source, spent, estimate, resets_at }) =
                *denial
            {
                let field = if matches!(period, Period::Session | Period::Run) {
                    &mut self.session_budget
                } else {
                    &mut self.cost_budget
                };
                field.get_or_insert(BudgetDenial {
                    period,
                    limit: cap,
                    spent,
                    estimate,
                    threshold_pct: 0,
                    denied: false,
                    source: Some(source),
                    resets_at,
                });
            }
        }
    }
}
