//! The evidence of what came back from a provider, and of what it cost.

use talon_domain::call::{
    CallFailed, CallSettled, Charge, Ending, ReplyFacts, Reservation, SandboxRequest, StrayReply,
    Via,
};
use talon_domain::ids::{LogId, ProviderName};
use talon_domain::policy::PiiAction;

use super::kind::gateway_id;
use super::record::{
    ChargeView, Classification, Evidence, Failover, FindingView, RequestFacts, ResponseFacts,
    ResponseScan, Runtime,
};
use crate::text::or_empty;

impl Evidence {
    pub(super) fn describe_settlement(&mut self, settled: &CallSettled, log: LogId) {
        let CallSettled { reservation, reply, .. } = settled;
        self.describe_reservation(reservation, log);
        self.describe_reply(reply, Some(&reservation.provider), gateway_id(log, reservation.call));
        self.describe_estimate(&reservation.estimate, &reservation.currency);
        self.describe_pricing(settled.pricing_basis());
        self.execution.cost = settled.cost;
        self.execution.charges = settled.charges.iter().map(charge_view).collect();
        self.execution.cost_basis = Some(settled.basis);
        self.execution.duration_ms =
            self.timestamp.micros().abs_diff(reservation.at.micros()) / 1000;
        if settled.is_failed_try() {
            let failover = failover("failed_attempt", reservation, log);
            self.describe_failure(failover, reply.ending, reply.meant_status());
        } else if settled.recovers() {
            self.failover = Some(failover("recovered", reservation, log));
        }
    }

    pub(super) fn describe_giving_up(&mut self, failed: &CallFailed, log: LogId) {
        self.describe_reservation(&failed.reservation, log);
        self.allow("attempts_exhausted");
        self.execution.connect_failure = failed.connect_failure;
        let failover = failover("fail_closed", &failed.reservation, log);
        self.describe_failure(failover, failed.ending, failed.status);
    }

    pub(super) fn describe_stray_reply(&mut self, stray: &StrayReply) {
        self.describe_sandbox(&stray.request);
        self.describe_reply(&stray.reply, None, String::new());
        self.gateway_annotations.push("no_open_request".into());
    }

    fn describe_reservation(&mut self, reservation: &Reservation, log: LogId) {
        self.correlation_id = match &reservation.correlation {
            Some(callers_own) => callers_own.to_string(),
            None => gateway_id(log, reservation.first_try()),
        };
        self.team = reservation.team.to_string();
        self.key = reservation.key.map(Into::into);
        self.trace_id = or_empty(reservation.trace.map(|parent| parent.trace));
        self.describe_labels(&reservation.labels);
        self.execution.model_used = or_empty(reservation.model.as_ref());
        self.request = Some(RequestFacts {
            host: String::new(),
            provider: reservation.provider.to_string(),
            route: Some(reservation.route),
            body_bytes: None,
            model_name: String::new(),
            stored_objects: Vec::new(),
        });
        if let Via::Sandbox(request) = &reservation.via {
            self.describe_sandbox(request);
        }
    }

    pub(super) fn describe_sandbox(&mut self, ids: &SandboxRequest) {
        self.delegate(Runtime {
            reference: ids.sandbox.to_string(),
            request_id: or_empty(ids.request.as_ref()),
            ..Runtime::default()
        });
    }

    fn describe_failure(&mut self, failover: Failover, ending: Ending, status: Option<u16>) {
        let error_class = ending.error_class(status);
        self.status = "failed".into();
        self.execution.error = ending.to_string();
        self.failover = Some(Failover { error_class, upstream_status: status, ..failover });
    }

