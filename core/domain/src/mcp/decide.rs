//! The decision on a request to an MCP server, in the order in which its checks answer.

use super::{AwaitedOutcome, McpDecided, McpDenial, McpRequest, McpToolCall, McpVerdict};
use crate::action::{Checked, ExecutionProfile, Operation, OperationRefusal, Step, step_operation};
use crate::call::{Body, Caller, InspectedUnder, Method};
use crate::command::Refusal;
use crate::content::Content;
use crate::denial::{Denial, SingleRecords};
use crate::event::Event;
use crate::limits::{Limits, Pace};
use crate::policy::Generation;
use crate::state::{Rows, check_enabled};
use crate::time::Timestamp;

/// The version of these rules. Raise it when the same facts and policy could get another verdict, and
/// keep the old rule for replay.
pub(crate) const MCP_RULES_VERSION: u16 = 1;

/// Records the decision, and after it the steps that it has made the call's operation take.
pub(crate) fn record_mcp_request(
    generation: &Generation,
    inspected: InspectedUnder,
    request: McpRequest,
    now: Timestamp,
    state: &mut impl Rows,
    events: &mut Vec<Event>,
) -> Result<(), Refusal> {
    let agent = generation.bound_agent(&request.delegation.sandbox, state).map(|agent| agent.name);
    if inspected.generation != generation.id() || inspected.agent != agent {
        return Err(Refusal::InspectAgain { agent });
    }
    let (decided, steps) = decide_mcp_request(generation, request, now, state);
    if let Some((denial, agent)) = decided.countable_denial().zip(agent)
        && SingleRecords::refusals_are_used_up(&agent, now, state)
    {
        return Err(Refusal::Unrecorded(denial.clone()));
    }
    events.push(Event::McpDecided(Box::new(decided)));
    events.extend(steps);
    Ok(())
}

/// Decides a request, and gives the events of its operation with that. A replay starts here.
pub(crate) fn decide_mcp_request(
    generation: &Generation,
    request: McpRequest,
    now: Timestamp,
    state: &mut impl Rows,
) -> (McpDecided, Vec<Event>) {
    let caller = generation.caller_in(&request.delegation.sandbox, state);
    let mut steps = Vec::new();
    let judged = match &caller {
        Some(caller) => {
            RequestChecks { generation, caller, request: &request, now }.judge(state, &mut steps)
        }
        None => Err(Denial::Unbound),
    };
    let verdict = judged
        .unwrap_or_else(|denial| McpVerdict { denials: vec![denial], ..McpVerdict::default() });
    let rules = MCP_RULES_VERSION;
    let decided = McpDecided { rules, generation: generation.id(), request, caller, verdict };
    (decided, steps)
}

/// The checks on one request of a known agent.
struct RequestChecks<'a> {
    generation: &'a Generation,
    caller: &'a Caller,
    request: &'a McpRequest,
    now: Timestamp,
}

impl RequestChecks<'_> {
    /// An error is a denial that ends the checks before the content is judged.
    fn judge(&self, state: &mut impl Rows, steps: &mut Vec<Event>) -> Result<McpVerdict, Denial> {
        let Self { generation, caller, request, now } = *self;
        let name = &caller.agent;
        let rules =
            generation.mcp_rules(name, &request.server).ok_or(Denial::DestinationUnknown)?;
        let agent = generation.agent(name).ok_or(Denial::Unbound)?;
        check_enabled(state, name, agent)?;
        let content = self.content()?;
        let mut pace = Pace::default();
        if !request.calls.is_empty() {
            pace = Limits { organization: &generation.policy().organization, name, agent, now }
                .pace(state)?;
        }

        let actions = content.findings.iter().map(|finding| rules.action_on(finding)).collect();
        let denials = rules.denials(request, content);
        let mut verdict = McpVerdict { denials, actions, pace, ..McpVerdict::default() };
        if let Some(call) = rules.call_to_hold(request).filter(|_| verdict.denials.is_empty()) {
            match self.claim_attempt(call, state, steps) {
                Ok(attempt) => verdict.attempt = Some(attempt),
                Err(refusal) => verdict.denials.push(Denial::Mcp(McpDenial::Held(refusal))),
            }
        }
        verdict.reads_untrusted = verdict.denials.is_empty()
            && request.calls.iter().any(|call| rules.is_untrusted(call.tool.as_str()));
        Ok(verdict)
    }

    fn content(&self) -> Result<&Content, Denial> {
        let McpRequest { delegation, method, body_bytes, body, .. } = self.request;
        if delegation.wrong_phase {
            return Err(Denial::WrongPhase);
        }
        if *body_bytes > delegation.limit_bytes {
            return Err(Denial::PayloadTooLarge {
                bytes: *body_bytes,
                limit: delegation.limit_bytes,
            });
        }
        match (method, body) {
            (Method::Upgrade | Method::Message, _) => Err(Denial::WebSocket),
            (Method::Patch | Method::Other, _) | (_, Body::Unread) => Err(Denial::MethodNotAllowed),
            (_, Body::Unreadable(fault)) => Err(Denial::Body(*fault)),
            (_, Body::Read { content, .. }) => Ok(content),
        }
    }

    /// The claim is made in the same turn as the decision, so two copies of a call cannot both pass.
    fn claim_attempt(
        &self,
        call: &McpToolCall,
        state: &mut impl Rows,
        steps: &mut Vec<Event>,
    ) -> Result<AwaitedOutcome, OperationRefusal> {
        let owner = self.caller.owner();
        let held = self.request.held.ok_or(OperationRefusal::ApprovalRequired)?;
        let reference = self.generation.operation_ref(&owner, &held.operation_id());
        let operation =
            state.get(&Operation::key(reference)).ok_or(OperationRefusal::ApprovalRequired)?;
        if operation.intent.profile != ExecutionProfile::RuntimeDelegated {
            return Err(OperationRefusal::Conflict);
        }
        let claim = Step::Claim(Checked {
            generation: self.generation.id(),
            results: Some(call.results.clone()),
            sandbox: Some(self.request.delegation.sandbox.clone()),
        });
        match step_operation(reference, claim, self.generation, self.now, state, steps) {
            Ok(()) => Ok(AwaitedOutcome {
                owner,
                operation: reference,
                attempt: operation.attempt_count() + 1,
            }),
            Err(Refusal::Operation(refusal)) => Err(refusal),
            Err(_) => Err(OperationRefusal::BindingStale),
        }
    }
}
