//! The evidence of a step in an operation's life.

use talon_domain::action::{
    AttemptStatus, Change, ConditionResults, Intent, Judged, OperationEvent, OperationRefusal,
    Outcome, Provenance, Reviewer,
};
use talon_domain::policy::PiiAction;

use super::record::{ActionLifecycle, Evidence};
use crate::text::or_empty;

impl Evidence {
    pub(super) fn describe_action(&mut self, event: &OperationEvent) {
        if let Some(refusal) = event.refusal() {
            self.deny(refusal.code());
            self.policy_decision.reasons = vec![format!("{}: {refusal}", refusal.code())];
        } else {
            self.allow("allow");
        }
        self.policy_decision.policy_version =
            or_empty(event.change.judged().map(|judged| judged.generation));
        if let Change::Established { claims, .. } = &event.change {
            self.describe_claims(claims);
            if let Some(flow) = &event.intent.flow {
                self.describe_traced_calls(std::slice::from_ref(&flow.call));
            }
        }
        if let Change::Joined(call) = &event.change {
            self.describe_claims(&call.claims);
        }
        if let Change::AttemptCompleted { outcome, .. } = &event.change {
            self.describe_outcome(outcome);
        }
        self.correlation_id = event.intent.reference.to_string();
        self.team = event.intent.team.to_string();
        let key = match &event.change {
            Change::Joined(call) => call.key,
            _ => event.intent.key,
        };
        self.key = key.map(Into::into);
        self.action_lifecycle = Some(ActionLifecycle::of(event));
    }

    fn describe_outcome(&mut self, outcome: &Outcome) {
        if outcome.status != AttemptStatus::Succeeded {
            self.status = outcome.status.to_string();
        }
        self.classification.not_inspected.clone_from(&outcome.not_inspected);
        self.execution.connect_failure = outcome.connect_failure;
        let found = &outcome.reply_findings;
        self.classification.output_pii_types = found.keys().cloned().collect();
        self.classification.output_pii_detected = !found.is_empty();
        self.classification.pii_redacted =
            found.values().any(|action| *action >= PiiAction::Redact);
        self.classification.describe_detectors(&outcome.detectors, &outcome.trial_findings);
    }
}

impl ActionLifecycle {
    fn of(event: &OperationEvent) -> Self {
        let OperationEvent { intent, change, .. } = event;
        let needs_approval = intent.groups().next().is_some();
        let mut step = Self {
            event: change.name().into(),
            sequence: event.ordinal,
            operation_id: intent.id.clone(),
            operation_ref: intent.reference,
            run_id: intent.run,
            plan_version: intent.plan,
            action: intent.action.clone(),
            operation_status: event.status,
            verdict: intent.ruling.verdict(),
            matched_rule_id: or_empty(intent.ruling.rule()),
            digest: intent.digest,
            definition_digest: intent.terms.definition,
            policy_digest: intent.terms.policy,
            execution_profile: intent.profile,
            destination_id: intent.destination.clone(),
            refusal_code: or_empty(event.refusal().map(OperationRefusal::code)),
            approval_id: needs_approval.then(|| intent.approval_id()),
            approval_status: change.approval_status(),
            // The rest is filled in below, for the changes that have it.
            identity_source: String::new(),
            sandbox_id: String::new(),
            argument_rules: ConditionResults::new(),
            conflicting_digest: None,
            joined_operation_id: None,
            pseudonyms_restored: false,
            placeholder_in_arguments: false,
            expires_at: None,
            decision: String::new(),
            reason_digest: None,
            reviewer_principal: None,
            reviewer_tenant: String::new(),
            reviewer_group: None,
            reviewer_credential_id: None,
            attempt_id: String::new(),
            attempt_ordinal: 0,
            attempt_status: None,
            idempotency_key: String::new(),
            http_status: None,
            result_provenance: None,
            outcome_code: String::new(),
            outcome_ref: None,
        };
        if let Some(judged) = change.judged() {
            step.add_judged(intent, judged);
        }
        if let Some(reviewer) = change.reviewer() {
            step.add_reviewer(intent, reviewer);
        }
        if let Some(attempt) = change.attempt() {
            step.add_attempt(intent, attempt);
        }
        step.add_change(change);
        step
    }

    fn add_judged(&mut self, intent: &Intent, judged: &Judged) {
        let source = if judged.sandbox.is_some() {
            "workload_assertion"
        } else if intent.run.is_some() {
            "native_run"
        } else {
            "agent_key"
        };
        self.identity_source = source.into();
        self.sandbox_id = or_empty(judged.sandbox.as_ref());
        self.argument_rules = judged.results.clone();
    }

    fn add_reviewer(&mut self, intent: &Intent, reviewer: &Reviewer) {
        self.reviewer_principal = Some(reviewer.name.clone());
        self.reviewer_tenant = intent.owner.tenant.to_string();
        self.reviewer_group = intent.group_of(reviewer).cloned();
        self.reviewer_credential_id = Some(reviewer.credential);
    }

    fn add_attempt(&mut self, intent: &Intent, ordinal: u32) {
        self.attempt_id = intent.attempt_id(ordinal);
        self.attempt_ordinal = ordinal;
        self.attempt_status = Some(AttemptStatus::Started);
        self.idempotency_key = intent.idempotency_key();
    }

    /// Adds what only one kind of change has.
    #[deny(clippy::wildcard_enum_match_arm, clippy::match_wildcard_for_single_variants)]
    fn add_change(&mut self, change: &Change) {
        match change {
            Change::Established { facts, .. } => {
                self.pseudonyms_restored = facts.as_written.is_some();
                self.placeholder_in_arguments = facts.has_placeholder;
            }
            Change::Joined(call) => self.joined_operation_id = Some(call.id.clone()),
            Change::Conflicted { digest } => self.conflicting_digest = Some(*digest),
            Change::ApprovalRequested { expires_at } => self.expires_at = Some(*expires_at),
            Change::ApprovalDecided { approves, reason, .. } => {
                self.decision = if *approves { "approve" } else { "reject" }.into();
                self.reason_digest = *reason;
            }
            Change::AttemptClaimed { profile, destination, .. } => {
                self.execution_profile = *profile;
                self.destination_id.clone_from(destination);
            }
            Change::AttemptCompleted { outcome, .. } => {
                self.attempt_status = Some(outcome.status);
                self.http_status = outcome.http_status;
                self.result_provenance = Some(outcome.provenance);
                self.outcome_code = outcome.code.to_string();
                self.outcome_ref = outcome.reply;
            }
            Change::Reconciled { succeeded, reason, .. } => {
                self.decision = if *succeeded { "succeeded" } else { "failed" }.into();
                self.reason_digest = Some(*reason);
                self.result_provenance = Some(Provenance::ApproverAsserted);
            }
            Change::ApprovalEnded { .. }
            | Change::Cancelled
            | Change::Refused { .. }
            | Change::AttemptArmed { .. }
            | Change::Released
            | Change::Erased => {}
        }
    }
}