    /// `request_record` is the evidence id of the decision on the request, or empty if that is
    /// unknown.
    pub(super) fn describe_reply(
        &mut self,
        reply: &ReplyFacts,
        provider: Option<&ProviderName>,
        request_record: String,
    ) {
        self.policy_decision.policy_version = or_empty(reply.generation);
        self.explain(reply.denial.as_slice(), provider, "");
        for explanation in &mut self.explanations {
            explanation.stage = "response".into();
        }
        self.status = status_of(reply).into();
        if reply.ending != Ending::Completed {
            self.execution.error = reply.ending.to_string();
        }
        self.execution.connect_failure = reply.connect_failure;
        self.execution.ttft_ms = reply.first_byte_ms;
        self.execution.model_reported = or_empty(reply.work.model.as_ref());
        self.execution.service_tier = reply.work.tier;
        for usage in reply.all_usage() {
            self.execution.tokens.add(usage);
        }
        let results_files = reply.results_files.iter().map(|results| results.file);
        self.response = Some(ResponseFacts {
            request_record,
            ending: reply.ending,
            http_status: reply.status,
            tools_called: reply.tools.clone(),
            earlier_bytes_delivered: reply.partly_delivered,
            stored_objects: reply.created.iter().copied().chain(results_files).collect(),
        });
        let annotations = [
            ("earlier_bytes_delivered", reply.partly_delivered),
            ("placeholder_in_tool_call", reply.placeholder_in_tool_call),
            ("pseudonyms_restored", reply.pseudonyms_restored),
            ("pseudonym_values_lost", reply.pseudonym_values_lost),
            ("stream_scanned_by_patterns_only", reply.scanned_by_patterns_only),
            ("deferred_cost_settled", !reply.finished.is_empty()),
        ];
        for (annotation, applies) in annotations {
            if applies {
                self.gateway_annotations.push(annotation.into());
            }
        }
        if let Some(flow) = &reply.flow {
            self.describe_flow_of_reply(flow);
        }
        if reply.generation.is_some() {
            self.classification = classification(reply);
        }
    }
}

fn charge_view(charge: &Charge) -> ChargeView {
    let mut view = ChargeView { cost: charge.cost(), ..ChargeView::default() };
    match charge {
        Charge::Tokens { model, tier, usage, basis, .. } => {
            view.model = or_empty(model.as_ref());
            view.service_tier = Some(*tier);
            view.tokens.add(usage);
            view.pricing_basis = Some(*basis);
        }
        Charge::Fee { tool, uses, .. } => {
            view.tool = Some(*tool);
            view.uses = *uses;
        }
    }
    view
}

fn status_of(reply: &ReplyFacts) -> &'static str {
    if reply.denial.is_some() {
        return "blocked";
    }
    match reply.ending {
        Ending::Completed | Ending::Stopped => "",
        Ending::Withdrawn | Ending::CallerLeft => "cancelled",
        Ending::Overdue => "unknown",
        Ending::ProviderError
        | Ending::NotSent
        | Ending::TimedOut
        | Ending::ConnectionLost
        | Ending::Interrupted => "failed",
    }
}

fn failover(role: &str, reservation: &Reservation, log: LogId) -> Failover {
    let later = reservation.later();
    Failover {
        role: role.into(),
        failover_group_id: gateway_id(log, reservation.first_try()),
        provider: reservation.provider.to_string(),
        model: or_empty(reservation.model.as_ref()),
        chain_position: later.map_or(0, |later| later.position),
        retry: later.map_or(0, |later| later.failures),
        ..Failover::default()
    }
}

fn classification(reply: &ReplyFacts) -> Classification {
    let action = reply.findings.iter().map(|(_, action)| *action).max().unwrap_or_default();
    let enforcement = match (&reply.denial, action) {
        (Some(_), _) if reply.partly_delivered => "cut",
        (Some(_), _) => "blocked",
        (None, PiiAction::Redact) => "redacted",
        (None, _) => "none",
    };
    let mut classification = Classification {
        output_tier: reply
            .findings
            .iter()
            .map(|(finding, _)| finding.tier)
            .max()
            .unwrap_or_default(),
        pii_redacted: enforcement == "redacted",
        output_pii_detected: !reply.findings.is_empty(),
        output_pii_types: reply
            .findings
            .iter()
            .map(|(finding, _)| finding.entity.clone())
            .collect(),
        inspected: reply.unread.is_none(),
        not_inspected: reply.not_inspected.clone(),
        findings: reply
            .findings
            .iter()
            .map(|(finding, action)| FindingView::of(finding, Some(*action)))
            .collect(),
        response_scan: Some(ResponseScan {
            action,
            enforcement: enforcement.into(),
            streamed: reply.streamed,
            status: if reply.unread.is_some() { "incomplete" } else { "complete" }.into(),
            incomplete_reason: or_empty(reply.unread),
        }),
        ..Classification::default()
    };
    classification.describe_detectors(&reply.detectors, &reply.trial_findings);
    classification
}
