//! What an MCP server sent back to a sandbox, and what that says of an approved call's outcome.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::AwaitedOutcome;
use crate::action::{AttemptStatus, Outcome, Provenance, Step, step_operation};
use crate::call::{ReplyFacts, SandboxRequest};
use crate::choices::choices;
use crate::command::Refusal;
use crate::encoding::is_default;
use crate::event::Event;
use crate::ids::{ActionName, Label, Owner};
use crate::policy::{Generation, PiiAction};
use crate::state::Rows;
use crate::time::Timestamp;

/// What Talon observed of a response, or of one event if the response is a stream.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct McpReply {
    pub owner: Owner,
    pub request: SandboxRequest,
    pub server: ActionName,
    pub reply: ReplyFacts,
    /// This is `None` if it answers no request, as a notification does not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub answer: Option<McpAnswer>,
    /// How many tools that the agent may not call were taken out of a list.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden_tools: u32,
    /// Talon reads no more of the response after this.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_last: bool,
}

choices! {
    /// How a server has answered a request.
    McpAnswer {
        #[default]
        Result = "result",
        /// The tool says that it has failed, which it may have done halfway.
        ToolError = "tool_error",
        ProtocolError = "protocol_error",
        /// The server has made a task of the request, or wants more input.
        Unfinished = "unfinished",
    }
}

impl McpReply {
    /// Whether nothing later can tell more of the request's outcome.
    pub fn ends_the_call(&self) -> bool {
        self.answer.is_some() || self.is_last
    }

    /// Only a result shows that the call had its effect. Nothing shows that it had none.
    fn outcome(&self) -> Outcome {
        let reply = &self.reply;
        let is_a_success = reply.status.is_some_and(|status| status < 300);
        let code = match self.answer {
            Some(answer) if is_a_success => answer.to_string(),
            _ if reply.status.is_some() && !is_a_success => "http_error".into(),
            _ => "no_answer_seen".into(),
        };
        let mut reply_findings = BTreeMap::<Label, PiiAction>::new();
        for (finding, action) in &reply.findings {
            let strictest = reply_findings.entry(finding.entity.clone()).or_default();
            *strictest = (*action).max(*strictest);
        }
        let unknown =
            Outcome { http_status: reply.status, reply_findings, ..Outcome::unknown(&code) };
        if self.answer != Some(McpAnswer::Result) || !is_a_success {
            return unknown;
        }
        Outcome { status: AttemptStatus::Succeeded, provenance: Provenance::Observed, ..unknown }
    }
}

/// Records a reply, and after it the outcome of the attempt that it ends, if it ends one.
pub(crate) fn record_mcp_reply(
    reply: McpReply,
    generation: &Generation,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let awaited = AwaitedOutcome::of(&reply.request, state).filter(|_| reply.ends_the_call());
    let outcome = reply.outcome();
    events.push(Event::McpReplied(Box::new(reply)));
    let Some(AwaitedOutcome { operation, attempt, .. }) = awaited else { return Ok(()) };
    step_operation(operation, Step::Observe { attempt, outcome }, generation, now, state, events)
}
