//! Names what went wrong in an event. The fleet's notices count these causes, and the index files records
//! under them, so each notice can link to its records.

use std::borrow::Cow;

use talon_domain::action::{Change, OperationEvent};
use talon_domain::call::{CallDecided, CallSettled, CostBasis, Ending, LabelsLeftOut, ReplyFacts};
use talon_domain::denial::{CountedRefusals, Denial, IdentityFailure};
use talon_domain::event::Event;
use talon_domain::flow::{FlowEffect, TracedCall};
use talon_domain::money::PricingBasis;

pub(crate) const UNPRICED_MODEL: &str = "unpriced_model";
pub(crate) const IGNORED_HEADER: &str = "ignored_header";
pub(crate) const UNATTRIBUTED_CALL: &str = "unattributed_call";
pub(crate) const FLOW_WARNING: &str = "flow_warning";
const FLOW_APPROVAL: &str = "flow_approval";
pub(super) const EXTERNAL_DENIAL: &str = "external_runtime_denied";

/// How a cause bears on the agent whose record has it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum CauseKind {
    /// Talon refused a request of the agent's.
    Refusal,
    /// A call that Talon allowed ended in an error, and no later try saved it.
    Failure,
    /// The request went on, but something about it is amiss.
    Warning,
    /// It can be searched for, and raises no attention.
    Remark,
}

/// One thing that went wrong.
pub(crate) struct Cause<'a> {
    pub(crate) kind: CauseKind,
    pub(crate) code: Cow<'a, str>,
    /// How many requests it stands for.
    pub(crate) count: u64,
}

#[derive(Default)]
struct Causes<'a>(Vec<Cause<'a>>);

/// The causes of an event. None comes twice.
pub(crate) fn of(event: &Event) -> Vec<Cause<'_>> {
    let mut causes = Causes::default();
    match event {
        Event::CallDecided(decided) => causes.add_decision(decided),
        Event::CallSettled(settled) => causes.add_settlement(settled),
        Event::CallFailed(failed) => {
            causes.add(CauseKind::Failure, failure_code(failed.ending, failed.status));
        }
        Event::StrayReply(stray) => causes.add_reply(&stray.reply),
        Event::McpReplied(replied) => causes.add_reply(&replied.reply),
        Event::McpDecided(decided) => causes.add_refusals(&decided.verdict.denials),
        Event::SelfCallDecided(call) => causes.add_refusals(call.denial.as_slice()),
        Event::ToolCallRefused(refused) => causes.add(CauseKind::Refusal, refused.code.as_str()),
        Event::Operation(step) => causes.add_step(step),
        Event::AgentRefusalsCounted(counted) => causes.add_counted(counted),
        Event::IdentityRefused { failure, .. } => causes.add_identity(*failure, 1),
        Event::IdentityRefusalsCounted { counts, .. } => {
            for (failure, count) in counts {
                causes.add_identity(*failure, *count);
            }
        }
        Event::Intercepted(interception) => {
            if let Some(denial) = interception.denial() {
                causes.add(CauseKind::Refusal, denial.to_string());
            }
        }
        Event::ExternalDenied { .. } => causes.add(CauseKind::Remark, EXTERNAL_DENIAL),
        _ => {}
    }
    causes.0
}

/// The code of a try that failed, such as `provider_404` or `timeout`.
pub(crate) fn failure_code(ending: Ending, status: Option<u16>) -> String {
    match (ending, status) {
        (Ending::ProviderError, Some(status @ 300..)) => format!("provider_{status}"),
        _ => ending.to_string(),
    }
}

/// Says what a failure's code means, and what to do about it.
pub(crate) fn explain_failure(code: &str) -> String {
    let status = code.strip_prefix("provider_").and_then(|status| status.parse::<u16>().ok());
    let Some(status) = status else {
        return match code {
            "not_sent" => {
                "no connection to the provider was made; `talon doctor` checks the way to it"
            }
            "timeout" => "the provider did not answer in time; see gateway.timeouts",
            "connection_lost" => {
                "the connection to the provider broke; check the network, or add a fallback"
            }
            "interrupted" => "Talon stopped while the call was open",
            _ => "the provider sent an error inside its reply",
        }
        .into();
    };
    let advice = match status {
        300..=399 => "check the provider's base_url",
        401 | 403 => "check the provider's key",
        404 => "check the model's name and the provider's base_url",
        429 => "raise the quota at the provider, or add a fallback",
        500.. => "check the provider's status, or add a fallback",
        _ => "check the request that the app sends",
    };
    format!("the provider answered {status}; {advice}")
}

impl<'a> Causes<'a> {
    fn add(&mut self, kind: CauseKind, code: impl Into<Cow<'a, str>>) {
        let code = code.into();
        if !self.0.iter().any(|cause| cause.code == code) {
            self.0.push(Cause { kind, code, count: 1 });
        }
    }

