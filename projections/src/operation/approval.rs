//! An approval and its decisions as every surface shows them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use talon_domain::action::{Approval, ApprovalStatus, Decision, Intent, Requirement};
use talon_domain::ids::{
    ActionName, AgentName, ApprovalId, Digest, Group, OperationId, OperationRef, PersonName, RunId,
    TenantId,
};
use talon_domain::time::Timestamp;

use crate::text::{join, or_empty};
use crate::views::views;

views! {
    /// The agreement that an operation or a plan needs.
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
        /// While it is pending, how far each requirement is met. A session leaves it out.
        #[optional]
        progress: Vec<RuleProgress>,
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
    /// How far one rule's requirement is met.
    struct RuleProgress {
        rule_id: String,
        /// An approver from any one of them counts.
        groups: Vec<Group>,
        /// How many more approvers it needs.
        missing: usize,
    }
    /// One approver's word.
    struct DecisionView {
        /// `approve` or `reject`; for a reconciliation, `succeeded` or `failed`.
        decision: String,
        /// A credential's name, or the opaque id of someone who has signed in.
        by: PersonName,
        /// The name behind such an id, unless it has been erased.
        #[optional]
        by_name: String,
        /// The credential is revoked, so this does not count. A session leaves it out.
        #[optional]
        revoked: bool,
        #[optional]
        group: Option<Group>,
        at: Timestamp,
        #[optional]
        reason: String,
    }
}

impl fmt::Display for RuleProgress {
    /// Such as "1 more from finance or legal (rule payouts)".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule_id, groups, missing } = self;
        write!(f, "{missing} more from {} (rule {rule_id})", join(groups, " or "))
    }
}

impl DecisionView {
    /// Who decided, by name where that is known.
    pub fn who(&self) -> &str {
        if self.by_name.is_empty() { self.by.as_str() } else { &self.by_name }
    }

    pub(super) fn of(
        intent: &Intent,
        decision: &Decision,
        word: &str,
        reasons: &BTreeMap<Digest, String>,
    ) -> Self {
        Self {
            decision: word.into(),
            by: decision.by.name.clone(),
            by_name: String::new(),
            revoked: false,
            group: intent.group_of(&decision.by).cloned(),
            at: decision.at,
            reason: or_empty(decision.reason.and_then(|digest| reasons.get(&digest))),
        }
    }
}

impl ApprovalView {
    /// The rules that are not met yet.
    pub fn still_needed(&self) -> impl Iterator<Item = &RuleProgress> {
        self.progress.iter().filter(|rule| rule.missing > 0)
    }

    pub(super) fn of(
        intent: &Intent,
        approval: &Approval,
        reasons: &BTreeMap<Digest, String>,
    ) -> Self {
        let mut decisions = Vec::new();
        for decision in &approval.decisions {
            let word = if decision.yes { "approve" } else { "reject" };
            decisions.push(DecisionView::of(intent, decision, word, reasons));
        }
        let is_settled =
            matches!(approval.status, ApprovalStatus::Approved | ApprovalStatus::Rejected);
        let settling = if is_settled { decisions.last() } else { None };
        let requirements = intent.ruling.requirements();
        let quorum_sizes = requirements.iter().map(|requirement| requirement.quorum.approvers);
        Self {
            id: intent.approval_id(),
            status: approval.status,
            operation_id: intent.id.clone(),
            operation_ref: intent.reference,
            tenant_id: intent.owner.tenant.clone(),
            agent_id: intent.owner.agent.clone(),
            action: intent.action.clone(),
            rule_id: or_empty(intent.ruling.rule()),
            run_id: intent.run,
            plan_version: intent.plan,
            approver_groups: intent.groups().cloned().collect(),
            required_approvals: quorum_sizes.max().unwrap_or(1),
            requirements: requirements.to_vec(),
            progress: Vec::new(),
            expires_at: approval.expires_at,
            decided_at: settling.map(|decision| decision.at),
            decided_by: settling.map(|decision| decision.by.clone()),
            decided_group: settling.and_then(|decision| decision.group.clone()),
            reason: or_empty(settling.map(|decision| &decision.reason)),
            decisions,
        }
    }
}
