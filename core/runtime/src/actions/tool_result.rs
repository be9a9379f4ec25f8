//! What a model is told of its tool call.

use std::fmt::Display;

use talon_domain::action::{ApprovalStatus, Operation, OperationRefusal, OperationStatus, Outcome};
use talon_domain::command::Refusal;

use super::reply::Reply;
use crate::error::Fault;

/// How a tool call stands, in words that keep a model from repeating what may have had its effect.
pub struct ToolResult {
    /// There is none if the call was refused before it became one.
    pub operation: Option<Operation>,
    /// What the destination answered, if this very call made an attempt.
    pub reply: Option<Reply>,
    /// The reason code for why it has not had its effect, or may not have.
    pub code: Option<String>,
    /// What the model is given.
    pub text: String,
}

impl ToolResult {
    /// The result of a call that has become no operation.
    pub fn refused(code: &str, message: impl Display) -> Self {
        Self::without_effect(code, format!("Not done ({code}): {message}."))
    }

    fn without_effect(code: &str, text: String) -> Self {
        Self { operation: None, reply: None, code: Some(code.into()), text }
    }

    fn without_code(text: String) -> Self {
        Self { operation: None, reply: None, code: None, text }
    }

    pub(super) fn no_such_tool() -> Self {
        let code = OperationRefusal::ActionNotFound.code();
        Self::refused(code, "there is no such tool; use one of those listed")
    }

    /// A fault that is no refusal stays a fault.
    pub(super) fn of_fault(fault: Fault) -> Result<Self, Fault> {
        if let Fault::Unacceptable { code, message } = fault {
            return Ok(Self::refused(code, message));
        }
        match fault.refusal() {
            Some(Refusal::Operation(OperationRefusal::ActionNotFound)) => Ok(Self::no_such_tool()),
            Some(Refusal::Operation(refusal)) => Ok(Self::refused(refusal.code(), refusal)),
            _ => Err(fault),
        }
    }

    /// Says how an operation stands. `rejection` is the reviewer's reason, unless it is erased.
    pub(super) fn of(operation: Operation, reply: Option<Reply>, rejection: Option<&str>) -> Self {
        let reply_text = reply.as_ref().map(Reply::text);
        let told = match operation.status {
            OperationStatus::Succeeded => succeeded(&operation, reply_text),
            OperationStatus::Authorized => Self::without_code("Approved.".into()),
            OperationStatus::AwaitingApproval => pending(&operation),
            OperationStatus::Failed => failed(&operation, reply_text),
            OperationStatus::Unknown => unknown(&operation, reply_text),
            _ if is_rejected(&operation) => rejected(rejection),
            _ => {
                let why = operation.why_closed();
                Self::refused(why.code(), why)
            }
        };
        Self { operation: Some(operation), reply, ..told }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.operation.as_ref().is_some_and(|operation| operation.status.is_open())
    }
}

pub(super) fn is_rejected(operation: &Operation) -> bool {
    operation.approval.as_ref().is_some_and(|approval| approval.status == ApprovalStatus::Rejected)
}

fn succeeded(operation: &Operation, reply: Option<String>) -> ToolResult {
    let action = &operation.intent.action;
    ToolResult::without_code(reply.unwrap_or_else(|| {
        format!("{action} has succeeded, and must not be repeated. Its reply is not kept.")
    }))
}

fn pending(operation: &Operation) -> ToolResult {
    let intent = &operation.intent;
    let groups: Vec<_> = intent.groups().map(|group| group.as_str()).collect();
    let until = match &operation.approval {
        Some(approval) => format!("{:.0}", jiff::Timestamp::from(approval.expires_at)),
        None => String::new(),
    };
    let text = format!(
        "Not done yet: {} is pending approval {} by a person in {}, until {until}.",
        intent.action,
        intent.approval_id(),
        groups.join(" and ")
    );
    ToolResult::without_effect(OperationRefusal::ApprovalPending.code(), text)
}

fn failed(operation: &Operation, reply: Option<String>) -> ToolResult {
    if outcome_code(operation) == Outcome::INPUT_REQUIRED {
        let why = OperationRefusal::InputRequired;
        return ToolResult::refused(why.code(), why);
    }
    let why = match operation.reconciliation {
        Some(_) => "a person has checked",
        None => outcome_code(operation),
    };
    let text = format!("The attempt failed and had no effect ({why}).");
    ToolResult::without_effect("attempt_failed", with_reply(text, reply))
}

fn unknown(operation: &Operation, reply: Option<String>) -> ToolResult {
    let text = format!(
        "It is not known whether this had its effect ({}). Do not repeat it: a person must check.",
        outcome_code(operation)
    );
    ToolResult::without_effect(OperationRefusal::OutcomeUnknown.code(), with_reply(text, reply))
}

fn rejected(reason: Option<&str>) -> ToolResult {
    let reason = reason.unwrap_or("erased");
    let text = format!("Not done: a reviewer rejected it. Their reason: {reason}");
    ToolResult::without_effect(OperationRefusal::ApprovalRejected.code(), text)
}

fn outcome_code(operation: &Operation) -> &str {
    match operation.attempt.as_ref().and_then(|attempt| attempt.completed.as_ref()) {
        Some((outcome, _)) => outcome.code.as_str(),
        None => "",
    }
}

fn with_reply(text: String, reply: Option<String>) -> String {
    match reply {
        Some(reply) => format!("{text} The reply was: {reply}"),
        None => text,
    }
}
