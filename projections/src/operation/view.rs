//! An operation and its attempt as every surface shows them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use talon_domain::action::{
    ActionVerdict, ApprovalStatus, Attempt, AttemptStatus, ExecutionProfile, Intent, Operation,
    OperationStatus, Provenance, Requirement, RuleSource,
};
use talon_domain::call::ConnectFailure;
use talon_domain::ids::{
    ActionName, AgentName, Digest, InputDigest, OperationId, OperationRef, RunId, TenantId, Token,
};
use talon_domain::policy::Generation;
use talon_domain::state::Rows;
use talon_domain::time::Timestamp;

use super::approval::{ApprovalView, DecisionView, RuleProgress};
use crate::evidence::{KeyRef, action_id};
use crate::flow::FlowCallView;
use crate::text::{list, or_empty};
use crate::views::views;

const IDENTICAL_NAMED_MAX: usize = 3;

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
    /// One request for an action, bound to its arguments.
    struct OperationView {
        operation_id: OperationId,
        operation_ref: OperationRef,
        tenant_id: TenantId,
        agent_id: AgentName,
        /// As the caller asserted it.
        #[optional]
        session_id: Option<Token>,
        #[optional] run_id: Option<RunId>,
        /// The key that asked for it.
        #[optional]
        key: Option<KeyRef>,
        #[optional]
        key_holder_name: String,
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
        /// The arguments that a reviewer is shown. Only the owner, the admin and its reviewers get
        /// them.
        #[optional]
        review: Option<Exact>,
        /// The names of the arguments that `review` leaves out as not material. They are sent all the same.
        #[optional]
        left_out_of_review: Vec<String>,
        /// Its action or rules have changed, so a claim is refused. Lists leave it out.
        #[optional]
        stale: bool,
        /// It was open when the log was restored, and needs reconciling. A session leaves it out.
        #[optional]
        recovery_hold: bool,
        /// An argument holds a placeholder such as `[EMAIL]`, which would be sent as it is.
        #[optional]
        placeholder_in_arguments: bool,
        /// Where the arguments of the model's tool call came from, if a flow rule covers it.
        #[optional]
        flow: Option<FlowCallView>,
        /// The agent's other operations with the same action and arguments, that are open or have
        /// succeeded within a day. Lists leave them out.
        #[optional]
        identical_operations: Vec<IdenticalOperation>,
        #[optional]
        evidence: Option<LatestRecord>,
        payload: PayloadState,
        created_at: Timestamp,
        updated_at: Timestamp,
    }
    /// Another operation with the same action and arguments.
    struct IdenticalOperation {
        operation_id: OperationId,
        operation_ref: OperationRef,
        operation_status: OperationStatus,
    }
    /// The evidence of an operation's latest event.
    struct LatestRecord {
        id: String,
        committed: bool,
        /// Within the operation.
        sequence: u64,
    }
    /// Whether an operation's arguments are still kept.
    struct PayloadState {
        /// `sealed` or `erased`.
        state: String,
        #[optional]
        erase_at: Option<Timestamp>,
    }
    /// One try at carrying an operation out.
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
        /// Why no connection was made.
        #[optional]
        connect_failure: Option<ConnectFailure>,
        /// A keyed digest of the reply.
        #[optional]
        outcome_ref: Option<Digest>,
    }
}

impl AttemptView {
    /// Shows one attempt of the operation that `intent` describes.
    pub fn of(intent: &Intent, attempt: &Attempt) -> Self {
        let outcome = attempt.completed.as_ref().map(|(outcome, _)| outcome);
        let http_status = outcome.and_then(|outcome| outcome.http_status);
        let provenance = outcome.map(|outcome| outcome.provenance);
        let request_written = if http_status.is_some() {
            Some(true)
        } else if provenance == Some(Provenance::NotDispatched) {
            Some(false)
        } else {
            None
        };
        Self {
            id: intent.attempt_id(attempt.ordinal),
            ordinal: attempt.ordinal,
            status: attempt.status(),
            idempotency_key: intent.idempotency_key(),
            started_at: attempt.started_at,
            armed_at: attempt.armed_at,
            deadline: attempt.deadline,
            completed_at: attempt.completed.as_ref().map(|(_, at)| *at),
            dispatch_armed: attempt.armed_at.is_some(),
            request_written,
            response_observed: http_status.is_some(),
            http_status,
            result_provenance: provenance,
            outcome_code: or_empty(outcome.map(|outcome| &outcome.code)),
            connect_failure: outcome.and_then(|outcome| outcome.connect_failure),
            outcome_ref: outcome.and_then(|outcome| outcome.reply),
        }
    }
}

