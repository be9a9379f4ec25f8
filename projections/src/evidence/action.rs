//! The evidence of a step in an operation's life.

use talon_domain::{
    ActionName, ActionVerdict, ApprovalId, ApprovalStatus, AttemptStatus, Change, ConditionResults,
    CredentialId, Digest, ExecutionProfile, Group, InputDigest, OperationEvent, OperationId,
    OperationRef, OperationStatus, PersonName, PiiAction, Provenance, RunId, Timestamp,
};

use super::Evidence;
use crate::views;

views! {
    /// It holds no argument and no reason.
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

impl ActionLifecycle {
    fn of(event: &OperationEvent) -> Self {
        let (intent, change) = (&event.intent, &event.change);
        let (judged, reviewer, attempt) = (change.judged(), change.reviewer(), change.attempt());
        let outcome = if let Change::AttemptCompleted { outcome, .. } = change {
            Some(outcome)
        } else {
            None
        };
        let sandbox = judged.map(|judged| judged.sandbox.as_ref());
        let (execution_profile, destination_id) = match change {
            Change::AttemptClaimed { profile, destination, .. } => (*profile, destination.clone()),
            _ => (intent.profile, intent.destination.clone()),
        };
        let (decision, reason_digest) = match change {
            Change::ApprovalDecided { approves, reason, .. } => {
                (if *approves { "approve" } else { "reject" }, *reason)
            }
            Change::Reconciled { succeeded, reason, .. } => {
                (if *succeeded { "succeeded" } else { "failed" }, Some(*reason))
            }
            _ => ("", None),
        };
        let asserted =
            matches!(change, Change::Reconciled { .. }).then_some(Provenance::ApproverAsserted);
        Self {
            event: change.name().into(),
            sequence: event.ordinal,
            operation_id: intent.id.clone(),
            operation_ref: intent.reference,
            action: intent.action.clone(),
            operation_status: event.status,
            verdict: intent.ruling.verdict(),
            matched_rule_id: intent.ruling.rule().map(ToString::to_string).unwrap_or_default(),
            digest: intent.digest,
            definition_digest: intent.terms.definition,
            policy_digest: intent.terms.policy,
            execution_profile,
            destination_id,
            run_id: intent.run,
            plan_version: intent.plan,
            identity_source: match (sandbox, intent.run) {
                (None, _) => "",
                (Some(Some(_)), _) => "workload_assertion",
                (_, Some(_)) => "native_run",
                _ => "agent_key",
            }
            .into(),
            sandbox_id: sandbox.flatten().map(ToString::to_string).unwrap_or_default(),
            argument_rules: judged.map(|judged| judged.results.clone()).unwrap_or_default(),
            conflicting_digest: if let Change::Conflicted { digest } = change {
                Some(*digest)
            } else {
                None
            },
            refusal_code: event.refusal().map_or("", |it| it.code()).into(),
            approval_id: intent.groups().next().map(|_| intent.approval_id()),
            approval_status: change.approval_status(),
            expires_at: if let Change::ApprovalRequested { expires_at } = change {
                Some(*expires_at)
            } else {
                None
            },
            decision: decision.into(),
            reason_digest,
            reviewer_principal: reviewer.map(|it| it.name.clone()),
            reviewer_tenant: reviewer.map(|_| intent.owner.tenant.to_string()).unwrap_or_default(),
            reviewer_group: reviewer.and_then(|it| intent.group_of(it).cloned()),
            reviewer_credential_id: reviewer.map(|it| it.credential),
            attempt_id: attempt.map(|it| intent.attempt_id(it)).unwrap_or_default(),
            attempt_ordinal: attempt.unwrap_or(0),
            attempt_status: attempt.map(|_| outcome.map_or(AttemptStatus::Started, |it| it.status)),
            idempotency_key: attempt.map(|_| intent.idempotency_key()).unwrap_or_default(),
            http_status: outcome.and_then(|it| it.http_status),
            result_provenance: outcome.map(|it| it.provenance).or(asserted),
            outcome_code: outcome.map(|it| it.code.to_string()).unwrap_or_default(),
            outcome_ref: outcome.and_then(|it| it.reply),
        }
    }

    pub(super) fn summary(&self) -> String {
        let by =
            self.reviewer_principal.as_ref().map(|name| format!("by {name}")).unwrap_or_default();
        let words = [&self.event, &self.refusal_code, &self.decision, &by, &self.outcome_code];
        let words: Vec<_> =
            words.into_iter().map(String::as_str).filter(|it| !it.is_empty()).collect();
        format!(
            "{} {}: {} -> {}",
            self.action,
            self.operation_id,
            words.join(" "),
            self.operation_status
        )
    }
}

impl Evidence {
    pub(super) fn describe_action(&mut self, event: &OperationEvent) {
        let (decision, refusal) = (&mut self.policy_decision, event.refusal());
        decision.allowed = refusal.is_none();
        decision.action = if decision.allowed { "allow" } else { "deny" }.into();
        decision.reason_code = refusal.map_or("", |it| it.code()).into();
        decision.reasons = refusal.iter().map(|it| format!("{}: {it}", it.code())).collect();
        decision.policy_version =
            event.change.judged().map(|it| it.generation.to_string()).unwrap_or_default();
        self.status = match &event.change {
            _ if refusal.is_some() => "denied".into(),
            Change::AttemptCompleted { outcome, .. }
                if outcome.status != AttemptStatus::Succeeded =>
            {
                outcome.status.to_string()
            }
            _ => String::new(),
        };
        match &event.change {
            Change::Established { claims, .. } => self.describe_claims(claims),
            Change::AttemptCompleted { outcome, .. } => {
                let (found, classification) = (&outcome.reply_findings, &mut self.classification);
                classification.output_pii_types = found.keys().cloned().collect();
                classification.output_pii_detected = !found.is_empty();
                classification.pii_redacted =
                    found.values().any(|action| *action >= PiiAction::Redact);
            }
            _ => {}
        }
        self.correlation_id = event.intent.reference.to_string();
        self.team = event.intent.team.to_string();
        self.action_lifecycle = Some(ActionLifecycle::of(event));
    }
}
