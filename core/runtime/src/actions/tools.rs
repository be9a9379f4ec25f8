//! A model's tool call as an operation. Native runs and MCP both come this way.

use std::sync::Arc;
use std::time::Duration;

use talon_domain::action::{
    Arguments, ExecutionProfile, Operation, OperationRefusal, OperationStatus, Repeats,
};
use talon_domain::command::Command;
use talon_domain::event::ToolCallRefused;
use talon_domain::flow::TracedCall;
use talon_domain::ids::{ActionName, OperationId, Owner};

use super::arguments::PreparedCall;
use super::establish::{EstablishedOperation, NewOperation, OnPlaceholder, Origin};
use super::joined_replies::Interest;
use super::reply::Reply;
use super::service::Actions;
use super::tool_result::{ToolResult, is_rejected};
use crate::admission::pool::Resource;
use crate::error::Fault;
use crate::permits::caller::Acting;
use crate::permits::rules::AgentPermit;
use crate::refusals::service::RefusedWork;
use crate::support::{now, random};

/// A call that has joined an attempt in flight looks this often for its outcome.
const OUTCOME_POLL: Duration = Duration::from_millis(50);

/// A tool call as a model wrote it. Neither its name nor its arguments have been checked.
pub struct ToolInvocation<'a> {
    /// The same id and input never act twice.
    pub id: OperationId,
    pub name: &'a str,
    /// The arguments as JSON text.
    pub arguments: &'a str,
}

impl Actions {
    /// Makes an operation's id for a tool call that names none. No detector takes it for personal data.
    pub fn new_operation_id(&self, permit: &AgentPermit) -> Result<OperationId, Fault> {
        self.new_id_for(permit.owner())
    }

    pub(crate) fn new_id_for(&self, owner: &Owner) -> Result<OperationId, Fault> {
        let active = self.policy.active()?;
        loop {
            let text = format!("mcp-{}", hex::encode(random::<10>()));
            if !active.detectors(&owner.agent).finds_in(&text) {
                return Ok(text.parse().expect("these are an id's characters"));
            }
        }
    }

    /// Establishes a tool call's operation, and attempts it if it needs no approval. A refusal is a
    /// result, so an error means that Talon itself could not work.
    pub async fn call_tool(
        self: &Arc<Self>,
        permit: &AgentPermit,
        call: ToolInvocation<'_>,
        headers: &[(String, String)],
    ) -> Result<ToolResult, Fault> {
        self.call_tool_as(permit.acting(), call, Origin::Caller(headers), None).await
    }

    pub(crate) async fn call_tool_as(
        self: &Arc<Self>,
        acting: &Acting,
        call: ToolInvocation<'_>,
        origin: Origin<'_>,
        traced: Option<TracedCall>,
    ) -> Result<ToolResult, Fault> {
        let Ok(action) = call.name.parse() else { return Ok(ToolResult::no_such_tool()) };
        if self.is_executed_by_its_caller(&acting.owner, &action)? {
            return Ok(ToolResult::no_such_tool());
        }
        let arguments = match Arguments::parse(call.arguments) {
            Ok(arguments) => arguments,
            Err(fault) => return Ok(ToolResult::refused("action_schema_invalid", fault)),
        };
        let new = NewOperation { id: call.id, action, arguments };
        match self.prepare(&acting.owner, &new, origin).await {
            Ok(prepared) => self.call_prepared(acting, &PreparedCall { traced, ..prepared }).await,
            Err(fault) => ToolResult::of_fault(fault),
        }
    }

    async fn call_prepared(
        self: &Arc<Self>,
        acting: &Acting,
        call: &PreparedCall<'_>,
    ) -> Result<ToolResult, Fault> {
        let may_join = matches!(call.origin, Origin::Caller(_))
            && self.joins_repeats(&acting.owner, &call.new.action)?;
        let interest = may_join.then(|| self.joined_replies.expect(call.digest));
        let operation = match self.establish_prepared(acting, call, OnPlaceholder::Refuse).await {
            Ok(EstablishedOperation { operation, .. }) => operation,
            Err(fault) => return ToolResult::of_fault(fault),
        };
        if operation.status == OperationStatus::Failed && operation.intent.run.is_some() {
            // A run leaves it to the model whether to try again.
            return self.tell(operation, None).await;
        }
        let result = self.carry_out(acting, operation).await?;
        match interest {
            Some(interest) if result.reply.is_none() => {
                self.with_joined_reply(result, &interest).await
            }
            _ => Ok(result),
        }
    }

