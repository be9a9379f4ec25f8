//! A model's tool call as an operation, and what the model is told of it. Native runs and MCP
//! both come this way.

use std::sync::Arc;

use talon_domain::{
    ActionName, ApprovalStatus, Arguments, Command, Operation, OperationId, OperationRefusal,
    OperationStatus, Owner, Refusal, ToolCallRefused,
};
use talon_engine::SubmitError;

use super::establish::Origin;
use super::source::text_of;
use super::{Acting, NewOperation, Reply};
use crate::{Fault, Talon, random};

pub struct ToolResult {
    /// `None` if the call was refused before it became one.
    pub operation: Option<Operation>,
    pub reply: Option<Reply>,
    /// Why it has not had its effect, or may not have.
    pub code: Option<String>,
    pub text: String,
}

impl ToolResult {
    pub fn refused(code: &str, message: impl std::fmt::Display) -> Self {
        Self {
            operation: None,
            reply: None,
            code: Some(code.into()),
            text: format!("Not done ({code}): {message}."),
        }
    }

    /// A fault that is no refusal stays a fault.
    fn of_fault(fault: Fault) -> Result<Self, Fault> {
        match fault {
            Fault::Unacceptable { code, message } => Ok(Self::refused(code, message)),
            Fault::Submit(SubmitError::Refused(Refusal::Operation(
                OperationRefusal::ActionNotFound,
            ))) => Ok(Self::no_such_tool()),
            Fault::Submit(SubmitError::Refused(Refusal::Operation(it))) => {
                Ok(Self::refused(it.code(), it))
            }
            fault => Err(fault),
        }
    }

    fn no_such_tool() -> Self {
        Self::refused(
            OperationRefusal::ActionNotFound.code(),
            "there is no such tool; use one of those listed",
        )
    }

    pub(crate) fn is_open(&self) -> bool {
        self.operation.as_ref().is_some_and(|it| it.status.is_open())
    }
}

impl Reply {
    fn text(&self) -> String {
        let body = match self.body.as_deref() {
            None => return "Policy withholds the reply.".into(),
            Some(body) if self.is_tool_result => {
                text_of(&serde_json::from_str(body).unwrap_or_default())
            }
            Some("") => format!("HTTP {}", self.http_status),
            Some(body) => body.into(),
        };
        body + if self.truncated { "\n[cut short]" } else { "" }
    }
}

impl Talon {
    /// For a caller that names no operation.
    pub fn new_operation_id(&self, owner: &Owner) -> Result<OperationId, Fault> {
        let active = self.active()?;
        loop {
            let id = format!("mcp-{}", hex::encode(random::<10>()));
            if let Some(id) =
                id.parse().ok().filter(|_| !active.detectors(&owner.agent).finds_in(&id))
            {
                return Ok(id);
            }
        }
    }

    /// Records an MCP message that has led to no step of an operation. Only an action of the agent's
    /// catalog is named in the record, since any other `tool` is the caller's own text.
    pub async fn refuse_tool_call(
        &self,
        owner: &Owner,
        code: &str,
        tool: &str,
    ) -> Result<(), Fault> {
        let active = self.active()?;
        let is_listed = |action: &ActionName| active.generation.governed(owner, action).is_some();
        let action = tool.parse().ok().filter(is_listed);
        let refused = ToolCallRefused { owner: owner.clone(), code: code.into(), action };
        let share = self.share_of_agent(&owner.agent);
        if self.submit_for(&share, Command::RefuseToolCall(refused)).await?.is_empty() {
            self.count_refused_action(owner, code);
        }
        Ok(())
    }

