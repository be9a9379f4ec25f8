//! A native run as every surface shows it. It is folded with its session, which has its cost.

use talon_domain::{
    ActionName, AgentName, ApprovalId, ApprovalStatus, Group, ModelName, Money, OperationId,
    OperationStatus, PLAN_ACTION, ProviderName, Run, RunId, RunStatus, Said, TenantId, Timestamp,
    Token, Transcript,
};

use crate::session::Session;
use crate::views;

views! {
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

    struct PlanView {
        version: u32,
        approval_id: ApprovalId,
        approval_status: ApprovalStatus,
    }

    #[schemars(rename = "TranscriptLine")]
    struct Line {
        /// `model`, `plan`, `call`, `result`, `refusal` or `notice`.
        kind: String,
        #[optional] tool: String,
        text: String,
    }
}

/// For the endings that have no sealed words of their own.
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

impl RunView {
    pub(crate) fn of(run: &Run, session: &Session) -> Self {
        let task = run.task.clone();
        let waiting_on = run.awaited.clone().and_then(|it| {
            let (kind, is_approval) = match it.status {
                OperationStatus::AwaitingApproval if it.action.as_str() == PLAN_ACTION => {
                    ("plan_approval", true)
                }
                OperationStatus::AwaitingApproval => ("action_approval", true),
                OperationStatus::Unknown => ("reconciliation", false),
                _ => return None,
            };
            Some(WaitingOn {
                kind: kind.into(),
                operation_id: it.id,
                action: it.action,
                approver_groups: it.groups,
                approval_id: is_approval.then_some(ApprovalId(it.reference.0)),
                expires_at: it.expires_at.filter(|_| is_approval),
            })
        });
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
            cost: session.total_cost,
            currency: session.currency.clone(),
            waiting_on,
            plan: run.plan.map(|it| PlanView {
                version: it.version,
                approval_id: ApprovalId(it.reference.0),
                approval_status: it.status,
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

    pub fn with_content(mut self, transcript: Option<Transcript>) -> Self {
        let line = |kind: &str, tool, text| Line { kind: kind.into(), tool, text };
        let mut tools = Vec::new().into_iter();
        for said in transcript.unwrap_or_default().0 {
            match said {
                Said::Prompt(text) => self.prompt = text,
                Said::Turn(turn) => {
                    let kind =
                        if turn.was_planning && turn.calls.is_empty() { "plan" } else { "model" };
                    if self.status == RunStatus::Completed {
                        self.output.clone_from(&turn.text);
                    }
                    self.transcript.extend(
                        (!turn.text.is_empty()).then(|| line(kind, String::new(), turn.text)),
                    );
                    tools =
                        turn.calls.iter().map(|it| it.name.clone()).collect::<Vec<_>>().into_iter();
                    self.transcript.extend(
                        turn.calls.into_iter().map(|it| line("call", it.name, it.arguments)),
                    );
                }
                Said::Result { text, is_error } => {
                    self.transcript.push(line(
                        if is_error { "refusal" } else { "result" },
                        tools.next().unwrap_or_default(),
                        text,
                    ));
                }
                Said::Notice(text) => self.transcript.push(line("notice", String::new(), text)),
                Said::Ending(text) => self.reason = text,
            }
        }
        self
    }
}