impl From<&Operation> for OperationView {
    fn from(operation: &Operation) -> Self {
        Self::with_content(operation, None, &BTreeMap::new())
    }
}

impl OperationView {
    /// Shows an operation with its sealed content, and with what the rest of the state says of it.
    ///
    /// `review` holds the arguments that a reviewer is shown, and `reasons` the texts of the
    /// reviewers' reasons. The caller must have checked that the reader may see them.
    pub fn detailed(
        operation: &Operation,
        review: Option<Box<RawValue>>,
        reasons: &BTreeMap<Digest, String>,
        generation: &Generation,
        state: &mut impl Rows,
    ) -> Self {
        let mut view = Self::with_content(operation, review, reasons);
        view.stale = operation.is_stale(generation);
        view.add_standing(operation, state);
        for other in operation.identical(state) {
            view.identical_operations.push(IdenticalOperation {
                operation_id: other.intent.id,
                operation_ref: other.intent.reference,
                operation_status: other.status,
            });
        }
        view
    }

    /// Shows an operation with no sealed content, but with whether it is held and which approvals count.
    pub fn as_it_stands(operation: &Operation, state: &mut impl Rows) -> Self {
        let mut view = Self::from(operation);
        view.add_standing(operation, state);
        view
    }

    fn add_standing(&mut self, operation: &Operation, state: &mut impl Rows) {
        self.recovery_hold = operation.is_on_hold(state);
        let Some(approval) = &mut self.approval else { return };
        if approval.status != ApprovalStatus::Pending {
            return;
        }
        let revocations = operation.revoked_decisions(state);
        for (decision, is_revoked) in approval.decisions.iter_mut().zip(revocations) {
            decision.revoked = is_revoked;
        }
        let agreed = operation.standing_approvers(state);
        for Requirement { rule, quorum } in &approval.requirements {
            approval.progress.push(RuleProgress {
                rule_id: rule.to_string(),
                groups: quorum.groups.clone(),
                missing: quorum.missing_after(&agreed),
            });
        }
    }

