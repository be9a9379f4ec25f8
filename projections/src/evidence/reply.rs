//! The evidence of what came back from a provider, and of what it cost.

use talon_domain::{
    CallFailed, CallSettled, Ending, LaterTry, LogId, PiiAction, PricingBasis, ReplyFacts,
    Reservation, SandboxRequest, StrayReply, Via,
};

use super::call::text;
use super::id;
use super::record::*;

impl Failover {
    pub(super) fn of(
        role: &str,
        group: String,
        later: Option<LaterTry>,
        provider: String,
        model: String,
    ) -> Self {
        let (chain_position, retry) = later.map_or((0, 0), |it| (it.position, it.failures));
        Self {
            role: role.into(),
            failover_group_id: group,
            provider,
            model,
            chain_position,
            retry,
            ..Self::default()
        }
    }
}

impl Evidence {
    pub(super) fn describe_settlement(&mut self, settled: &CallSettled, log: LogId) {
        let CallSettled { reservation, reply, .. } = settled;
        self.describe_reservation(reservation, log);
        self.describe_reply(reply, Some(reservation));
        self.response
            .iter_mut()
            .for_each(|it| it.request_record = id("gw", (log, reservation.call)));
        let (execution, estimate) = (&mut self.execution, reservation.estimate);
        (execution.cost, execution.cost_basis) = (settled.cost, Some(settled.basis));
        (execution.estimated_cost, execution.currency) =
            (estimate.cost, reservation.currency.to_string());
        execution.pricing_basis = Some(estimate.basis);
        execution.pricing_known = Some(estimate.basis != PricingBasis::HighestListed);
        execution.duration_ms = self.timestamp.micros().abs_diff(reservation.at.micros()) / 1000;
        if settled.is_failed_try() {
            self.describe_failure("failed_attempt", reservation, (reply.ending, reply.status), log);
        } else if settled.recovers() {
            self.failover = Some(failover("recovered", reservation, log));
        }
    }

    pub(super) fn describe_giving_up(&mut self, failed: &CallFailed, log: LogId) {
        self.describe_reservation(&failed.reservation, log);
        (self.policy_decision.allowed, self.policy_decision.action) =
            (true, "attempts_exhausted".into());
        self.describe_failure(
            "fail_closed",
            &failed.reservation,
            (failed.ending, failed.status),
            log,
        );
    }

    pub(super) fn describe_stray_reply(&mut self, stray: &StrayReply) {
        self.describe_sandbox(&stray.request);
        self.describe_reply(&stray.reply, None);
        self.gateway_annotations.push("no_open_request".into());
    }

    fn describe_reservation(&mut self, reservation: &Reservation, log: LogId) {
        let group = || id("gw", (log, reservation.first_try()));
        self.correlation_id =
            reservation.correlation.as_ref().map_or_else(group, ToString::to_string);
        (self.team, self.execution.model_used) =
            (reservation.team.to_string(), text(reservation.model.as_ref()));
        let (provider, route) = (reservation.provider.to_string(), Some(reservation.route));
        self.request =
            Some(RequestFacts { host: String::new(), provider, route, body_bytes: None });
        if let Via::Sandbox(request) = &reservation.via {
            self.describe_sandbox(request);
        }
    }

    fn describe_sandbox(&mut self, SandboxRequest { sandbox, request }: &SandboxRequest) {
        let (reference, request_id) = (sandbox.to_string(), text(request.as_ref()));
        self.delegate(Runtime { reference, request_id, ..Runtime::default() });
    }

    fn describe_failure(
        &mut self,
        role: &str,
        reservation: &Reservation,
        (ending, status): (Ending, Option<u16>),
        log: LogId,
    ) {
        let error_class = match (ending, status) {
            (Ending::ProviderError, Some(429)) => "rate_limited".into(),
            (Ending::ProviderError, Some(status @ 300..)) => format!("upstream_{}xx", status / 100),
            _ => ending.to_string(),
        };
        (self.status, self.execution.error) = ("failed".into(), ending.to_string());
        self.failover = Some(Failover {
            error_class,
            upstream_status: status,
            ..failover(role, reservation, log)
        });
    }

    fn describe_reply(&mut self, reply: &ReplyFacts, reservation: Option<&Reservation>) {
        self.policy_decision.policy_version = text(reply.generation);
        self.explain(reply.denial.as_slice(), reservation.map(|it| &it.provider), "");
        self.explanations.iter_mut().for_each(|it| it.stage = "response".into());
        self.status = match reply.ending {
            _ if reply.denial.is_some() => "blocked",
            Ending::Completed | Ending::Stopped => "",
            Ending::Withdrawn | Ending::CallerLeft => "cancelled",
            Ending::Overdue => "unknown",
            _ => "failed",
        }
        .into();
        self.execution.error = text((reply.ending != Ending::Completed).then_some(reply.ending));
        self.execution.ttft_ms = reply.first_byte_ms;
        reply.usage.iter().for_each(|usage| self.execution.tokens.add(usage));
        self.response = Some(ResponseFacts {
            request_record: String::new(),
            ending: reply.ending,
            http_status: reply.status,
            tools_called: reply.tools.clone(),
            earlier_bytes_delivered: reply.partly_delivered,
        });
        let notes = [
            (reply.partly_delivered, "earlier_bytes_delivered"),
            (reply.placeholder_in_tool_call, "placeholder_in_tool_call"),
            (reply.pseudonyms_restored, "pseudonyms_restored"),
        ];
        self.gateway_annotations.extend(notes.into_iter().filter(|it| it.0).map(|it| it.1.into()));
        if reply.generation.is_some() {
            self.classification = classification(reply);
        }
    }
}

fn failover(role: &str, reservation: &Reservation, log: LogId) -> Failover {
    let (provider, model) = (reservation.provider.to_string(), text(reservation.model.as_ref()));
    Failover::of(
        role,
        id("gw", (log, reservation.first_try())),
        reservation.later(),
        provider,
        model,
    )
}

fn classification(reply: &ReplyFacts) -> Classification {
    let action = reply.findings.iter().map(|(_, action)| *action).max().unwrap_or_default();
    let enforcement = match (&reply.denial, action) {
        (Some(_), _) if reply.partly_delivered => "cut",
        (Some(_), _) => "blocked",
        (None, PiiAction::Redact) => "redacted",
        (None, _) => "none",
    };
    Classification {
        output_tier: reply.findings.iter().map(|(it, _)| it.tier).max().unwrap_or_default(),
        pii_redacted: enforcement == "redacted",
        output_pii_detected: !reply.findings.is_empty(),
        output_pii_types: reply.findings.iter().map(|(it, _)| it.entity.clone()).collect(),
        inspected: reply.unread.is_none(),
        findings: reply
            .findings
            .iter()
            .map(|(it, action)| FindingView::of(it, Some(*action)))
            .collect(),
        response_scan: Some(ResponseScan {
            action,
            enforcement: enforcement.into(),
            streamed: reply.streamed,
            status: reply.unread.map_or("complete", |_| "incomplete").into(),
            incomplete_reason: text(reply.unread),
        }),
        ..Classification::default()
    }
}
