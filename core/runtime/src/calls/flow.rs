//! Judges a reply's calls of ruled tools against the conversation that they answer.

use std::time::Duration;

use bytes::Bytes;
use talon_domain::access::UsedKey;
use talon_domain::call::{CallDecided, Claims, Ending, ReplyFacts, Reservation};
use talon_domain::flow::{FlowEffect, ReplyFlow, TracedCall};
use talon_domain::ids::RuntimeRef;
use talon_inspect::flow::{RuledCall, Tracer};
use talon_inspect::{Pseudonyms, RuledCalls};

use super::held_calls::HeldCalls;
use super::replies::ReplyContext;
use super::service::Calls;
use crate::admission::share::{Overloaded, Share};

/// What flow rules need of a request when its reply has come.
pub(super) struct RequestToTrace {
    /// The body as the agent sent it. It is empty if this process does not have it.
    pub(super) body: Bytes,
    pub(super) is_exposed: bool,
    pub(super) claims: Claims,
    pub(super) key: Option<UsedKey>,
    pub(super) sandbox: Option<RuntimeRef>,
    /// The request's pseudonyms, if they cannot be restored in the reply.
    pub(super) unrestored: Option<Pseudonyms>,
}

impl RequestToTrace {
    /// Gives `None` for an agent with no flow policy, and for a native run, whose calls are judged as
    /// operations.
    pub(super) fn of(decided: &CallDecided, body: &Bytes) -> Option<Box<Self>> {
        let call = &decided.call;
        if call.flow.is_none() || call.claims.run().is_some() {
            return None;
        }
        Some(Box::new(Self {
            body: body.clone(),
            is_exposed: decided.verdict.is_exposed,
            claims: call.claims.clone(),
            key: decided.caller.as_ref().and_then(|caller| caller.key),
            sandbox: call.delegation().map(|delegation| delegation.sandbox.clone()),
            unrestored: None,
        }))
    }

    /// Stands for a sandbox's request that another process has decided, or that is not known at all.
    pub(super) fn lost(reservation: Option<&Reservation>, sandbox: &RuntimeRef) -> Box<Self> {
        Box::new(Self {
            body: Bytes::new(),
            is_exposed: reservation.is_none_or(|reservation| reservation.is_exposed),
            claims: Claims::default(),
            key: None,
            sandbox: Some(sandbox.clone()),
            unrestored: None,
        })
    }
}

/// A reply that has been read to its end, and not yet delivered.
pub(super) struct ReplyToJudge<'a> {
    pub(super) context: &'a ReplyContext,
    pub(super) share: &'a Share,
    pub(super) facts: &'a ReplyFacts,
    pub(super) ruled: RuledCalls,
}

impl Calls {
    /// Traces a reply's calls, and asks for the approvals that they need. The proxy then waits for those,
    /// until `caller_gone`. Gives `None` if flow rules have nothing to do with the reply.
    pub(super) async fn judge_flow(
        &self,
        reply: ReplyToJudge<'_>,
        caller_gone: impl Future<Output = ()>,
    ) -> Option<Box<ReplyFlow>> {
        if reply.ruled.calls.is_empty() && !reply.ruled.shows_untrusted {
            return None;
        }
        // Boxed, so that the many replies that never come here do not carry room for it.
        Box::pin(self.trace_and_hold(reply, caller_gone)).await.map(Box::new)
    }

    async fn trace_and_hold(
        &self,
        ReplyToJudge { context, share, facts, ruled }: ReplyToJudge<'_>,
        caller_gone: impl Future<Output = ()>,
    ) -> Option<ReplyFlow> {
        let request = context.to_trace.as_deref()?;
        let pseudonyms = context.pseudonyms.as_ref().or(request.unrestored.as_ref());
        let tracer = Tracer { pseudonyms, ..context.active.tracer(&context.agent)? };
        let mut flow = ReplyFlow {
            shows_untrusted: ruled.shows_untrusted,
            calls: trace(tracer, request, &ruled, share).await,
            has_too_many_calls: ruled.has_too_many,
            hold: None,
        };
        flow.fit_into_a_record();

        // No one is asked to approve a call whose reply would not be delivered all the same.
        let is_deliverable =
            facts.denial.is_none() && facts.ending == Ending::Completed && !flow.has_too_many_calls;
        if is_deliverable && flow.effect() == Some(FlowEffect::RequireApproval) {
            let owner = context.active.generation.owner(&context.agent)?;
            let wait =
                if request.sandbox.is_some() { Duration::ZERO } else { tracer.rules.hold_for() };
            let held = HeldCalls { service: self, rules: tracer.rules, owner, request, share };
            flow.hold = held.settle(&mut flow.calls, &ruled.calls, wait, caller_gone).await;
        }
        Some(flow)
    }
}

async fn trace(
    tracer: Tracer<'_>,
    request: &RequestToTrace,
    ruled: &RuledCalls,
    share: &Share,
) -> Vec<TracedCall> {
    let calls = &ruled.calls;
    if calls.is_empty() || !(request.is_exposed || ruled.shows_untrusted) {
        return calls.iter().map(RuledCall::untraced).collect();
    }
    let bytes = request.body.len() + calls.iter().map(|call| call.arguments.len()).sum::<usize>();
    let search = || tracer.trace_reply(&request.body, !ruled.shows_untrusted, calls);
    match share.inspect_in_place(bytes, search).await {
        Ok(traced) => traced,
        // Without a turn at inspection, every origin is unknown.
        Err(Overloaded) => calls.iter().map(|call| without_traces(tracer, call)).collect(),
    }
}

fn without_traces(tracer: Tracer<'_>, call: &RuledCall) -> TracedCall {
    let mut traced = TracedCall { is_exposed: true, ..call.untraced() };
    traced.violations = tracer.rules.violations(&traced);
    traced
}