    /// Waits for an attempt that an identical call is making, and answers with its reply.
    async fn with_joined_reply(
        &self,
        result: ToolResult,
        interest: &Interest<'_>,
    ) -> Result<ToolResult, Fault> {
        let Some(mut operation) = result.operation.clone() else { return Ok(result) };
        let reference = operation.intent.reference;
        let was_executing = operation.status == OperationStatus::Executing;
        let share = self.admission.share_of_agent(&operation.intent.owner.agent);
        // Without a place to wait in, the caller is told how the operation stands.
        let Ok(_place) = share.take(Resource::Waiters, 1) else { return Ok(result) };
        while operation.status == OperationStatus::Executing && operation.lapses_at() > Some(now())
        {
            tokio::time::sleep(OUTCOME_POLL).await;
            operation = self.ledger.operation(reference).await?;
        }
        let reply = interest.reply_to(&operation);
        if was_executing || reply.is_some() {
            self.tell(operation, reply).await
        } else {
            Ok(result)
        }
    }

    fn joins_repeats(&self, owner: &Owner, action: &ActionName) -> Result<bool, Fault> {
        let active = self.policy.active()?;
        let governed = active.generation.governed(owner, action);
        Ok(governed.is_some_and(|(_, governed)| governed.action.repeats == Repeats::Join))
    }

    /// Finishes a tool call that was pending approval, or says how it stands. It never acts twice.
    pub async fn finish_tool_call(
        self: &Arc<Self>,
        permit: &AgentPermit,
        id: &OperationId,
    ) -> Result<ToolResult, Fault> {
        match self.ledger.find_operation(self.reference_of(permit, id)?).await? {
            Some(operation) if operation.intent.profile == ExecutionProfile::TalonForwarded => {
                self.carry_out(permit.acting(), operation).await
            }
            _ => Ok(ToolResult::refused(
                OperationRefusal::NotFound.code(),
                "there is no such operation",
            )),
        }
    }

    /// Records an MCP message that has led to no step of an operation. Only an action of the agent's
    /// catalog is named in the record, since any other `tool` is the caller's own text.
    pub async fn refuse_tool_call(
        &self,
        permit: &AgentPermit,
        code: &str,
        tool: &str,
    ) -> Result<(), Fault> {
        let owner = permit.owner();
        let active = self.policy.active()?;
        let is_listed = |action: &ActionName| active.generation.governed(owner, action).is_some();
        let action = tool.parse().ok().filter(is_listed);
        let refused = ToolCallRefused { owner: owner.clone(), code: code.into(), action };
        let share = self.admission.share_of_agent(&owner.agent);
        let effect = self.ledger.submit_for(&share, Command::RefuseToolCall(refused)).await?;
        if !effect.is_recorded() {
            self.refusals.count(owner, RefusedWork::Action, code);
        }
        Ok(())
    }

    /// Such an action is no tool, since a model cannot execute anything itself.
    fn is_executed_by_its_caller(&self, owner: &Owner, action: &ActionName) -> Result<bool, Fault> {
        let active = self.policy.active()?;
        Ok(active.generation.governed(owner, action).is_some_and(|(_, governed)| {
            governed.action.definition.target.profile() == ExecutionProfile::ExternallyExecuted
        }))
    }

    /// Makes an attempt if one is due, and says how the operation stands.
    pub(crate) async fn carry_out(
        self: &Arc<Self>,
        acting: &Acting,
        operation: Operation,
    ) -> Result<ToolResult, Fault> {
        let is_due =
            matches!(operation.status, OperationStatus::Authorized | OperationStatus::Failed);
        if !is_due || operation.intent.plan.is_some() {
            return self.tell(operation, None).await;
        }
        let reference = operation.intent.reference;
        let refused = match self.attempt_as(acting.clone(), reference).await {
            Ok(attempted) => return self.tell(attempted.operation, attempted.reply).await,
            Err(fault) => ToolResult::of_fault(fault)?,
        };
        // If the operation has moved on meanwhile, that says more than the refusal does.
        let current = self.ledger.operation(reference).await?;
        if current.status != operation.status {
            return self.tell(current, None).await;
        }
        Ok(ToolResult { operation: Some(current), ..refused })
    }

    async fn tell(&self, operation: Operation, reply: Option<Reply>) -> Result<ToolResult, Fault> {
        let rejection = self.reason_for_rejection(&operation).await?;
        Ok(ToolResult::of(operation, reply, rejection.as_deref()))
    }

    async fn reason_for_rejection(&self, operation: &Operation) -> Result<Option<String>, Fault> {
        if !is_rejected(operation) {
            return Ok(None);
        }
        let last_decision =
            operation.approval.as_ref().and_then(|approval| approval.decisions.last());
        let Some(id) = last_decision.and_then(|decision| decision.reason) else { return Ok(None) };
        Ok(self.disclose_to_owner(operation).await?.reasons.remove(&id))
    }
}