    fn add_many(&mut self, kind: CauseKind, code: Cow<'a, str>, count: u64) {
        match self.0.iter_mut().find(|cause| cause.kind == kind && cause.code == code) {
            Some(cause) => cause.count += count,
            None => self.0.push(Cause { kind, code, count }),
        }
    }

    fn add_refusals(&mut self, denials: &[Denial]) {
        for denial in denials {
            self.add(CauseKind::Refusal, denial.code());
        }
    }

    fn add_decision(&mut self, CallDecided { call, verdict, .. }: &CallDecided) {
        // Another target may still serve a call whose retry or fallback is denied.
        let kind = if call.later().is_some() { CauseKind::Remark } else { CauseKind::Refusal };
        for denial in &verdict.denials {
            self.add(kind, denial.code());
        }
        // The proxy refuses a call for such a header, where a sandbox's call goes on without it.
        let is_refused_for_it =
            verdict.denials.iter().any(|denial| denial.code() == Denial::HeaderUnreadable.code());
        if call.claims.dropped && !is_refused_for_it {
            self.add(CauseKind::Warning, IGNORED_HEADER);
        }
        if !verdict.allowed() {
            return;
        }
        if call.claims.labels.left_out.is_some_and(|why| why != LabelsLeftOut::NotAccepted) {
            self.add(CauseKind::Warning, UNATTRIBUTED_CALL);
        }
        let is_unpriced =
            verdict.estimate.is_some_and(|estimate| estimate.basis == PricingBasis::HighestListed);
        // Where a reply will be seen, it may yet name a model that has a price.
        if is_unpriced && verdict.reserved_price().is_none() {
            self.add(CauseKind::Warning, UNPRICED_MODEL);
        }
    }

    fn add_settlement(&mut self, settled: &CallSettled) {
        let reply = &settled.reply;
        self.add_reply(reply);
        // If no try follows a failed one, an event of its own says so.
        if has_failed(reply) && !settled.is_failed_try() {
            self.add(CauseKind::Failure, failure_code(reply.ending, reply.meant_status()));
        }
        let was_charged = settled.basis != CostBasis::Released;
        if was_charged && settled.pricing_basis() == PricingBasis::HighestListed {
            self.add(CauseKind::Warning, UNPRICED_MODEL);
        }
    }

    fn add_reply(&mut self, reply: &ReplyFacts) {
        self.add_refusals(reply.denial.as_slice());
        for call in reply.flow.iter().flat_map(|flow| &flow.calls) {
            self.add_traced_call(call);
        }
    }

    fn add_traced_call(&mut self, call: &TracedCall) {
        if call.has_a_warning() {
            self.add(CauseKind::Warning, FLOW_WARNING);
        }
        if call.violation_with(FlowEffect::RequireApproval).is_some() {
            self.add(CauseKind::Remark, FLOW_APPROVAL);
        }
    }

    fn add_step(&mut self, step: &OperationEvent) {
        if let Some(refusal) = step.refusal() {
            let kind = if refuses_the_agent(step) { CauseKind::Refusal } else { CauseKind::Remark };
            self.add(kind, refusal.code());
        }
        if let Some(flow) = step.intent.flow.as_ref().filter(|_| step.ordinal == 1) {
            self.add_traced_call(&flow.call);
        }
    }

    fn add_counted(&mut self, CountedRefusals { counts, .. }: &CountedRefusals) {
        for (reason, count) in counts.calls.iter().chain(&counts.actions) {
            self.add_many(CauseKind::Refusal, reason.to_string().into(), *count);
        }
    }

    fn add_identity(&mut self, failure: IdentityFailure, count: u64) {
        let is_of_a_person = matches!(failure, IdentityFailure::ApiKey | IdentityFailure::SignIn);
        let kind = if is_of_a_person { CauseKind::Remark } else { CauseKind::Refusal };
        self.add_many(kind, Denial::Identity(failure).code().into(), count);
    }
}

/// Whether a try ended in an error, even one that the provider blames on the caller.
pub(crate) fn has_failed(reply: &ReplyFacts) -> bool {
    reply.is_failure() || reply.ending == Ending::ProviderError
}

/// Whether a step refuses something that the agent asked for, and not something that a reviewer did.
fn refuses_the_agent(step: &OperationEvent) -> bool {
    step.refusal().is_some() && !matches!(step.change, Change::Refused { by: Some(_), .. })
}

/// How many requests for an action or an MCP tool an event refuses.
pub(crate) fn refused_operations(event: &Event) -> u64 {
    match event {
        Event::Operation(step) => refuses_the_agent(step).into(),
        Event::McpDecided(decided) => (!decided.verdict.denials.is_empty()).into(),
        Event::ToolCallRefused(_) => 1,
        Event::AgentRefusalsCounted(counted) => counted.counts.actions.values().sum(),
        _ => 0,
    }
}