    /// The same id and input never acts twice.
    pub async fn call_tool(
        self: &Arc<Self>,
        acting: &Acting,
        (id, name, arguments): (OperationId, &str, &str),
        origin: Origin<'_>,
    ) -> Result<ToolResult, Fault> {
        let Ok(action) = name.parse::<ActionName>() else { return Ok(ToolResult::no_such_tool()) };
        let active = self.active()?;
        let target = active
            .generation
            .governed(&acting.owner, &action)
            .map(|it| it.1.action.definition.target.profile());
        if target == Some(talon_domain::ExecutionProfile::ExternallyExecuted) {
            return Ok(ToolResult::no_such_tool());
        }
        let arguments = match Arguments::parse(arguments) {
            Ok(arguments) => arguments,
            Err(fault) => return Ok(ToolResult::refused("action_schema_invalid", fault)),
        };
        match self.establish(acting, &NewOperation { id, action, arguments }, origin).await {
            // A run leaves it to the model whether to try again.
            Ok((_, it)) if it.status == OperationStatus::Failed && it.intent.run.is_some() => {
                self.told(it, None).await
            }
            Ok((_, operation)) => self.carry_out(acting, operation).await,
            Err(fault) => ToolResult::of_fault(fault),
        }
    }

    /// Makes an attempt if one is due, and says how the operation stands.
    pub async fn carry_out(
        self: &Arc<Self>,
        acting: &Acting,
        operation: Operation,
    ) -> Result<ToolResult, Fault> {
        let is_due =
            matches!(operation.status, OperationStatus::Authorized | OperationStatus::Failed);
        if !is_due || operation.intent.plan.is_some() {
            return self.told(operation, None).await;
        }
        match self.attempt(acting.clone(), operation.intent.reference).await {
            Ok(attempted) => self.told(attempted.operation, attempted.reply).await,
            Err(fault) => {
                let (refused, now) = (
                    ToolResult::of_fault(fault)?,
                    self.operation(operation.intent.reference).await?,
                );
                if now.status == operation.status {
                    Ok(ToolResult { operation: Some(now), ..refused })
                } else {
                    self.told(now, None).await
                }
            }
        }
    }

    async fn told(&self, operation: Operation, reply: Option<Reply>) -> Result<ToolResult, Fault> {
        let (intent, said) = (&operation.intent, reply.as_ref().map(Reply::text));
        let outcome = operation
            .attempt
            .as_ref()
            .and_then(|it| Some(it.completed.as_ref()?.0.code.as_str()))
            .unwrap_or_default();
        let more = said.as_ref().map(|it| format!(" The reply was: {it}")).unwrap_or_default();
        let approval = operation.approval.as_ref();
        let (code, text) = match (operation.status, approval.map(|it| it.status)) {
            (OperationStatus::Succeeded, _) => (
                None,
                said.unwrap_or_else(|| {
                    format!(
                        "{} has succeeded, and must not be repeated. Its reply is not kept.",
                        intent.action
                    )
                }),
            ),
            (OperationStatus::Authorized, _) => (None, "Approved.".into()),
            (OperationStatus::AwaitingApproval, _) => {
                let groups: Vec<_> = intent.groups().map(|it| it.as_str()).collect();
                let until = approval
                    .map(|it| format!("{:.0}", jiff::Timestamp::from(it.expires_at)))
                    .unwrap_or_default();
                let text = format!(
                    "Not done yet: {} is pending approval {} by a person in {}, until {until}.",
                    intent.action,
                    intent.approval_id(),
                    groups.join(" and ")
                );
                (Some(OperationRefusal::ApprovalPending.code()), text)
            }
            (OperationStatus::Failed, _) => {
                let why = if operation.reconciliation.is_some() {
                    "a person has checked"
                } else {
                    outcome
                };
                (
                    Some("attempt_failed"),
                    format!("The attempt failed and had no effect ({why}).{more}"),
                )
            }
            (OperationStatus::Unknown, _) => {
                let text = format!(
                    "It is not known whether this had its effect ({outcome}). Do not repeat it: a person must check.{more}"
                );
                (Some(OperationRefusal::OutcomeUnknown.code()), text)
            }
            (_, Some(ApprovalStatus::Rejected)) => {
                let reasons = self.disclose(&operation).await?.reasons;
                let reason = approval.and_then(|it| reasons.get(&it.decisions.last()?.reason?));
                let text = format!(
                    "Not done: a reviewer rejected it. Their reason: {}",
                    reason.map_or("erased", String::as_str)
                );
                (Some(OperationRefusal::ApprovalRejected.code()), text)
            }
            _ => {
                let why = operation.why_closed();
                (Some(why.code()), ToolResult::refused(why.code(), why).text)
            }
        };
        Ok(ToolResult { code: code.map(Into::into), text, reply, operation: Some(operation) })
    }
}
