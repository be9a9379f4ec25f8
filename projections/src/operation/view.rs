//! An operation, its approval and its attempt as every surface shows them.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use talon_domain::{
    ActionName, ActionVerdict, AgentName, ApprovalId, ApprovalStatus, Attempt, AttemptStatus,
    Decision, Digest, ExecutionProfile, Generation, Group, InputDigest, Intent, Operation,
    OperationId, OperationRef, OperationStatus, PersonName, Provenance, Requirement, Rows,
    RuleSource, RunId, TenantId, Timestamp, Token,
};

use crate::{evidence, views};

/// JSON that is passed on byte for byte, so that its numbers keep their spelling.
#[derive(Debug, Clone, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(transparent)]
pub struct Exact(#[schemars(with = "serde_json::Value")] pub Box<RawValue>);

impl PartialEq for Exact {
    fn eq(&self, other: &Self) -> bool {
        self.0.get() == other.0.get()
    }
}

views! {
    struct OperationView {
        operation_id: OperationId,
        operation_ref: OperationRef,
        tenant_id: TenantId,
        agent_id: AgentName,
        /// As the caller asserted it.
        #[optional]
        session_id: Option<Token>,
        #[optional] run_id: Option<RunId>,
        action: ActionName,
        operation_status: OperationStatus,
        /// Policy's verdict when the operation was established.
        verdict: ActionVerdict,
        #[optional]
        matched_rule_id: String,
        #[optional]
        matched_rule_source: Option<RuleSource>,
        digest: InputDigest,
        definition_digest: Digest,
        execution_profile: ExecutionProfile,
        destination_id: String,
        /// How many events it has.
        version: u64,
        attempt_count: u32,
        #[optional]
        outcome_code: String,
        #[optional]
        outcome_provenance: Option<Provenance>,
        #[optional]
        approval: Option<ApprovalView>,
        #[optional]
        latest_attempt: Option<AttemptView>,
        /// An approver's word on the latest attempt, whose own status stays as it was observed.
        #[optional]
        reconciliation: Option<DecisionView>,
        /// The arguments that a reviewer is shown. Only the owner, the admin and its reviewers get them.
        #[optional]
        review: Option<Exact>,
        /// Its action or rules have changed, so a claim is refused. Lists leave it out.
        #[optional]
        stale: bool,
        /// It was open when the log was restored, and needs reconciling. A session leaves it out.
        #[optional]
        recovery_hold: bool,
        #[optional]
        evidence: Option<LatestRecord>,
        payload: PayloadState,
        created_at: Timestamp,
        updated_at: Timestamp,
    }
    struct LatestRecord {
        id: String,
        committed: bool,
        /// Within the operation.
        sequence: u64,
    }
    struct PayloadState {
        /// `sealed` or `erased`.
        state: String,
        #[optional]
        erase_at: Option<Timestamp>,
    }
    struct ApprovalView {
        id: ApprovalId,
        status: ApprovalStatus,
        operation_id: OperationId,
        operation_ref: OperationRef,
        tenant_id: TenantId,
        agent_id: AgentName,
        action: ActionName,
        #[optional] run_id: Option<RunId>,
        /// Its subject is this version of the run's plan, which authorizes no action.
        #[optional] plan_version: Option<u32>,
        rule_id: String,
        approver_groups: BTreeSet<Group>,
        /// The most that any one requirement asks for.
        required_approvals: u8,
        /// Each must be met.
        requirements: Vec<Requirement>,
        decisions: Vec<DecisionView>,
        expires_at: Timestamp,
        /// These four are of the decision that settled it.
        #[optional]
        decided_at: Option<Timestamp>,
        #[optional]
        decided_by: Option<PersonName>,
        #[optional]
        decided_group: Option<Group>,
        #[optional]
        reason: String,
    }
    struct DecisionView {
        /// `approve` or `reject`; for a reconciliation, `succeeded` or `failed`.
        decision: String,
        by: PersonName,
        /// The credential is revoked, so this does not count. Lists leave it out.
        #[optional]
        revoked: bool,
        #[optional]
        group: Option<Group>,
        at: Timestamp,
        #[optional]
        reason: String,
    }
    struct AttemptView {
        id: String,
        ordinal: u32,
        status: AttemptStatus,
        idempotency_key: String,
        started_at: Timestamp,
        #[optional]
        armed_at: Option<Timestamp>,
        /// With no outcome by then, it is unknown.
        deadline: Timestamp,
        #[optional]
        completed_at: Option<Timestamp>,
        dispatch_armed: bool,
        /// Absent where Talon does not know.
        #[optional]
        request_written: Option<bool>,
        response_observed: bool,
        #[optional]
        http_status: Option<u16>,
        #[optional]
        result_provenance: Option<Provenance>,
        #[optional]
        outcome_code: String,
        /// A keyed digest of the reply.
        #[optional]
        outcome_ref: Option<Digest>,
    }
}

impl AttemptView {
    pub fn of(intent: &Intent, attempt: &Attempt) -> Self {
        let (outcome, completed_at) =
            attempt.completed.as_ref().map(|(outcome, at)| (outcome, *at)).unzip();
        let http_status = outcome.and_then(|it| it.http_status);
        let never_left = outcome.is_some_and(|it| it.provenance == Provenance::NotDispatched);
        Self {
            id: intent.attempt_id(attempt.ordinal),
            ordinal: attempt.ordinal,
            status: attempt.status(),
            idempotency_key: intent.idempotency_key(),
            started_at: attempt.started_at,
            armed_at: attempt.armed_at,
            deadline: attempt.deadline,
            completed_at,
            dispatch_armed: attempt.armed_at.is_some(),
            request_written: http_status.map(|_| true).or(never_left.then_some(false)),
            response_observed: http_status.is_some(),
            http_status,
            result_provenance: outcome.map(|it| it.provenance),
            outcome_code: outcome.map(|it| it.code.to_string()).unwrap_or_default(),
            outcome_ref: outcome.and_then(|it| it.reply),
        }
    }
}

impl From<&Operation> for OperationView {
    fn from(operation: &Operation) -> Self {
        Self::with_content(operation, None, &BTreeMap::new())
    }
}

impl OperationView {
    /// With what its reviewers are shown, and what the rest of the state says about it.
    pub fn in_full(
        operation: &Operation,
        (review, reasons): (Option<Box<RawValue>>, &BTreeMap<Digest, String>),
        generation: &Generation,
        state: &mut impl Rows,
    ) -> Self {
        let mut view = Self::with_content(operation, review, reasons);
        (view.stale, view.recovery_hold) =
            (operation.is_stale(generation), operation.is_on_hold(state));
        let decisions = view.approval.iter_mut().flat_map(|it| &mut it.decisions);
        decisions.zip(operation.revoked_decisions(state)).for_each(|(it, gone)| it.revoked = gone);
        view
    }

    fn with_content(
        operation: &Operation,
        review: Option<Box<RawValue>>,
        reasons: &BTreeMap<Digest, String>,
    ) -> Self {
        let (intent, rule) = (&operation.intent, operation.intent.ruling.rule());
        let decision = |it: &Decision, [no, yes]: [&str; 2]| DecisionView {
            decision: if it.yes { yes } else { no }.into(),
            by: it.by.name.clone(),
            revoked: false,
            group: intent.group_of(&it.by).cloned(),
            at: it.at,
            reason: it.reason.and_then(|id| reasons.get(&id).cloned()).unwrap_or_default(),
        };
        let approval = operation.approval.as_ref().map(|approval| {
            let decisions = approval.decisions.iter().map(|it| decision(it, ["reject", "approve"]));
            ApprovalView::of(intent, approval, decisions.collect())
        });
        let latest_attempt =
            operation.attempt.as_ref().map(|attempt| AttemptView::of(intent, attempt));
        let reconciliation =
            operation.reconciliation.as_ref().map(|it| decision(it, ["failed", "succeeded"]));
        // What is learnt after a reconciliation outranks it, if the status followed it.
        let asserted = reconciliation.as_ref().filter(|it| {
            it.decision == operation.status.to_string()
                && latest_attempt
                    .as_ref()
                    .is_some_and(|attempt| attempt.status.to_string() != it.decision)
        });
        let (outcome_code, outcome_provenance) = match (asserted, &latest_attempt) {
            (Some(it), _) => {
                (format!("reconciled_{}", it.decision), Some(Provenance::ApproverAsserted))
            }
            (None, Some(attempt)) => (attempt.outcome_code.clone(), attempt.result_provenance),
            (None, None) => (String::new(), None),
        };
        Self {
            operation_id: intent.id.clone(),
            operation_ref: intent.reference,
            tenant_id: intent.owner.tenant.clone(),
            agent_id: intent.owner.agent.clone(),
            session_id: intent.session.clone(),
            run_id: intent.run,
            action: intent.action.clone(),
            operation_status: operation.status,
            verdict: intent.ruling.verdict(),
            matched_rule_id: rule.map(ToString::to_string).unwrap_or_default(),
            matched_rule_source: rule.map(|rule| rule.source),
            digest: intent.digest,
            definition_digest: intent.terms.definition,
            execution_profile: intent.profile,
            destination_id: intent.destination.clone(),
            version: operation.version,
            attempt_count: latest_attempt.as_ref().map_or(0, |attempt| attempt.ordinal),
            outcome_code,
            outcome_provenance,
            approval,
            latest_attempt,
            reconciliation,
            review: review.map(Exact),
            stale: false,
            recovery_hold: false,
            evidence: operation.record.map(|record| LatestRecord {
                id: evidence::id("act", record),
                committed: true,
                sequence: operation.version,
            }),
            payload: PayloadState {
                state: operation.erase_at.map_or("erased", |_| "sealed").into(),
                erase_at: operation.erase_at,
            },
            created_at: operation.created_at,
            updated_at: operation.updated_at,
        }
    }
}

impl ApprovalView {
    fn of(
        intent: &Intent,
        approval: &talon_domain::Approval,
        decisions: Vec<DecisionView>,
    ) -> Self {
        let requirements = intent.ruling.requirements();
        let settled =
            matches!(approval.status, ApprovalStatus::Approved | ApprovalStatus::Rejected);
        let last = decisions.last().filter(|_| settled).cloned();
        Self {
            id: intent.approval_id(),
            status: approval.status,
            operation_id: intent.id.clone(),
            operation_ref: intent.reference,
            tenant_id: intent.owner.tenant.clone(),
            agent_id: intent.owner.agent.clone(),
            action: intent.action.clone(),
            rule_id: intent.ruling.rule().map(ToString::to_string).unwrap_or_default(),
            run_id: intent.run,
            plan_version: intent.plan,
            approver_groups: intent.groups().cloned().collect(),
            required_approvals: requirements
                .iter()
                .map(|it| it.quorum.approvers)
                .max()
                .unwrap_or(1),
            requirements: requirements.to_vec(),
            decisions,
            expires_at: approval.expires_at,
            decided_at: last.as_ref().map(|it| it.at),
            decided_by: last.as_ref().map(|it| it.by.clone()),
            decided_group: last.as_ref().and_then(|it| it.group.clone()),
            reason: last.map(|it| it.reason).unwrap_or_default(),
        }
    }
}

impl OperationView {
    /// The `attempt_id` with which someone who has seen this view reconciles the operation.
    pub fn attempt_to_reconcile(&self) -> &str {
        self.latest_attempt.as_ref().map_or(Attempt::NONE, |attempt| &attempt.id)
    }
}
