//! A native run as every surface shows it. It is folded with its session, which has its cost.

use std::collections::VecDeque;

use talon_domain::action::{ApprovalStatus, OperationStatus, PLAN_ACTION};
use talon_domain::ids::{
    ActionName, AgentName, ApprovalId, Group, ModelName, OperationId, ProviderName, RunId,
    TenantId, Token,
};
use talon_domain::money::Money;
use talon_domain::run::{Awaited, Run, RunStatus, Said, Transcript, Turn};
use talon_domain::time::Timestamp;

use crate::CurrencyTotal;
use crate::views::views;

views! {
    /// A native run: a model loop that Talon drives.
    struct RunView {
        id: RunId,
        status: RunStatus,
        tenant_id: TenantId,
        agent_id: AgentName,
        session_id: Token,
        provider: ProviderName,
        model: ModelName,
        /// It rises with each record of the run's session.
        version: u64,
        steps: u32,
        max_steps: u32,
        deadline: Timestamp,
        cost: Money,
        currency: String,
        /// What it spent before the prices changed their currency.
        #[optional] other_currencies: Vec<CurrencyTotal>,
        #[optional] waiting_on: Option<WaitingOn>,
        /// The latest version.
        #[optional] plan: Option<PlanView>,
        /// Why it ended, unless it completed.
        #[optional] reason_code: String,
        #[optional] reason: String,
        created_at: Timestamp,
        #[optional] ended_at: Option<Timestamp>,
        #[optional] content_erased: bool,
        /// These three are sealed. Only the owner and the admin get them, and lists leave them out.
        #[optional] prompt: String,
        #[optional] output: String,
        #[optional] transcript: Vec<Line>,
    }

    /// What a person must do for a run to go on.
    struct WaitingOn {
        /// `plan_approval`, `action_approval` or `reconciliation`.
        kind: String,
        operation_id: OperationId,
        action: ActionName,
        #[optional] approval_id: Option<ApprovalId>,
        /// For a reconciliation, none means any approver of the tenant.
        approver_groups: Vec<Group>,
        #[optional] expires_at: Option<Timestamp>,
    }

    /// One version of a run's plan.
    struct PlanView {
        version: u32,
        approval_id: ApprovalId,
        approval_status: ApprovalStatus,
    }

    /// One thing that was said in a run.
    #[schemars(rename = "TranscriptLine")]
    struct Line {
        /// `model`, `plan`, `call`, `result`, `refusal` or `notice`.
        kind: String,
        #[optional] tool: String,
        text: String,
    }
}

/// Puts in words the endings that have no sealed words of their own.
fn reason(code: &str) -> &'static str {
    match code {
        "cancelled" => "it was cancelled",
        "time_limit_reached" => "it ran out of time; see policies.runs.max_duration",
        "plan_approval_expired" => {
            "no one decided on its plan in time; see policies.approvals.expires_after"
        }
        "content_erased" => "its checkpoints were erased",
        "checkpoint_unavailable" => "its checkpoints are gone from the data directory",
        "recovery_hold" => "the log was restored, and it may have gone further than the log says",
        _ => "",
    }
}

/// What a run's view shows of its session.
pub(crate) struct SessionTotals<'a> {
    pub(crate) events: u64,
    pub(crate) cost: Money,
    pub(crate) currency: &'a str,
    pub(crate) other_currencies: &'a [CurrencyTotal],
}

impl WaitingOn {
    /// What a person must do for the run to go on, if anything.
    fn of(awaited: &Awaited) -> Option<Self> {
        let needs_approval = awaited.status == OperationStatus::AwaitingApproval;
        let kind = match awaited.status {
            OperationStatus::AwaitingApproval if awaited.action.as_str() == PLAN_ACTION => {
                "plan_approval"
            }
            OperationStatus::AwaitingApproval => "action_approval",
            OperationStatus::Unknown => "reconciliation",
            _ => return None,
        };
        Some(Self {
            kind: kind.into(),
            operation_id: awaited.id.clone(),
            action: awaited.action.clone(),
            approver_groups: awaited.groups.clone(),
            approval_id: needs_approval.then_some(ApprovalId(awaited.reference.0)),
            expires_at: if needs_approval { awaited.expires_at } else { None },
        })
    }
}

impl RunView {
    pub(crate) fn of(run: &Run, session: SessionTotals<'_>) -> Self {
        let task = run.task.clone();
        let reason_code = if run.status == RunStatus::Completed { "" } else { &run.code };
        Self {
            id: task.id,
            status: run.status,
            tenant_id: task.owner.tenant,
            agent_id: task.owner.agent,
            session_id: task.session,
            provider: task.provider,
            model: task.model,
            version: session.events,
            steps: run.steps,
            max_steps: task.max_steps,
            deadline: task.deadline,
            cost: session.cost,
            currency: session.currency.into(),
            other_currencies: session.other_currencies.to_vec(),
            waiting_on: run.awaited.as_ref().and_then(WaitingOn::of),
            plan: run.plan.map(|plan| PlanView {
                version: plan.version,
                approval_id: ApprovalId(plan.reference.0),
                approval_status: plan.status,
            }),
            reason_code: reason_code.into(),
            reason: reason(reason_code).into(),
            created_at: run.started_at,
            ended_at: run.ended_at,
            content_erased: run.erase_at.is_none(),
            prompt: String::new(),
            output: String::new(),
            transcript: Vec::new(),
        }
    }

    /// Adds the prompt, the output and the lines of a transcript. The caller must have checked
    /// that the reader may see them.
    pub fn with_content(mut self, transcript: Option<Transcript>) -> Self {
        let Some(Transcript(items)) = transcript else { return self };
        // Results come in the order of their calls, and do not name their tools.
        let mut unanswered_tools = VecDeque::new();
        for said in items {
            match said {
                Said::Prompt(text) => self.prompt = text,
                Said::Turn(turn) => {
                    unanswered_tools = turn.calls.iter().map(|call| call.name.clone()).collect();
                    self.add_turn(turn);
                }
                Said::Result { text, is_error } => {
                    let kind = if is_error { "refusal" } else { "result" };
                    self.add_line(kind, unanswered_tools.pop_front().unwrap_or_default(), text);
                }
                Said::Notice(text) => self.add_line("notice", String::new(), text),
                Said::Ending(text) => self.reason = text,
            }
        }
        self
    }

    fn add_turn(&mut self, turn: Turn) {
        if self.status == RunStatus::Completed {
            self.output.clone_from(&turn.text);
        }
        if !turn.text.is_empty() {
            let kind = if turn.was_planning && turn.calls.is_empty() { "plan" } else { "model" };
            self.add_line(kind, String::new(), turn.text);
        }
        for call in turn.calls {
            self.add_line("call", call.name, call.arguments);
        }
    }

    fn add_line(&mut self, kind: &str, tool: String, text: String) {
        self.transcript.push(Line { kind: kind.into(), tool, text });
    }
}
