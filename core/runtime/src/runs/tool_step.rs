//! The steps in which a run carries out a tool call, or has its plan reviewed. A plan is an operation too.

use std::sync::Arc;

use serde_json::{Value, json};
use talon_domain::action::{ApprovalStatus, OperationStatus, PLAN_ACTION, Step};
use talon_domain::flow::TracedCall;
use talon_domain::run::{Run, RunStatus, Said, ToolCall, Transcript};
use talon_inspect::flow::{RuledCall, Tracer};

use super::step::Next;
use crate::actions::establish::Origin;
use crate::actions::service::Actions;
use crate::actions::tool_result::ToolResult;
use crate::actions::tools::ToolInvocation;
use crate::admission::service::Admission;
use crate::error::Fault;
use crate::ledger::service::Ledger;
use crate::permits::caller::Acting;
use crate::policy::live::LivePolicy;

const PLAN_VERSIONS_MAX: u32 = 5;
/// The model is given so much of one result.
const RESULT_BYTES_MAX: usize = 128 * 1024;

pub(super) struct ToolSteps {
    pub(super) ledger: Arc<Ledger>,
    pub(super) actions: Arc<Actions>,
    pub(super) policy: Arc<LivePolicy>,
    pub(super) admission: Arc<Admission>,
}

impl ToolSteps {
    /// `place` is the call's among those of its reply.
    pub(super) async fn answer_call(
        &self,
        run: &Run,
        transcript: &Transcript,
        call: &ToolCall,
        place: usize,
    ) -> Result<Next, Fault> {
        if call.name == PLAN_ACTION {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            let plan = arguments["plan"].as_str().unwrap_or_default();
            return self.review_plan(run, transcript, plan, Some(place)).await;
        }
        let traced = self.trace(run, transcript, call).await?;
        let result = self.call_tool(run, place, &call.name, &call.arguments, traced).await?;
        if let Some(operation) = &result.operation
            && operation.status == OperationStatus::Authorized
        {
            // Its attempt was refused, and no one will make another.
            self.ledger.take_step(operation.intent.reference, Step::Cancel).await?;
            return Ok(as_result(result));
        }
        Ok(if result.is_open() { Next::Wait } else { as_result(result) })
    }

    /// `place` is that of the tool call which brought the plan, if one did.
    pub(super) async fn review_plan(
        &self,
        run: &Run,
        transcript: &Transcript,
        plan: &str,
        place: Option<usize>,
    ) -> Result<Next, Fault> {
        let has_last_version = run.plan.is_some_and(|plan| plan.version >= PLAN_VERSIONS_MAX);
        if run.awaited.is_none() && has_last_version {
            let message = format!("a run has at most {PLAN_VERSIONS_MAX} versions of its plan");
            return Ok(Next::failure("plan_limit_reached", message));
        }
        let arguments = json!({ "plan": plan, "task": transcript.prompt() }).to_string();
        let mut result =
            self.call_tool(run, place.unwrap_or(0), PLAN_ACTION, &arguments, None).await?;
        let approval = result.operation.as_ref().and_then(|operation| operation.approval.as_ref());
        match approval.map(|approval| approval.status) {
            Some(ApprovalStatus::Pending) => return Ok(Next::Wait),
            Some(ApprovalStatus::Expired) => {
                return Ok(Next::end(RunStatus::TimedOut, "plan_approval_expired"));
            }
            Some(ApprovalStatus::Cancelled) => {
                return Ok(Next::end(RunStatus::Cancelled, "cancelled"));
            }
            Some(ApprovalStatus::Approved) => {
                result.text = "The plan is approved. Carry it out. A call may still need an approval of its own.".into();
            }
            Some(ApprovalStatus::Rejected) => result.text += "\nWrite a revised plan.",
            Some(ApprovalStatus::Invalidated) => {
                result.text =
                    "The rule on plans has changed, and this one was not approved. Start again."
                        .into();
            }
            None => {}
        }
        Ok(if place.is_some() { as_result(result) } else { as_notice(result) })
    }

    /// Finds where a call's arguments came from. Gives `None` if no flow rule covers its tool.
    async fn trace(
        &self,
        run: &Run,
        transcript: &Transcript,
        call: &ToolCall,
    ) -> Result<Option<TracedCall>, Fault> {
        let active = self.policy.active()?;
        let agent = &run.task.owner.agent;
        let tracer = active.tracer(agent).filter(|tracer| tracer.rules.is_ruled(&call.name));
        let (Some(tracer), Ok(tool)) = (tracer, call.name.parse()) else { return Ok(None) };
        let ruled = RuledCall { tool, arguments: call.arguments.clone() };
        let pseudonyms = self.actions.pseudonyms_of_run(&run.task).await?;
        let tracer = Tracer { pseudonyms: pseudonyms.as_ref(), ..tracer };
        let share = self.admission.share_of_agent(agent);
        // A transcript may be large, so the search always takes a turn.
        let search = || tracer.trace_in_run(transcript, &ruled);
        Ok(Some(share.inspect_in_place(usize::MAX, search).await?))
    }

    async fn call_tool(
        &self,
        run: &Run,
        place: usize,
        name: &str,
        arguments: &str,
        traced: Option<TracedCall>,
    ) -> Result<ToolResult, Fault> {
        let id = format!("{}.{}.{place}", run.task.id, run.steps);
        let id = id.parse().expect("these are an id's characters");
        let acting = Acting { owner: run.task.owner.clone(), sandbox: None, key: run.task.key };
        let call = ToolInvocation { id, name, arguments };
        self.actions.call_tool_as(&acting, call, Origin::Run(run.task.id), traced).await
    }
}

/// The answer to a tool call.
fn as_result(ToolResult { text, code, .. }: ToolResult) -> Next {
    let said = Said::Result { text: shortened(text), is_error: code.is_some() };
    Next::Answered { said, refusal: code }
}

/// The answer to a plan that the model wrote as its reply.
fn as_notice(ToolResult { text, code, .. }: ToolResult) -> Next {
    Next::Answered { said: Said::Notice(shortened(text)), refusal: code }
}

fn shortened(mut text: String) -> String {
    if text.len() > RESULT_BYTES_MAX {
        text.truncate(text.floor_char_boundary(RESULT_BYTES_MAX));
        text += "\n[cut short]";
    }
    text
}
