//! One evidence record in plain words. What Talon saw is kept apart from what it was told.

use axum::Json;
use axum::extract::Path;
use maud::{Markup, html};
use talon_domain::{CostBasis, Money, Provenance};
use talon_projections::evidence::Evidence;

use super::evidence::session_link;
use super::layout::{Page, Section};
use super::parts::{
    agent_link, card, counted, fact, heading, list, rounded, sentence, time, words,
};
use super::timeline::Line;
use super::viewer::Viewer;
use crate::rest::evidence;

pub(super) async fn page(viewer: Viewer, Path(id): Path<String>) -> Page {
    let Json(record) = evidence::show(viewer.caller(), viewer.app.clone(), Path(id)).await?;
    let (line, Account { observed, expected }) = (Line::of(&record), Account::of(&record));
    let sentences = |all: &[String], none| html! { ul.sentences { @for it in all { li { (it) } } @if all.is_empty() { li.quiet { (none) } } } };
    let content = html! {
        (heading(html! { a href="/console/evidence" { "Evidence" } " / " (record.id) }, html! { (line.title) " " (line.badges()) }, html! {}))
        .columns #details {
            div {
                (card("What was decided", decided(&record, &line)))
                (card("What Talon observed", sentences(&observed, "Only what is said above.")))
                (card("What Talon only expects or was told", sentences(&expected, "Nothing.")))
            }
            div {
                (card("Record", place(&record)))
                details.card { summary { "As JSON" } pre { (serde_json::to_string_pretty(&record).unwrap_or_default()) } }
            }
        }
    };
    viewer.page(Section::Evidence, &record.id, content).await
}

fn decided(record: &Evidence, line: &Line) -> Markup {
    let decision = &record.policy_decision;
    let is_a_request = record.request.is_some() && record.response.is_none();
    html! {
        p.lead {
            @if !decision.allowed && !decision.reason_code.is_empty() { "It was refused as " code { (decision.reason_code) } "." }
            @else if is_a_request && record.classification.pii_redacted { "Talon allowed this request, once it was redacted." }
            @else if is_a_request { "Talon allowed this request." }
            @else { (line.title) "." small { (line.detail) } }
        }
        dl {
            @for it in &record.explanations {
                (fact("Because", sentence(&it.reason)))
                (fact("Rule", html! { code { (it.policy_ref) } }))
                (fact("To change it", sentence(&it.fix)))
            }
            @if let Some(step) = &record.action_lifecycle {
                (fact("Because", list(&decision.reasons)))
                (fact("Rule", html! { @if step.matched_rule_id.is_empty() { "None matches this action" } @else { code { (step.matched_rule_id) } } }))
                (fact("Operation", html! { a href={ "/console/reviews/" (step.operation_ref) } { (step.operation_id) } }))
            }
            @if !decision.policy_version.is_empty() { (fact("Policy generation", html! { code { (decision.policy_version) } })) }
        }
    }
}

fn place(record: &Evidence) -> Markup {
    let request = record.response.iter().map(|it| &it.request_record).filter(|it| !it.is_empty());
    html! {
        dl {
            (fact("Time", time(record.timestamp)))
            (fact("Agent", agent_link(&record.agent_id)))
            (fact("Session", session_link(record)))
            (fact("Its request", html! { @for id in request { a href={ "/console/evidence/" (id) } { (id) } } }))
            (fact("Type", html! { code { (record.invocation_type) } }))
            (fact("Place in the log", record.log.sequence))
            (fact("MAC", html! { code { (record.signature) } }))
        }
    }
}

#[derive(Default)]
struct Account {
    observed: Vec<String>,
    expected: Vec<String>,
}

impl Account {
    fn of(record: &Evidence) -> Self {
        let mut account = Self::default();
        account.identity(record);
        account.content(record);
        account.outcome(record);
        account
    }

    fn identity(&mut self, record: &Evidence) {
        if let Some(it) = &record.workload_identity {
            self.observed.push(match &*it.status {
                "verified" => format!("The gateway's signature held for {}.", it.subject),
                status => {
                    format!("The caller's proof of identity is {status}: {}.", it.failure_code)
                }
            });
        }
        if let Some(it) =
            record.orchestration.as_ref().filter(|it| it.provenance == "client_asserted")
        {
            self.expected.push(format!(
                "The caller named its session and its client ({}) itself.",
                it.client
            ));
        }
    }

    fn content(&mut self, record: &Evidence) {
        let found = &record.classification;
        if found.inspected {
            self.observed.push(format!(
                "It read the body, and had {}.",
                counted(found.findings.len() as u64, "finding")
            ));
        } else if record.request.is_some() && record.response.is_none() {
            self.expected.push("It did not read the body.".into());
        }
        self.observed.extend(found.findings.iter().map(|it| {
            let action = list(it.action.map(|it| format!(" Policy says: {it}.")));
            format!("{} × {}, first at {}.{action}", it.count, it.entity, it.path)
        }));
        self.expected
            .extend(found.not_inspected.iter().map(|it| format!("It could not read: {it}.")));
        let filtered = record.tool_governance.iter().filter(|it| !it.tools_filtered.is_empty());
        self.observed
            .extend(filtered.map(|it| {
                format!("Forbidden tools were asked for: {}.", list(&it.tools_filtered))
            }));
    }

    fn outcome(&mut self, record: &Evidence) {
        match record.enforcement.as_ref().map(|it| &it.receipt) {
            Some(Some(it)) => self.expected.push(format!(
                "The runtime says that it denied {}. Nothing signs that.",
                it.detail
            )),
            Some(None) => self.expected.push(
                "Talon returned this verdict to OpenShell, and did not see it enforced.".into(),
            ),
            None if record.request.is_some() => self
                .observed
                .push("The call passed through Talon, which enforced this itself.".into()),
            None => {}
        }
        if let Some(it) = &record.response {
            let status = list(it.http_status.map(|it| format!(", with status {it}")));
            self.observed
                .push(format!("The reply's ending: {}{status}.", words(it.ending).to_lowercase()));
        }
        let execution = &record.execution;
        let amount = |it| rounded(it, &execution.currency);
        match execution.cost_basis {
            Some(CostBasis::Reported) => self.observed.push(format!(
                "The provider reported {}, which cost {}.",
                counted(execution.tokens.total(), "token"),
                amount(execution.cost)
            )),
            Some(CostBasis::Estimated) => self
                .expected
                .push(format!("The cost of {} is an estimate.", amount(execution.cost))),
            None if record.policy_decision.allowed && execution.estimated_cost > Money::ZERO => {
                self.expected.push(format!(
                    "It reserved an estimate of {}, until the reply is known.",
                    amount(execution.estimated_cost)
                ));
            }
            Some(CostBasis::Released) | None => {}
        }
        let Some(step) = &record.action_lifecycle else { return };
        self.observed.extend(
            step.reviewer_principal
                .iter()
                .map(|it| format!("The credential of {it} was presented.")),
        );
        match step.result_provenance {
            Some(Provenance::Observed) => self
                .observed
                .push(format!("The destination answered with status {}.", list(step.http_status))),
            Some(Provenance::NotDispatched) => self.observed.push("The request never left.".into()),
            Some(Provenance::Unknown) => {
                self.expected.push("It does not know whether the action had its effect.".into())
            }
            Some(Provenance::ClientAsserted) => {
                self.expected.push("The agent reported this outcome.".into())
            }
            Some(Provenance::ApproverAsserted) => {
                self.expected.push("An approver asserted this outcome.".into())
            }
            None => {}
        }
    }
}