    /// What a reviewer must know before deciding, each as a sentence.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings: Vec<_> =
            self.flow.iter().flat_map(FlowCallView::violations_in_words).collect();
        if self.placeholder_in_arguments {
            warnings.push(
                "An argument holds a placeholder such as [EMAIL] where a value was redacted. The \
                 destination would get the placeholder, and not the value."
                    .into(),
            );
        }
        if !self.identical_operations.is_empty() {
            warnings.push(self.identical_in_words());
        }
        warnings
    }

    fn identical_in_words(&self) -> String {
        // Those that have had their effect matter most, and must not be among the unnamed.
        let mut all: Vec<_> = self.identical_operations.iter().collect();
        all.sort_by_key(|other| other.operation_status == OperationStatus::AwaitingApproval);
        let with_status = |other: &&IdenticalOperation| {
            format!("{} ({})", other.operation_id, other.operation_status)
        };
        let mut named = list(all.iter().take(IDENTICAL_NAMED_MAX).map(with_status));
        if all.len() > IDENTICAL_NAMED_MAX {
            named += &format!(" and {} more", all.len() - IDENTICAL_NAMED_MAX);
        }
        let exist = if all.len() == 1 {
            "An identical operation exists"
        } else {
            "Identical operations exist"
        };
        format!("{exist}: {named}. Each of them has its own effect.")
    }

    /// Says which arguments a reviewer is not shown. It is empty if there are none.
    pub fn left_out_in_words(&self) -> String {
        if self.left_out_of_review.is_empty() {
            return String::new();
        }
        let names = list(&self.left_out_of_review);
        format!(
            "These fields are not shown, and will be sent too: {names}. The action calls them not material."
        )
    }

    /// Whose key asked for it, by name where that is known. It is empty if the key has no holder.
    pub fn asked_by(&self) -> String {
        if self.key_holder_name.is_empty() {
            return or_empty(self.key.as_ref().and_then(|key| key.holder));
        }
        self.key_holder_name.clone()
    }

    /// The `attempt_id` with which someone who has seen this view reconciles the operation.
    pub fn attempt_to_reconcile(&self) -> &str {
        self.latest_attempt.as_ref().map_or(Attempt::NONE, |attempt| &attempt.id)
    }

    fn with_content(
        operation: &Operation,
        review: Option<Box<RawValue>>,
        reasons: &BTreeMap<Digest, String>,
    ) -> Self {
        let intent = &operation.intent;
        let rule = intent.ruling.rule();
        let reconciliation = operation.reconciliation.as_ref().map(|decision| {
            let word = if decision.yes { "succeeded" } else { "failed" };
            DecisionView::of(intent, decision, word, reasons)
        });
        let mut view = Self {
            operation_id: intent.id.clone(),
            operation_ref: intent.reference,
            tenant_id: intent.owner.tenant.clone(),
            agent_id: intent.owner.agent.clone(),
            session_id: intent.session.clone(),
            key: intent.key.map(Into::into),
            key_holder_name: String::new(),
            run_id: intent.run,
            action: intent.action.clone(),
            operation_status: operation.status,
            verdict: intent.ruling.verdict(),
            matched_rule_id: or_empty(rule),
            matched_rule_source: rule.map(|rule| rule.source),
            digest: intent.digest,
            definition_digest: intent.terms.definition,
            execution_profile: intent.profile,
            destination_id: intent.destination.clone(),
            version: operation.version,
            attempt_count: operation.attempt.as_ref().map_or(0, |latest| latest.ordinal),
            outcome_code: String::new(),
            outcome_provenance: None,
            approval: operation
                .approval
                .as_ref()
                .map(|approval| ApprovalView::of(intent, approval, reasons)),
            latest_attempt: operation
                .attempt
                .as_ref()
                .map(|attempt| AttemptView::of(intent, attempt)),
            reconciliation,
            review: review.map(Exact),
            left_out_of_review: Vec::new(),
            stale: false,
            recovery_hold: false,
            placeholder_in_arguments: operation.facts.has_placeholder,
            flow: intent.flow.as_ref().map(|flow| FlowCallView::from(&flow.call)),
            identical_operations: Vec::new(),
            evidence: operation.record.map(|(log, seq)| LatestRecord {
                id: action_id(log, seq),
                committed: true,
                sequence: operation.version,
            }),
            payload: PayloadState {
                state: if operation.erase_at.is_some() { "sealed" } else { "erased" }.into(),
                erase_at: operation.erase_at,
            },
            created_at: operation.created_at,
            updated_at: operation.updated_at,
        };
        view.fill_outcome();
        view
    }

    /// Shows an approver's word as the outcome only while the status rests on it alone. What is
    /// learnt of the attempt afterwards outranks it.
    fn fill_outcome(&mut self) {
        let Some(attempt) = &self.latest_attempt else { return };
        if let Some(DecisionView { decision, .. }) = &self.reconciliation
            && *decision == self.operation_status.to_string()
            && *decision != attempt.status.to_string()
        {
            self.outcome_code = format!("reconciled_{decision}");
            self.outcome_provenance = Some(Provenance::ApproverAsserted);
        } else {
            self.outcome_code = attempt.outcome_code.clone();
            self.outcome_provenance = attempt.result_provenance;
        }
    }
}
